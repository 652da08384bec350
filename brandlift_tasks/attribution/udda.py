"""UDDA: match on the upstream path alone, as if the log had no near impressions."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from brandlift_tasks.attribution.arrays import run_starts, sum_before
from brandlift_tasks.attribution.auctions import by_channel
from brandlift_tasks.attribution.log import Log
from brandlift_tasks.attribution.matching import Members, compare
from brandlift_tasks.attribution.memory import joined
from brandlift_tasks.attribution.paths import Conversions, Paths
from brandlift_tasks.attribution.resampling import Estimate
from brandlift_tasks.attribution.vocabulary import CONVERSION, IMPRESSION, NEAR

_EMPTY_PATH = np.zeros(1, dtype=np.uint64)


def udda(log: Log, weights: np.ndarray) -> dict[int, Estimate]:
    """With `censored_users` it is the paper's UDDA-VCU.

    Those users, and the ones who show only near impressions, are then controls for the empty path.
    """
    exposures: dict[int, list[tuple[np.ndarray, ...]]] = defaultdict(list)
    exposed_users: dict[int, list[np.ndarray]] = defaultdict(list)
    candidates: list[tuple[np.ndarray, ...]] = []
    users = invisible = 0
    for block in log.blocks:
        paths = block.where(log.kinds(block) != NEAR)
        invisible += run_starts(block.user).sum() - run_starts(paths.user).sum()
        conversions = Conversions(paths, log.kinds(paths) == CONVERSION)
        first_rows = paths.first_rows()
        steps = paths.steps(first_rows)
        upstream = sum_before(steps, first_rows)
        for channel, rows in _first_impressions(log, paths):
            exposed_users[channel].append(paths.user[rows] + users)
            rows = rows[paths.time[rows] < log.spec.end_us]
            outcomes = conversions.totals(rows, paths.time[rows] + log.spec.window_us)
            exposures[channel].append((upstream[rows], paths.bundle[rows], *outcomes))
        for rows, path, *later in _control_points(log, paths, conversions, upstream, steps):
            candidates.append((path, paths.user[rows] + users, paths.bundle[rows], *later))
        users += block.user_count

    exposed = {channel: _joined(parts) for channel, parts in exposures.items()}
    strata = pd.Index(pd.unique(np.concatenate([_EMPTY_PATH, *(e[0] for e in exposed.values())])))
    control_user, controls = _on_exposed_paths(candidates, strata)
    silent = np.zeros(len(strata))
    silent[0] = log.spec.censored_users and log.spec.censored_users + invisible

    estimates = {}
    for channel, (path, *columns) in exposed.items():
        unexposed = np.ones(users, dtype=bool)
        unexposed[np.concatenate(exposed_users[channel])] = False
        members = Members(strata.get_indexer(path), *columns)
        wanted = np.zeros(len(strata), dtype=bool)
        wanted[members.stratum] = True
        eligible = controls.where(wanted[controls.stratum] & unexposed[control_user])
        estimates[channel] = compare(members, eligible, weights, silent_controls=silent)
    return estimates


def _first_impressions(log: Log, paths: Paths) -> Iterator[tuple[int, np.ndarray]]:
    impressions = (log.kinds(paths) == IMPRESSION) & (paths.time >= log.spec.start_us)
    for channel, rows in by_channel(log, paths, np.flatnonzero(impressions)):
        yield channel, rows[run_starts(paths.user[rows])]


def _control_points(
    log: Log, paths: Paths, conversions: Conversions, upstream: np.ndarray, steps: np.ndarray
) -> Iterator[tuple[np.ndarray, ...]]:
    """Where a user could have met an impression, as (row, path so far, converts, outcomes)."""
    spec = log.spec
    started = paths.time >= spec.start_us

    # Before the user's first event of the period; the window opens with the period, if it has
    # a start, and otherwise at that event.
    rows = np.flatnonzero(started & run_starts(paths.user, started))
    opens = np.full(len(rows), spec.start_us) if spec.start else paths.time[rows]
    yield rows, upstream[rows], *conversions.totals(rows, opens + spec.window_us)

    # After each event of the period, and after a path that ended in the look-back.
    is_last = np.roll(run_starts(paths.user), -1)
    rows = np.flatnonzero(log.in_period(paths.time) | (is_last & ~started))
    until = paths.time[rows] + spec.window_us
    yield rows, upstream[rows] + steps[rows], *conversions.totals(rows, until, after=True)


def _on_exposed_paths(
    candidates: list[tuple[np.ndarray, ...]], strata: pd.Index
) -> tuple[np.ndarray, Members]:
    """The control points, with their users, whose path is upstream of someone's exposure."""
    for number, (path, user, *columns) in enumerate(candidates):
        stratum = strata.get_indexer(path).astype(np.int32)
        kept = Members(stratum, *columns).where(stratum >= 0)
        candidates[number] = (user[stratum >= 0], *vars(kept).values())
    user, *columns = _joined(candidates)
    return user, Members(*columns)


def _joined(parts: list[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    """Empties `parts`, to free their memory."""
    columns = [list(column) for column in zip(*parts, strict=True)]
    parts.clear()
    return [joined(column) for column in columns]
