"""The three models of section 2.3, for the outcome and for the two parts of failure to treat."""

from collections.abc import Iterable

import numpy as np

from brandlift_tasks.lift.cells import CONTROL, EXPOSED, TREATED, UNEXPOSED, Cells
from brandlift_tasks.lift.design import Design, training_scope
from brandlift_tasks.lift.families import LOGISTIC, Family, family_for
from brandlift_tasks.lift.grouping import Codes, group, summing
from brandlift_tasks.lift.solver import PENALTY_WEIGHT, Regression, Sample, blocks, by_arm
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
        self._models: dict[str, Model] = {}

    @classmethod
    def of(cls, cells: Cells) -> "Models":
        if cls not in cells.derived:
            cells.derived[cls] = cls(cells)
        return cells.derived[cls]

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
        return by_arm(theta, len(TARGETS[target]))

    def fit(self, stages: Iterable[Stage], earlier: Coefficients) -> tuple[Coefficients, bool]:
        """The full sample's coefficients for `stages`, added to those of earlier stages."""
        coefficients, converged = dict(earlier), True
        for key, model in self.each(stages):
            if key not in coefficients:
                sample = model.sample(self.cells.weight[:, None], coefficients)
                coefficients[key], done = model.regression.fit(sample)
                converged &= done
        return coefficients, converged

    def refit(self, weights: np.ndarray, full: Coefficients) -> Coefficients:
        """Every model's coefficients in each replicate, given the training cells' weights."""
        coefficients: Coefficients = {}
        for key, model in self.each(self.stages):
            sample = model.sample(weights, coefficients)
            coefficients[key] = model.regression.refit(sample, full[key], model.weights)
        return coefficients

    def each(self, stages: Iterable[Stage]) -> Iterable[tuple[str, "Model"]]:
        for stage in sorted({self.source(stage) for stage in stages}):
            for target in self.targets:
                if (key := f"{target}/{stage}") not in self._models:
                    self._models[key] = Model(self, target, stage)
                yield key, self._models[key]


class Model:
    """One regression's training rows: cells that its design cannot tell apart are summed."""

    def __init__(self, models: Models, target: str, stage: int) -> None:
        self.models, self.target = models, target
        cells, design = models.cells, models.design(stage)
        self.scope = training_scope(stage)
        self.training = cells.through(self.scope)
        matrices, self.adders, users = [], [], 0.0
        for groups in TARGETS[target]:
            members = np.r_[tuple(cells.segment(s, groups) for s in range(self.scope + 1))]
            columns = [Codes(v.codes[members], len(v.levels)) for v in design.variables]
            row, firsts = group([Codes(np.zeros(len(members), np.int8), 1), *columns])
            matrices.append(design.matrix(members[firsts]))
            self.adders.append(summing(row, members, (len(firsts), self.training.stop)))
            users += cells.users[members].sum()
        self.weights = [add @ cells.weight[self.training, None] for add in self.adders]
        family = models.family_of(target)
        scales = design.penalty_scales(matrices, [weight[:, 0] for weight in self.weights])
        # λ counts users, so it follows the mean sampling weight of the training rows.
        strength = PENALTY_WEIGHT * sum(weight.sum() for weight in self.weights) / users
        self.regression = Regression(family, matrices, scales * family.beta / 2, strength)
        observed = cells.outcome
        if target == "exposure":
            observed = cells.group[: len(observed)] == EXPOSED
        self.observed = family.working(observed)[:, None]

    def sample(self, weights: np.ndarray, coefficients: Coefficients) -> Sample:
        """Equation 8: respondents bring their outcome, the other solicited their prediction."""
        models, dtype = self.models, weights.dtype.type
        weights, answered = weights[self.training], slice(len(self.observed))
        weighted = np.zeros(weights.shape, dtype)
        np.multiply(weights[answered], self.observed.astype(dtype), out=weighted[answered])
        if self.scope == Stage.SOLICITED and Stage.SOLICITED in models.stages:
            arms = models.by_arm(coefficients, self.target, Stage.SOLICITED).astype(dtype)
            for groups, own in zip(TARGETS[self.target], arms, strict=True):
                silent = models.cells.segment(Stage.SOLICITED, groups)
                if silent.start == silent.stop:
                    continue
                x, columns = models.design(Stage.SOLICITED).block(silent, dtype)
                for rows in blocks(len(x), weights.shape[1]):
                    block = np.matmul(x[rows], own[columns], out=weighted[silent][rows])
                    self.regression.family.mean(block, out=block)
                    block *= weights[silent][rows]
        return Sample(*([add @ values for add in self.adders] for values in (weights, weighted)))
