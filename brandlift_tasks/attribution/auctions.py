"""Steps 1 and 2 of section 2.2: each user's auctions in a channel, up to the first impression."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from brandlift_tasks.attribution.arrays import (
    expand,
    first_of_run,
    moments,
    run_starts,
    scramble,
    sum_before,
)
from brandlift_tasks.attribution.log import Log
from brandlift_tasks.attribution.memory import joined
from brandlift_tasks.attribution.paths import Conversions, Paths
from brandlift_tasks.attribution.vocabulary import CONVERSION, IMPRESSION

Columns = dict[str, np.ndarray]
LONGEST_RUNS = 10
_DAY_US = 86_400_000_000
# Columns of row numbers, and a column whose rows they number.
_INDEXES = {"control_first": "won", "control_stop": "won", "exposed_first": "exposed_score"}


@dataclass(frozen=True)
class Auctions:
    """One row for each auction, from `start` on, of a user not yet exposed since `start`."""

    won: np.ndarray
    late: np.ndarray  # after `end`: no exposure to measure, but it can still spoil a control
    never_exposed: np.ndarray
    bundle: np.ndarray
    match: np.ndarray
    upstream: np.ndarray
    converts: np.ndarray
    outcomes: np.ndarray  # (conversions, value) within the window, for the rows that convert


@dataclass(frozen=True)
class Histories(Auctions):
    """What the weighted estimator needs besides."""

    row: np.ndarray  # the auction's place in its block
    score: np.ndarray
    event_counts: np.ndarray  # identifies how many of each event are upstream
    earlier_losses: np.ndarray
    exposed_in_lookback: np.ndarray
    open_days: np.ndarray  # whole days of its window that the log covers
    # One row for each conversion of a user not yet exposed: the lost auctions in the window
    # before it, which are consecutive rows above, and its value.
    control_first: np.ndarray
    control_stop: np.ndarray
    control_value: np.ndarray
    # One row for each conversion of an exposed user: their auctions from the first impression
    # up to it, and where those start in `exposed_score`, which holds their scores.
    exposed_depth: np.ndarray
    exposed_first: np.ndarray
    exposed_score: np.ndarray
    # The most auctions that one user lost within a window, for the top few users of each block.
    losing_runs: np.ndarray


def by_channel(log: Log, paths: Paths, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Split rows by channel, keeping their order."""
    channel = log.channels(paths, rows)
    order = np.argsort(channel, kind="stable")
    channel, rows = channel.take(order), rows.take(order)
    starts = np.flatnonzero(run_starts(channel))
    yield from zip(channel[starts].tolist(), np.split(rows, starts[1:]), strict=False)


