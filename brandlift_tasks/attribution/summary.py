"""What a log holds, and whether its conversions look like a complete feed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import bdtr

from brandlift_tasks.attribution.arrays import run_starts
from brandlift_tasks.attribution.bots import remove_bots
from brandlift_tasks.attribution.log import Log, read_log
from brandlift_tasks.attribution.paths import Paths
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
    counts = log.map(lambda paths: _count(log, paths, log.last_time))
    impressions, near_impressions, valued, conversions, *opportunities = (
        np.sum(count, axis=0) for count in zip(*counts, strict=True)
    )
    return Tally(
        impressions=impressions,
        near_impressions=near_impressions,
        conversions=int(conversions.sum()),
        valued_conversions=int(valued),
        conversions_after_impression=int(conversions[2]),
        attributed_only_p=_attributed_only_p(conversions, *opportunities),
    )


def _count(log: Log, paths: Paths, last_time: int) -> tuple[np.ndarray | int, ...]:
    kind, start = log.kinds(paths), log.spec.start_us
    counted = log.in_period(paths.time) & log.within(paths, log.spec.nearness)
    tokens = np.bincount(paths.token.compress(counted), minlength=len(log.vocabulary.kind))
    by_channel = [
        np.bincount(
            log.vocabulary.channel,
            tokens * (log.vocabulary.kind == side),
            minlength=len(log.vocabulary.channels),
        )
        for side in (IMPRESSION, NEAR)
    ]

    def first_rows(rows: np.ndarray) -> np.ndarray:
        """Each user's first among the rows, or one past the end."""
        first = np.full(paths.user_count, len(paths))
        rows = rows.compress(run_starts(paths.user.take(rows)))
        first[paths.user.take(rows)] = rows
        return first

    auctions = np.flatnonzero(kind >= IMPRESSION)
    first_auction, first_win = first_rows(auctions), first_rows(np.flatnonzero(kind == IMPRESSION))

    def by_state(rows: np.ndarray) -> np.ndarray:
        """Counts from `start` on: before any auction, after only losses, and once exposed."""
        rows = rows.compress(paths.time.take(rows) >= start)
        user = paths.user.take(rows)
        reached = [
            np.count_nonzero(rows >= first.take(user)) for first in (first_auction, first_win)
        ]
        return -np.diff([len(rows), *reached, 0])

    time = np.append(paths.time, last_time)
    since_auction, since_win = (
        np.sum(max(last_time, start) - np.maximum(time.take(first), start), dtype=float)
        for first in (first_auction, first_win)
    )
    conversions = np.flatnonzero(kind == CONVERSION)
    valued = np.isfinite(paths.amount[conversions]) & (paths.time[conversions] >= start)
    waiting = np.array([0, since_auction - since_win, since_win])
    return *by_channel, int(valued.sum()), by_state(conversions), by_state(auctions), waiting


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
