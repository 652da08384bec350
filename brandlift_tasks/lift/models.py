"""The three models of section 2.3, for the outcome and for the two parts of failure to treat."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy import sparse

from brandlift_tasks.lift.cells import CONTROL, EXPOSED, TREATED, UNEXPOSED, Cells
from brandlift_tasks.lift.design import Design, training_scope
from brandlift_tasks.lift.families import LOGISTIC, Family, family_for
from brandlift_tasks.lift.grouping import Codes, group
from brandlift_tasks.lift.solver import PENALTY_WEIGHT, Regression, Sample
from brandlift_tasks.lift.spec import Stage

# What is predicted, and the groups of users that make up each arm of its regression.
TARGETS: dict[str, tuple[int | slice, ...]] = {
    "outcome": (CONTROL, TREATED),
    "exposure": (TREATED,),
    "exposed_outcome": (EXPOSED,),
}
Coefficients = dict[str, np.ndarray]


class Models:
    """Every regression of one analysis. Coefficients are keyed "target/stage"."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        respondents = cells.through(Stage.RESPONDENT)
        self.family = family_for(cells.spec.family, cells.outcome, cells.weight[respondents])
        self.failure_to_treat = cells.count(Stage.RESPONDENT, UNEXPOSED) > 0
        self.targets = list(TARGETS) if self.failure_to_treat else ["outcome"]
        self.stages = [stage for stage in Stage if cells.count(stage)]
        self._designs: dict[int, Design] = {}
        self._models: dict[str, _Model] = {}

    @classmethod
    def of(cls, cells: Cells) -> "Models":
        if cls not in cells.models:
            cells.models[cls] = cls(cells)
        return cells.models[cls]

    def source(self, stage: int) -> int:
        """The stage whose model serves `stage`: where X_S is X_R, the first two are one."""
        extra = any(variable.scope == Stage.RESPONDENT for variable in self.cells.variables)
        return int(Stage.RESPONDENT if stage == Stage.SOLICITED and not extra else stage)

    def design(self, stage: int) -> Design:
        stage = self.source(stage)
        if stage not in self._designs:
            self._designs[stage] = Design(self.cells, stage)
        return self._designs[stage]

    def family_of(self, target: str) -> Family:
        return LOGISTIC if target == "exposure" else self.family

    def by_arm(self, coefficients: Coefficients, target: str, stage: int) -> np.ndarray:
        """The coefficients that predict for a stage (equation 9), arms by columns by replicates."""
        theta = coefficients[f"{target}/{self.source(stage)}"]
        return theta.reshape(len(TARGETS[target]), -1, theta.shape[-1]).cumsum(axis=0)

    def fit(self, stages: Iterable[Stage], earlier: Coefficients) -> tuple[Coefficients, bool]:
        """The full sample's coefficients for `stages`, added to those of earlier stages."""
        coefficients, converged = dict(earlier), True
        for key, model in self._each(stages):
            if key not in coefficients:
                sample = model.sample(self.cells.weight[:, None], coefficients)
                coefficients[key], done = model.regression.fit(sample)
                converged &= done
        return coefficients, converged

    def refit(self, weights: np.ndarray, full: Coefficients) -> Coefficients:
        """Every model's coefficients in each replicate, given the training cells' weights."""
        coefficients: Coefficients = {}
        for key, model in self._each(self.stages):
            sample = model.sample(weights, coefficients)
            coefficients[key] = model.regression.refit(sample, full[key], model.weights)
        return coefficients

    def _each(self, stages: Iterable[Stage]) -> Iterable[tuple[str, "_Model"]]:
        for stage in sorted({self.source(stage) for stage in stages}):
            for target in self.targets:
                if (key := f"{target}/{stage}") not in self._models:
                    self._models[key] = _Model(self, target, stage)
                yield key, self._models[key]


class _Model:
    """One regression's training rows: cells that its design cannot tell apart are summed."""

    def __init__(self, models: Models, target: str, stage: int) -> None:
        self.models, self.target, self.stage = models, target, stage
        cells, design = models.cells, models.design(stage)
        self.matrices: list[np.ndarray] = []
        # For each arm and training stage: its cells, and the matrix that sums them into rows.
        self.parts: list[list[tuple[slice, sparse.csc_array]]] = []
        users = 0.0
        for groups in TARGETS[target]:
            segments = [cells.segment(s, groups) for s in range(training_scope(stage) + 1)]
            members = np.concatenate([np.arange(part.start, part.stop) for part in segments])
            columns = [Codes(v.codes[members], len(v.levels)) for v in design.variables]
            row, firsts = group([Codes(np.zeros(len(members), np.int8), 1), *columns])
            self.matrices.append(design.matrix(members[firsts]))
            rows = np.split(row, [segments[0].stop - segments[0].start])
            self.parts.append(
                [(s, summing(r, len(firsts))) for s, r in zip(segments, rows, strict=False)]
            )
            users += cells.users[members].sum()
        self.weights = [_summed(parts, cells.weight[:, None]) for parts in self.parts]
        family = models.family_of(target)
        scales = design.penalty_scales(self.matrices, [weight[:, 0] for weight in self.weights])
        # λ counts users, so it follows the mean sampling weight of the training rows.
        strength = PENALTY_WEIGHT * sum(weight.sum() for weight in self.weights) / users
        self.regression = Regression(family, self.matrices, scales * family.beta / 2, strength)

    @cached_property
    def _observed(self) -> np.ndarray:
        cells = self.models.cells
        values = cells.outcome
        if self.target == "exposure":
            values = cells.group[: len(values)] == EXPOSED
        return self.regression.family.working(values)[:, None]

    def sample(self, weights: np.ndarray, coefficients: Coefficients) -> Sample:
        """Equation 8: respondents bring their outcome, the other solicited their prediction."""
        totals = []
        for arm, ((answered, add), *others) in enumerate(self.parts):
            total = add @ (weights[answered] * self._observed[answered].astype(weights.dtype))
            for silent, add in others:
                if silent.stop > silent.start:
                    own = self.models.by_arm(coefficients, self.target, Stage.SOLICITED)[arm]
                    x = self.models.design(Stage.SOLICITED).matrix(silent, weights.dtype.type)
                    predicted = x @ own.astype(weights.dtype)
                    self.regression.family.mean(predicted, out=predicted)
                    predicted *= weights[silent]
                    total += add @ predicted
            totals.append(total)
        return Sample([_summed(parts, weights) for parts in self.parts], totals)


def summing(row: np.ndarray, rows: int) -> sparse.csc_array:
    """The matrix that adds entry i of a vector into `row[i]`."""
    ones = np.ones(len(row), np.float32)
    return sparse.csc_array((ones, row, np.arange(len(row) + 1)), shape=(rows, len(row)))


def _summed(parts: list[tuple[slice, sparse.csc_array]], values: np.ndarray) -> np.ndarray:
    first, *others = (add @ values[cells] for cells, add in parts)
    for other in others:
        first += other
    return first
