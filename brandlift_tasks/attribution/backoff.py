"""Put every auction in one stratum, as finely matched as its controls allow."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from brandlift_tasks.attribution.arrays import number_pairs, run_starts, scramble, sum_by_key
from brandlift_tasks.attribution.auctions import Histories

MIN_CONTROLS = 10
LEVELS = ("exact path", "event counts", "earlier near impressions", "pooled")
BANDS = 32
_NO_SCORE = BANDS - 1
_TIME_BANDS = 10
_TOP_HALVINGS = 6
_CONTROLS_TO_HALVE = 200


@dataclass(frozen=True)
class Strata:
    """`of` and the bands have a row an auction; the other arrays a row a stratum."""

    of: np.ndarray
    score_band: np.ndarray
    exposed_band: np.ndarray  # of the auctions in `Histories.exposed_score`
    level: np.ndarray  # indexes LEVELS
    example: np.ndarray  # one of its auctions
    won: np.ndarray
    lost: np.ndarray
    exactly_matched: int  # exposed users
    by_time: bool


def uses_scores(auctions: Histories) -> bool:
    """Scores can be matched only if both won and lost auctions mostly have them."""
    scored = np.isfinite(auctions.score)
    return all(2 * np.sum(scored & side) > side.sum() for side in (auctions.won, ~auctions.won))


def stratify(auctions: Histories) -> Strata:
    """Match on the days left to convert too, if otherwise one side has more of them.

    That happens when the win rate drifts, as under budget pacing, and windows are still open.
    """
    band, exposed_band = _score_bands(auctions)
    strata = _back_off(auctions, band, exposed_band, by_time=False)
    days = auctions.open_days
    if days.min() == days.max():
        return strata
    matched = (strata.lost > 0) & ~auctions.late[strata.example]
    won, lost = strata.won[matched], strata.lost[matched]
    won_days, lost_days = (
        sum_by_key(strata.of[side], len(matched), days[side])[matched]
        for side in (auctions.won, ~auctions.won)
    )
    gap = abs(won_days.sum() - won / lost @ lost_days)
    noise = days.std(dtype=np.float32) * np.sqrt(np.sum(won + won**2 / lost))
    # Far beyond chance, and enough to matter.
    if gap > max(4 * noise, 0.01 * won_days.sum()):
        return _back_off(auctions, band, exposed_band, by_time=True)
    return strata


def _back_off(
    auctions: Histories, band: np.ndarray, exposed_band: np.ndarray, *, by_time: bool
) -> Strata:
    """Strata with under MIN_CONTROLS controls merge with each other, a level at a time.

    They never borrow from well-filled strata, whose shorter paths belong to less active users.
    No level mixes score deciles, `match_on` values, users with and without impressions in the
    look-back, or auctions before and after `end`.
    """
    fixed = auctions.match.astype(np.int32) << 11 | band << 2
    if by_time:
        days = auctions.open_days.astype(np.int32)
        fixed |= days * _TIME_BANDS // (days.max() + 1) << 7
    fixed |= auctions.exposed_in_lookback.view(np.uint8) << 1 | auctions.late

    # From here on the rows are cells: auctions that agree on everything.
    cell = number_pairs(auctions.upstream, fixed)
    cells = int(cell.max()) + 1
    example = np.zeros(cells, dtype=np.int32)
    np.maximum.at(example, cell, np.arange(len(cell), dtype=np.int32))
    won = sum_by_key(cell[auctions.won], cells)
    lost = sum_by_key(cell, cells) - won
    fixed, losses = fixed[example], auctions.earlier_losses[example]

    stratum = np.arange(cells, dtype=np.int32)
    level = np.zeros(cells, dtype=np.uint8)
    sparse = np.flatnonzero(lost < MIN_CONTROLS)
    coarser = (
        lambda: auctions.event_counts[example[sparse]],
        lambda: scramble(losses[sparse]),
        lambda: np.zeros(len(sparse), dtype=np.uint64),
    )
    for depth, key in enumerate(coarser, start=1):
        merged = number_pairs(key(), fixed[sparse])
        # A merged stratum is named after one of its cells.
        leader = np.zeros(merged.max(initial=0) + 1, dtype=np.int64)
        np.maximum.at(leader, merged, sparse)
        stratum[sparse], level[sparse] = leader[merged], depth
        sparse = sparse[np.bincount(merged, lost[sparse])[merged] < MIN_CONTROLS]
    _join_longest_paths(stratum, sparse, fixed, losses, won)

    stratum, leaders = pd.factorize(stratum)
    counted = ~auctions.late[example]
    return Strata(
        of=stratum.astype(np.int32)[cell],
        score_band=band,
        exposed_band=exposed_band,
        level=level[leaders],
        example=example[leaders],
        won=np.bincount(stratum, won),
        lost=np.bincount(stratum, lost),
        exactly_matched=int(won[counted & (level == 0)].sum()),
        by_time=by_time,
    )


def _join_longest_paths(
    stratum: np.ndarray, sparse: np.ndarray, fixed: np.ndarray, losses: np.ndarray, won: np.ndarray
) -> None:
    """A pool that is still short of controls joins the stratum with the most earlier losses."""
    needy = sparse[np.isin(fixed[sparse], fixed[sparse[won[sparse] > 0]])]
    is_host = stratum == np.arange(len(stratum))
    is_host[sparse] = False
    hosts = np.flatnonzero(is_host)
    hosts = hosts[np.lexsort([-losses[hosts], fixed[hosts]])]
    hosts = hosts[run_starts(fixed[hosts])]
    host = pd.Index(fixed[hosts]).get_indexer(fixed[needy])
    stratum[needy[host >= 0]] = hosts[host[host >= 0]]


def _score_bands(auctions: Histories) -> list[np.ndarray]:
    """The band, from 0, of each `score`, and of each `exposed_score` on the same scale."""
    score = np.concatenate([auctions.score, auctions.exposed_score])
    band = np.zeros(len(score), dtype=np.uint8)
    if uses_scores(auctions):
        for edge, count in zip(*np.unique(_band_edges(auctions), return_counts=True), strict=True):
            band += score >= edge
            if count > 1:
                # A score that fills several bands is kept apart from the higher ones too.
                band += (score > edge) * np.uint8(count - 1)
        band[np.isnan(score)] = _NO_SCORE
    return np.split(band, [len(auctions.score)])


def _band_edges(auctions: Histories) -> np.ndarray:
    """Deciles, with the top one halved again and again while controls last.

    It is the widest and holds the most wins, so that left whole it biases a large study.
    """
    known = np.sort(auctions.score[np.isfinite(auctions.score)])
    deciles = known[len(known) * np.arange(1, 10) // 10]
    halves = known[(len(known) * (1 - 0.1 / 2 ** np.arange(1, _TOP_HALVINGS + 1))).astype(int)]
    controls = auctions.score[(auctions.score >= halves[0]) & ~auctions.won & ~auctions.late]
    needed = _CONTROLS_TO_HALVE * (int(auctions.match.max()) + 1)
    return np.append(deciles, halves[(controls >= halves[:, None]).sum(axis=1) >= needed])


def decile_label(band: int) -> str:
    if band == _NO_SCORE:
        return "no score"
    return f"score decile {band + 1}" if band < 10 else f"score decile 10, part {band - 8}"
