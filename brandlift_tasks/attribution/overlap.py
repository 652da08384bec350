"""Whether the controls reach far enough to stand for the exposed users.

A conversion that follows many auctions can be matched only by a control who lost as many in a
row. Such controls are rare and weigh a lot. A sample that happens to have none gives an estimate
that is too high and a bootstrap that sees nothing wrong.
"""

from dataclasses import dataclass

import numpy as np

from brandlift_tasks.attribution.arrays import sum_by_key
from brandlift_tasks.attribution.auctions import LONGEST_RUNS, Histories
from brandlift_tasks.attribution.backoff import BANDS, Strata

MAX_UNSUPPORTED_SHARE = 0.10
# When hardly any control goes on to win, the weights stay near 1 and there is no tail to miss.
_NEGLIGIBLE_LATER_WINS = 0.01


@dataclass(frozen=True)
class Overlap:
    """Shares of the exposed users' conversions that come after..."""

    # ...more auctions than the tenth-longest losing run. Too much withholds the headline.
    unsupported_share: float
    # ...auctions that are harder to lose than those before any control conversion but one. It
    # widens the interval.
    unseen_share: float


def measure_overlap(auctions: Histories, strata: Strata) -> Overlap:
    lost = ~auctions.won
    later_wins = np.count_nonzero(lost & ~auctions.never_exposed)
    if later_wins <= _NEGLIGIBLE_LATER_WINS * np.count_nonzero(lost):
        return Overlap(0.0, 0.0)

    # Two losses at a high score can be rarer than ten at a low one, so each auction counts
    # −log(the chance to lose at its score). Whole thousandths keep equal runs tied.
    held = sum_by_key(strata.score_band, BANDS)
    losses = sum_by_key(strata.score_band[lost], BANDS)
    surprise = np.ceil(1000 * np.log((held + 1) / (losses + 1))).astype(np.uint32)

    def rarity(bands: np.ndarray, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
        # The running total may wrap around, but one user's part of it never does.
        total = surprise[np.insert(bands, 0, 0)]
        np.cumsum(total, out=total)
        return total[stop] - total[first]

    first, depth = auctions.exposed_first, auctions.exposed_depth
    return Overlap(
        unsupported_share=_share_beyond(depth, auctions.losing_runs, LONGEST_RUNS),
        unseen_share=_share_beyond(
            rarity(strata.exposed_band, first, first + depth),
            rarity(strata.score_band, auctions.control_first, auctions.control_stop),
            2,
        ),
    )


def _share_beyond(exposed: np.ndarray, controls: np.ndarray, rank: int) -> float:
    reach = np.sort(controls)[-rank:][0] if len(controls) else 0
    return np.count_nonzero(exposed > reach) / max(len(exposed), 1)