def find_auctions(
    log: Log, threshold: float, kind: type[Auctions]
) -> Iterator[tuple[int, Auctions]]:
    """Each channel's auctions, counting as near only the losses that reach the threshold."""
    pieces: dict[int, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    lengths: dict[int, Counter[str]] = defaultdict(Counter)
    found = log.map(lambda block: list(_block_auctions(log, block, threshold, kind is Histories)))
    while found:
        for channel, columns in found.pop(0):
            for name, column in columns.items():
                pieces[channel][name].append(
                    column + lengths[channel][_INDEXES[name]] if name in _INDEXES else column
                )
            lengths[channel].update({name: len(column) for name, column in columns.items()})
    for channel in sorted(pieces):
        parts = pieces.pop(channel)
        yield channel, kind(**{name: joined(parts.pop(name)) for name in list(parts)})


def _block_auctions(
    log: Log, block: Paths, threshold: float, histories: bool
) -> Iterator[tuple[int, Columns]]:
    spec = log.spec
    near_enough = log.within(block, threshold)
    paths = block.where(near_enough)
    kind, first_rows = log.kinds(paths), paths.first_rows()
    conversions = Conversions(paths, kind == CONVERSION)
    upstream = paths.upstream(first_rows)
    if histories:
        block_rows = np.flatnonzero(near_enough).astype(np.int32)
        words = scramble(np.arange(len(log.vocabulary.kind)))
        event_counts = sum_before(words.take(paths.token), first_rows)

    for channel, every in by_channel(log, paths, np.flatnonzero(kind >= IMPRESSION)):
        user, time = paths.user.take(every), paths.time.take(every)
        won = kind.take(every) == IMPRESSION
        first = first_of_run(run_starts(user))
        started = time >= spec.start_us
        at_risk = np.flatnonzero(started & (sum_before(won & started, first) == 0))
        exposed = np.zeros(paths.user_count, dtype=bool)
        exposed[user.compress(won & started)] = True
        rows, when = every.take(at_risk), time.take(at_risk)
        converts, outcomes = conversions.totals(rows, when + spec.window_us)
        columns = {
            "won": won.take(at_risk),
            "late": when >= spec.end_us,
            "never_exposed": ~exposed.take(user.take(at_risk)),
            "bundle": paths.bundle.take(rows),
            "match": paths.match.take(rows),
            "upstream": upstream.take(rows),
            "converts": converts,
            "outcomes": outcomes,
        }
        if histories:
            earlier_wins = sum_before(won, first)[at_risk]
            observed = np.minimum(log.last_time - when, spec.window_us)
            columns |= {
                "row": block_rows[rows],
                "score": paths.amount[rows].astype(np.float32),
                "event_counts": event_counts[rows],
                "earlier_losses": (at_risk - first[at_risk] - earlier_wins).astype(np.int32),
                "exposed_in_lookback": earlier_wins > 0,
                "open_days": (observed // _DAY_US).astype(np.uint16),
                **_control_conversions(paths, conversions, rows, columns["won"], spec.window_us),
            }
            exposures = at_risk[columns["won"] & ~columns["late"]]
            columns |= _exposed_conversions(paths, conversions, every, exposures, spec.window_us)
            lost = at_risk[~columns["won"]]
            columns["losing_runs"] = _longest_runs(user[lost], time[lost], spec.window_us)
        yield channel, columns


def _exposed_conversions(
    paths: Paths, conversions: Conversions, auctions: np.ndarray, exposures: np.ndarray, window: int
) -> Columns:
    """The conversions in each first impression's window. `exposures` indexes `auctions`."""
    rows = auctions[exposures]
    which, conversion = conversions.each(rows, paths.time[rows] + window)
    depth = np.searchsorted(auctions, conversions.rows[conversion]) - exposures[which]
    deepest = np.zeros_like(exposures)
    np.maximum.at(deepest, which, depth)
    _, passed = expand(exposures, exposures + deepest)
    return {
        "exposed_depth": depth.astype(np.int32),
        "exposed_first": (np.cumsum(deepest) - deepest)[which],
        "exposed_score": paths.amount[auctions[passed]].astype(np.float32),
    }


def _control_conversions(
    paths: Paths, conversions: Conversions, rows: np.ndarray, won: np.ndarray, window: int
) -> Columns:
    """The conversions that come after a lost auction and before the user's next auction."""
    user, time = paths.user[rows], paths.time[rows]
    until = time + window
    # At equal times a conversion comes first, so the next auction's own time is included.
    until[:-1] = np.where(user[1:] == user[:-1], np.minimum(until[:-1], time[1:]), until[:-1])
    lost = np.flatnonzero(~won)
    which, conversion = conversions.each(rows[lost], until[lost])
    last = lost[which]
    earliest = moments(user[last], conversions.time[conversion] - window)
    return {
        "control_first": np.searchsorted(moments(user, time), earliest),
        "control_stop": last + 1,
        "control_value": conversions.value[conversion],
    }


def _longest_runs(user: np.ndarray, time: np.ndarray, window: int) -> np.ndarray:
    starts = np.flatnonzero(run_starts(user))
    lengths = np.diff(starts, append=len(user))
    # Only the users whose losses outlast one window need a search.
    slow = np.flatnonzero(time[starts + lengths - 1] - time[starts] > window)
    owner, rows = expand(starts[slow], starts[slow] + lengths[slow])
    stop = np.searchsorted(moments(owner, time[rows]), moments(owner, time[rows] + window), "right")
    lengths[slow] = 0
    np.maximum.at(lengths, slow[owner], stop - np.arange(len(rows)))
    return np.sort(lengths)[-LONGEST_RUNS:]
