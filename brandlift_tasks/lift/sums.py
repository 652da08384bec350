"""Weighted sums of predictions, for every slice and replicate in one pass over the cells."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from brandlift_tasks.lift.cells import CONTROL, EXPOSED, GROUPS, Cells, Slicing
from brandlift_tasks.lift.models import Coefficients, Models
from brandlift_tasks.lift.solver import blocks
from brandlift_tasks.lift.spec import Stage, fold

# What is summed: 1, ŷ₀, ŷ₁, the chance of exposure, ŷ when really exposed, and y.
WEIGHT, Y0, Y1, EXPOSURE, Y_EXPOSED, OBSERVED = QUANTITIES = range(6)
# Cells whose design rows are built at one time.
_CHUNK = 8192


def slice_columns(cells: Cells) -> Iterator[tuple[Slicing, slice]]:
    """Where each variable's levels lie among the slices. Slice 0 is the whole population."""
    start = 1
    for slicing in cells.slicings:
        yield slicing, slice(start, start + len(slicing.labels))
        start += len(slicing.labels)


def slice_count(cells: Cells) -> int:
    return 1 + sum(len(slicing.labels) for slicing in cells.slicings)


class Sums:
    """`totals` is stages by groups by quantities by slices by replicates, in outcome units.

    Blocks are worked in the type of the weights and added up in float64. Predictions larger than
    `limit` on the working scale are counted in `out_of_range`.
    """

    def __init__(
        self,
        models: Models,
        coefficients: Coefficients,
        weights: Callable[[slice], np.ndarray],
        limit: float | None = None,
    ) -> None:
        self._models, self._weights, self._limit = models, weights, limit
        self._families = [
            models.family_of("exposure" if quantity == EXPOSURE else "outcome")
            for quantity in QUANTITIES[Y0:]
        ]
        self.out_of_range = 0
        cells, probe = models.cells, weights(slice(0, 1))
        self._dtype, replicates = probe.dtype.type, probe.shape[1]
        shape = (len(Stage), len(GROUPS), len(QUANTITIES), slice_count(cells), replicates)
        self.totals = np.zeros(shape)
        for stage, group in product(models.stages, GROUPS):
            if group == CONTROL and stage != Stage.RESPONDENT and cells.spec.average == "treatment":
                continue
            targets = models.targets if group == EXPOSED else models.targets[:2]
            theta = np.concatenate([models.by_arm(coefficients, t, stage) for t in targets])
            self._add_segment(stage, cells.segment(stage, group), theta, self.totals[stage, group])
        for quantity, family in enumerate(self._families, start=Y0):
            self.totals[:, :, quantity] *= family.scale
            self.totals[:, :, quantity] += family.centre * self.totals[:, :, WEIGHT]

    def _add_segment(self, stage: int, segment: slice, theta: np.ndarray, out: np.ndarray) -> None:
        if segment.start == segment.stop:
            return
        models, cells, dtype = self._models, self._models.cells, self._dtype
        design, width = models.design(stage), theta.shape[-1]
        predictions, theta = slice(Y0, Y0 + len(theta)), theta.astype(dtype)
        buffer: np.ndarray = np.empty((len(theta), next(blocks(_CHUNK, width)).stop, width), dtype)
        mutations = list(self._mutations(stage, theta))
        for start in range(segment.start, segment.stop, _CHUNK):
            chunk = slice(start, min(start + _CHUNK, segment.stop))
            matrix, columns = design.block(chunk, dtype)
            membership, own = self._membership(stage, chunk), theta[:, columns]
            for part in blocks(len(matrix), width):
                x, member = matrix[part], membership[:, part]
                rows = slice(start + part.start, start + part.stop)
                weight, block = self._weights(rows), buffer[:, : len(x)]
                out[WEIGHT] += member @ weight
                out[predictions] += member @ self._predict(x, own, weight, block)
                if stage == Stage.RESPONDENT:
                    observed = models.family.working(cells.outcome[rows]).astype(dtype)
                    out[OBSERVED] += (member * observed) @ weight
                for column, mutated in mutations:
                    mutants = self._predict(x, mutated[:, columns], weight, block)
                    out[predictions, column] += member[0] @ mutants
        for column, _ in mutations:
            out[WEIGHT, column] = out[WEIGHT, 0]

    def _predict(
        self, x: np.ndarray, theta: np.ndarray, weight: np.ndarray, block: np.ndarray
    ) -> np.ndarray:
        np.matmul(x, theta, out=block)
        for family, part in zip(self._families, block, strict=False):
            family.mean(part, out=part)
        if self._limit is not None:
            self.out_of_range += int(np.count_nonzero(~(np.abs(block) <= self._limit)))
        block *= weight
        return block

    def _mutations(self, stage: int, theta: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Equation 16: giving everyone one level moves that level's effect into the intercept."""
        cells, design = self._models.cells, self._models.design(stage)
        for slicing, columns in slice_columns(cells):
            if slicing.method == "mutation" and slicing.scope >= stage and not slicing.unbalanced:
                for column, row in enumerate(design.mutants(cells, slicing.name), columns.start):
                    mutated = theta.copy()
                    mutated[:, design.spans[fold(slicing.name)]] = 0
                    mutated[:, 0] += row @ theta
                    yield column, mutated

    def _membership(self, stage: int, chunk: slice) -> np.ndarray:
        """Slices by cells: the share of each cell's weight that lies in each slice."""
        cells = self._models.cells
        membership: np.ndarray = np.zeros(
            (slice_count(cells), chunk.stop - chunk.start), self._dtype
        )
        membership[0] = 1
        for slicing, columns in slice_columns(cells):
            if slicing.method != "mutation" and slicing.scope >= stage:
                entries = slice(*np.searchsorted(slicing.cell, (chunk.start, chunk.stop)))
                at = slicing.level[entries], slicing.cell[entries] - chunk.start
                membership[columns][at] = slicing.share[entries]
        return membership
