"""How many users stand behind each slice, and whether they are enough to show its figures."""

from itertools import pairwise
from typing import Any

import numpy as np

from brandlift_tasks.lift.cells import CONTROL, EXPOSED, GROUPS, TREATED, Cells, Slicing
from brandlift_tasks.lift.grouping import Codes, group
from brandlift_tasks.lift.spec import Stage

# Below these, a bootstrap cannot tell the variance, and its intervals are too narrow.
MIN_CLUSTERS = 10
MIN_EXPOSED = 10
FEW_POSITIVES = 10
# Going by the count alone would pass just those small slices whose controls ran high by chance.
# The count that the pooled rate predicts does not select on the lift.
FEW_EXPECTED = 25


class Evidence:
    """Counts for each level of one slicing, or with none for the whole population."""

    positives: np.ndarray
    units: np.ndarray

    def __init__(self, cells: Cells, slicing: Slicing | None = None) -> None:
        if slicing is None:
            size, cell, users = 1, np.arange(len(cells.users)), cells.users
            level, share = np.zeros(len(cell), np.int8), np.ones(len(cell), np.int8)
        else:
            size, cell, users = len(slicing.labels), slicing.cell, slicing.users
            level, share = slicing.level, slicing.share
        starts = np.searchsorted(cell, cells.bounds)
        segments = [slice(start, stop) for start, stop in pairwise(starts)]
        counts = np.array([np.bincount(level[s], users[s], size) for s in segments], float)
        counts = counts.reshape(len(Stage), len(GROUPS), size)
        descriptive = slicing is not None and slicing.method == "descriptive"
        self.users = counts[:, TREATED if descriptive else slice(None)].sum(axis=1).cumsum(axis=0)
        self.exposed_weight: Any = sum(
            np.bincount(level[s], share[s] * cells.weight[cell[s]], size)
            for s in segments[EXPOSED :: len(GROUPS)]
        )

        arms = [segments[CONTROL], slice(starts[CONTROL + 1], starts[len(GROUPS)])]
        self.respondents = np.array([np.bincount(level[a], users[a], size) for a in arms], float)
        positives = np.array(
            [np.bincount(level[a], users[a] * (cells.outcome[cell[a]] != 0), size) for a in arms]
        )
        units = self.respondents
        if cells.cluster is not None:
            units = np.array([_distinct(cells.cluster[cell[a]], level[a], size) for a in arms])
        if descriptive:
            # Its levels are all compared with a baseline learnt from every control.
            whole = overall(cells)
            self.respondents[0], positives[0] = whole.respondents[0], whole.positives[0]
            units[0] = whole.units[0]
        self.positives, self.units = positives, units

        counted = np.stack([positives, self.respondents - positives][: 1 + cells.binary])
        shares = self.respondents / np.maximum(self.respondents.sum(axis=0), 1)
        expected = counted.sum(axis=1).min(axis=0) * shares.min(axis=0)
        self.few_positives = (counted.min(axis=(0, 1)) < FEW_POSITIVES) | (expected < FEW_EXPECTED)
        least = cells.spec.min_slice_respondents
        self.shortfalls = {
            f"each arm needs {least:,} respondents": self.respondents.min(axis=0) < least,
            f"each arm needs respondents in {MIN_CLUSTERS} clusters": (
                (units.min(axis=0) < MIN_CLUSTERS) & (cells.cluster is not None)
            ),
            f"{min(MIN_EXPOSED, least)} respondents must have been exposed": (
                (counts[Stage.RESPONDENT, EXPOSED] < min(MIN_EXPOSED, least)) & (not descriptive)
            ),
        }
        self.enough = ~np.any(list(self.shortfalls.values()), axis=0)


def overall(cells: Cells) -> Evidence:
    if Evidence not in cells.derived:
        cells.derived[Evidence] = Evidence(cells)
    return cells.derived[Evidence]


def shortfall(cells: Cells) -> str | None:
    """Why nothing can be estimated yet, if that is so."""
    for reason, short in overall(cells).shortfalls.items():
        if short[0]:
            return reason
    return "all answers so far are the same" if np.ptp(cells.outcome) == 0 else None


def _distinct(cluster: np.ndarray, level: np.ndarray, size: int) -> np.ndarray:
    _, rows = group([Codes(level, size), Codes(cluster, int(cluster.max(initial=0)) + 1)])
    return np.bincount(level[rows], minlength=size).astype(float)
