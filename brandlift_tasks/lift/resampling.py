"""Bootstrap weights (section 5): users or clusters, resampled within strata."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri, pdtr

from brandlift_tasks.lift.cells import Cells
from brandlift_tasks.lift.grouping import summing

# One random index fetches a row of this many draws, from a table with this many rows.
_TABLE_WIDTH, _TABLE_ROWS = 20, 2048
_LEVELS = (np.arange(_TABLE_ROWS) + 0.5) / _TABLE_ROWS
_POISSON, _NORMAL = np.searchsorted(pdtr(np.arange(12), 1), _LEVELS), 1 + ndtri(_LEVELS)
# Replicates are drawn in batches that keep the training cells' weights to about this many entries.
_BATCH_ENTRIES, _BATCH_REPLICATES = 50_000_000, 100
# Holding a smaller stratum's total fixed would hide variance, so such strata are resampled as one.
_MIN_STRATUM_UNITS = 20
_CHUNK = 4096


class Replicates:
    """The weights of a batch of replicates, made on demand for any run of cells.

    With P ~ Poisson(1), a cluster's cells all have their weight multiplied by one P. A cell of
    independent users gets Σw + √(Σw²)·(P - 1), which has the mean and variance of a draw for each
    user, is never negative, and for one user is that draw. Many users' draws add up to little
    skew, so where a normal P of the same mean and variance keeps the weight positive, P is that.
    """

    def __init__(self, cells: Cells, size: int, rng: np.random.Generator) -> None:
        self.size, self._cluster = size, cells.cluster
        units = len(cells.users) if cells.cluster is None else int(cells.cluster.max()) + 1
        table = np.repeat(
            np.array([_POISSON, _NORMAL], np.float32)[..., None], _TABLE_WIDTH, axis=2
        )
        self._table = rng.permuted(table, axis=1).reshape(-1, _TABLE_WIDTH)
        self._draws = rng.integers(_TABLE_ROWS, size=(units, size // _TABLE_WIDTH), dtype=np.uint16)
        spread = np.sqrt(cells.weight_squares) if cells.cluster is None else cells.weight
        if cells.cluster is None:
            self._draws[cells.weight + spread * (_NORMAL[0] - 1) > 0] += _TABLE_ROWS
        self._floor = (cells.weight - spread).astype(np.float32)[:, None]
        self._spread = spread.astype(np.float32)[:, None]
        self._irregular = np.append(0, np.cumsum((spread != 1) | (cells.weight != 1)))
        self._stratum: np.ndarray | None = None
        if cells.stratum is not None:
            self._fix_strata(cells, cells.stratum)

    def weights(self, rows: slice) -> np.ndarray:
        """Cells by replicates."""
        draws = self._draws[rows if self._cluster is None else self._cluster[rows]]
        weights = self._table.take(draws, axis=0).reshape(len(draws), self.size)
        # Where rows do not group, most blocks hold only single users of weight 1.
        if self._irregular[rows.stop] > self._irregular[rows.start]:
            weights *= self._spread[rows]
            weights += self._floor[rows]
        if self._stratum is not None:
            weights *= self._rescale.take(self._stratum[rows], axis=0)
        return weights

    def _fix_strata(self, cells: Cells, stratum: np.ndarray) -> None:
        """Rescale each replicate so that every stratum keeps its total weight."""
        if cells.cluster is None:
            units = np.bincount(stratum, cells.users)
        else:
            units = np.bincount(stratum[np.unique(cells.cluster, return_index=True)[1]])
        large = np.flatnonzero(units >= _MIN_STRATUM_UNITS)
        merged = np.full(int(stratum.max()) + 1, len(large))
        merged[large] = np.arange(len(large))
        stratum, strata = merged[stratum], len(large) + 1
        drawn = np.zeros((strata, self.size))
        for first in range(0, len(stratum), chunk := max(_CHUNK, strata)):
            rows = slice(first, min(first + chunk, len(stratum)))
            size = rows.stop - first
            drawn += summing(stratum[rows], np.arange(size), (strata, size)) @ self.weights(rows)
        rescale = np.bincount(stratum, cells.weight, strata)[:, None] / np.maximum(drawn, 1e-6)
        if units[units < _MIN_STRATUM_UNITS].sum() < _MIN_STRATUM_UNITS:
            rescale[-1] = 1
        self._stratum, self._rescale = stratum, rescale.astype(np.float32)


def batches(cells: Cells, training_cells: int) -> Iterator[Replicates]:
    """At least `spec.replicates` replicates, which depend only on the seed and the cells."""
    rng = np.random.default_rng(cells.spec.seed % 2**64)
    fitting = max(_BATCH_ENTRIES // training_cells // _TABLE_WIDTH, 1) * _TABLE_WIDTH
    remaining = -(-cells.spec.replicates // _TABLE_WIDTH) * _TABLE_WIDTH
    while remaining:
        size = min(remaining, fitting, _BATCH_REPLICATES)
        yield Replicates(cells, size, rng)
        remaining -= size
