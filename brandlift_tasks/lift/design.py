"""The design matrix of equation 1, and the scale of each column's penalty (section 2.4)."""

import numpy as np

from brandlift_tasks.errors import InputError
from brandlift_tasks.lift.cells import TRANSFORMS, Cells, Variable
from brandlift_tasks.lift.grouping import look_up
from brandlift_tasks.lift.spec import Stage, fold
from brandlift_tasks.limits import MAX_DESIGN_COLUMNS


def training_scope(stage: int) -> Stage:
    """Whom the model that predicts for `stage` is fitted on (the table in section 2.3.2)."""
    return Stage.SOLICITED if stage == Stage.AUDIENCE else Stage.RESPONDENT


class Design:
    """The intercept and X, of the variables known at one stage: X_R, X_S or X_A.

    Z and Z·X are never formed: the treatment arm's rows use the sum of two coefficient vectors.
    Every level has a column. Numbers are standardized on the training rows, and a missing
    one is the mean with an indicator.
    """

    def __init__(self, cells: Cells, stage: int) -> None:
        self.variables = [variable for variable in cells.variables if variable.scope >= stage]
        self.width = 1
        self.spans: dict[str, slice] = {}
        self.numeric: list[int] = []
        # A column and its value for each code; the first column of a variable's levels.
        self._values: list[tuple[Variable, int, np.ndarray]] = []
        self._indicators: list[tuple[Variable, int]] = []
        training = cells.through(training_scope(stage))
        for variable in self.variables:
            start = self.width
            self._add(variable, variable.codes[training], cells.weight[training])
            self.spans[fold(variable.name)] = slice(start, self.width)
        if 2 * self.width > MAX_DESIGN_COLUMNS:
            widest = max(self.variables, key=lambda variable: len(variable.labels))
            raise InputError(
                f"The model has {2 * self.width:,} columns, and the limit is "
                f"{MAX_DESIGN_COLUMNS:,}. Drop a covariate, or group the "
                f"{len(widest.labels):,} levels of {widest.name!r}."
            )

    def _add(self, variable: Variable, codes: np.ndarray, weight: np.ndarray) -> None:
        if variable.numbers is not None:
            for how in variable.transforms:
                self.numeric.append(self.width)
                values = TRANSFORMS[how](variable.numbers)
                self._add_column(variable, _standardize(values, values[codes], weight))
            if not variable.indicators and np.isnan(variable.numbers[-1]):
                self._add_column(variable, np.isnan(variable.numbers))
        if variable.indicators:
            self._indicators.append((variable, self.width))
            self.width += len(variable.labels)

    def _add_column(self, variable: Variable, values: np.ndarray) -> None:
        self._values.append((variable, self.width, values))
        self.width += 1

    def block(self, rows: slice | np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        """The design's rows for some cells, without the columns of levels that none is near.

        Cells are sorted by level, so a run of them needs few columns. Also returns which.
        """
        levels = [look_up(v.levels, v.codes[rows]) for v, _ in self._indicators]
        ranges = [range(int(level.min()), int(level.max()) + 1) for level in levels]
        columns = [0, *(column for _, column, _ in self._values)]
        size = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        # Columns lie along memory, as they are written.
        matrix: np.ndarray = np.zeros((len(columns) + sum(map(len, ranges)), size), dtype)
        matrix[0] = 1
        for place, (variable, _, values) in enumerate(self._values, start=1):
            matrix[place] = values.take(variable.codes[rows])
        for (_, first), level, present in zip(self._indicators, levels, ranges, strict=True):
            dummies = matrix[len(columns) : len(columns) + len(present)]
            np.equal.outer(np.array(present, level.dtype), level, out=dummies, casting="unsafe")
            columns += [first + offset for offset in present]
        return matrix.T, np.array(columns)

    def matrix(self, rows: np.ndarray) -> np.ndarray:
        block, columns = self.block(rows, np.float64)
        matrix = np.zeros((len(rows), self.width), order="F")
        matrix[:, columns] = block
        return matrix

    def mutants(self, cells: Cells, name: str) -> np.ndarray:
        """A row for each level of a variable, which is 0 outside that variable's columns.

        The number that goes with a bucket is the mean within it.
        """
        variable = next(v for v in self.variables if fold(v.name) == fold(name))
        size, span = len(variable.labels), self.spans[fold(name)]
        rows = np.zeros((size, self.width))
        rows[:, span.stop - size : span.stop] = np.eye(size)
        weight = np.bincount(
            variable.codes, cells.weight[: len(variable.codes)], len(variable.levels)
        )
        totals = np.maximum(np.bincount(variable.levels, weight, size), 1e-300)
        for owner, column, values in self._values:
            if owner is variable:
                rows[:, column] = np.bincount(variable.levels, weight * values, size) / totals
        return rows

    def penalty_scales(self, matrices: list[np.ndarray], weights: list[np.ndarray]) -> np.ndarray:
        """v of equation 10 for the columns of X and, given two arms, then for those of Z·X.

        v = sd·√(skewness² + 4) gives a column the spread of a dummy that is as skewed. It is 1
        for a dummy or a constant, and 0, for no penalty, for the intercept and Z.
        """
        numbers = [matrix[:, self.numeric] for matrix in matrices]
        sums = np.array(
            [[w @ x, w @ (x * x), w @ (x * x * x)] for x, w in zip(numbers, weights, strict=True)]
        )
        moments = np.stack([sums.sum(axis=0), sums[-1]][: len(matrices)], axis=1)
        mean, second, third = moments / sum(weight.sum() for weight in weights)
        variance = second - mean**2
        varies = variance > 1e-12
        skew_sd = (third - 3 * mean * second + 2 * mean**3) / np.where(varies, variance, 1)
        scales = np.ones((len(matrices), self.width))
        scales[:, 0] = 0
        scales[:, self.numeric] = np.sqrt(np.where(varies, skew_sd**2 + 4 * variance, 1))
        return scales.ravel()


def _standardize(values: np.ndarray, training: np.ndarray, weight: np.ndarray) -> np.ndarray:
    known = ~np.isnan(training)
    training, weight = training[known], weight[known]
    if not len(training) or np.ptp(training) == 0:
        return np.zeros_like(values)
    mean = training @ weight / weight.sum()
    deviation = np.sqrt((training - mean) ** 2 @ weight / weight.sum())
    return np.where(np.isnan(values), 0, (values - mean) / deviation)
