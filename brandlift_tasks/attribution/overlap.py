"""Whether the controls reach far enough to stand for the exposed users.

A conversion that follows many auctions can be matched only by a control who lost as many in a
row. Such controls are rare and weigh a lot. A sample that happens to have none gives an estimate
that is too high and a bootstrap that sees nothing wrong.
"""

from dataclasses import dataclass

import numpy as np

from brandlift_tasks.attribution.auctions import LONGEST_RUNS, Histories

MAX_UNSUPPORTED_SHARE = 0.10
# When hardly any control goes on to win, the weights stay near 1 and there is no tail to miss.
_NEGLIGIBLE_LATER_WINS = 0.01


@dataclass(frozen=True)
class Overlap:
    """Shares of the exposed users' conversions that come after more auctions than..."""

    unsupported_share: float  # ...the tenth-longest losing run. Too much withholds the headline.
    unseen_share: float  # ...the second-deepest control conversion. It widens the interval.


def measure_overlap(auctions: Histories) -> Overlap:
    lost = ~auctions.won
    later_wins = np.count_nonzero(lost & ~auctions.never_exposed)
    if later_wins <= _NEGLIGIBLE_LATER_WINS * np.count_nonzero(lost):
        return Overlap(0.0, 0.0)

    def share_beyond(depths: np.ndarray, rank: int) -> float:
        reach = np.sort(depths)[-rank:][0] if len(depths) else 0
        return np.count_nonzero(auctions.exposed_depth > reach) / max(
            len(auctions.exposed_depth), 1
        )

    return Overlap(
        unsupported_share=share_beyond(auctions.losing_runs, LONGEST_RUNS),
        unseen_share=share_beyond(auctions.control_stop - auctions.control_first, 2),
    )
