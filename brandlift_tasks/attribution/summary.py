"""What a log holds, and whether its conversions look like a complete feed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import bdtr

from brandlift_tasks.attribution.arrays import sum_before
from brandlift_tasks.attribution.bots import remove_bots
from brandlift_tasks.attribution.log import Log, read_log
from brandlift_tasks.attribution.spec import AttributionSpec
from brandlift_tasks.attribution.vocabulary import CONVERSION, IMPRESSION, NEAR

# Ads that seem to multiply conversions by more than this are taken for a fault in the feed.
LARGEST_PLAUSIBLE_EFFECT = 20


@dataclass(frozen=True)
class Tally:
    """Counts for a log without its bots. The first two are by channel, within the period."""

    impressions: np.ndarray
    near_impressions: np.ndarray
    conversions: int
    valued_conversions: int
    conversions_after_impression: int
    attributed_only_p: float


def summarise_log(events: pd.DataFrame | Path, spec: AttributionSpec) -> dict[str, float]:
    """The figures that a gate checks before `attribute` runs."""
    log = read_log(events, spec)
    census = remove_bots(log)
    tally = tally_log(log)
    figures = {
        "events": census.events,
        "users": census.users,
        "impressions": tally.impressions.sum(),
        "near_impressions": tally.near_impressions.sum(),
        "conversions": tally.conversions,
        "channels_without_near_impressions": np.sum(
            (tally.impressions > 0) & (tally.near_impressions == 0)
        ),
        "longest_path": census.longest_path,
        "bot_event_share": census.bot_events / max(census.events, 1),
        "conversions_after_impression": tally.conversions_after_impression,
        "conversions_without_impression": tally.conversions - tally.conversions_after_impression,
        "attributed_only_p": tally.attributed_only_p,
    }
    return {name: float(figure) for name, figure in figures.items()}


def tally_log(log: Log) -> Tally:
    channels = len(log.vocabulary.channels)
    auctions = {kind: np.zeros(channels, dtype=np.int64) for kind in (IMPRESSION, NEAR)}
    # By state: 0 before any auction, 1 after lost auctions only, 2 after an impression.
    conversions, activity, waiting = np.zeros((3, 3))
    valued = 0
    last_time = max((block.time.max() for block in log.blocks if len(block)), default=0)
    for paths in log.blocks:
        kind, first = log.kinds(paths), paths.first_rows()
        counted = log.in_period(paths.time) & log.within(paths, log.spec.nearness)
        for auction, counts in auctions.items():
            rows = np.flatnonzero(counted & (kind == auction))
            counts += np.bincount(log.channels(paths, rows), minlength=channels)

        # A conversion's own row changes no state, so the state after each event serves for all.
        won, lost = kind == IMPRESSION, kind == NEAR
        exposed = won | (sum_before(won, first) > 0)
        state = np.where(exposed, 2, lost | (sum_before(lost, first) > 0))
        converted = np.flatnonzero((kind == CONVERSION) & (paths.time >= log.spec.start_us))
        conversions += np.bincount(state[converted], minlength=3)
        valued += int(np.isfinite(paths.amount[converted]).sum())

        activity += np.bincount(state, (won | lost) & (paths.time >= log.spec.start_us), 3)
        time = np.maximum(paths.time, log.spec.start_us)
        next_time = np.where(np.roll(first, -1) == first, np.roll(time, -1), last_time)
        waiting += np.bincount(state, np.maximum(next_time - time, 0), 3)
    return Tally(
        impressions=auctions[IMPRESSION],
        near_impressions=auctions[NEAR],
        conversions=int(conversions.sum()),
        valued_conversions=valued,
        conversions_after_impression=int(conversions[2]),
        attributed_only_p=_attributed_only_p(conversions, activity, waiting),
    )


def _attributed_only_p(conversions: np.ndarray, *opportunities: np.ndarray) -> float:
    """The chance that users who only lost auctions convert this rarely, in a complete feed.

    Their opportunity to convert, beside exposed users', is measured in auctions and in time;
    the smaller share is used, and then the ads are allowed the largest plausible effect.
    """
    share = min(
        unexposed / max(unexposed + LARGEST_PLAUSIBLE_EFFECT * exposed, 1)
        for _, unexposed, exposed in opportunities
    )
    total = int(conversions[1:].sum())
    return float(bdtr(conversions[1], total, share)) if total else 1.0
