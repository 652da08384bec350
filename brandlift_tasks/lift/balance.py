"""Do the arms look alike? Each covariate is compared level by level, and a number by its mean."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from brandlift_tasks.lift.cells import CONTROL, TRANSFORMS, TREATED, Cells, Variable
from brandlift_tasks.lift.grouping import Codes, group, look_up
from brandlift_tasks.lift.spec import Stage, fold

POPULATIONS = ("respondents", "solicited", "all")
# A covariate counts as imbalanced below this p-value, corrected for the comparisons made.
IMBALANCE_P = 0.001
# The standardized difference of arms that do not overlap at all, in place of infinity.
_APART = 10


class Comparison(NamedTuple):
    """One covariate in one population, with an entry for each level and one for a number's mean."""

    levels: list[str]
    treatment: np.ndarray
    control: np.ndarray
    std_difference: np.ndarray
    p_value: np.ndarray

    @property
    def smallest_p(self) -> float:
        return min(1.0, self.p_value.min(initial=1) * max(len(self.levels), 1))

    @property
    def size(self) -> float:
        """The largest standardized difference among the clearest."""
        clearest = self.p_value <= max(self.p_value.min(initial=1), 1e-12)
        return float(np.abs(self.std_difference[clearest]).max(initial=0))


def check_balance(cells: Cells) -> None:
    """Fill in the balance table and diagnostics, and drop what the ad may have affected."""
    guarded = {fold(name) for name in cells.spec.only_if_balanced}
    randomized = cells.spec.design == "randomized"
    scopes = {Stage.RESPONDENT} | {variable.scope for variable in cells.variables}
    arms = {scope: _Arms(cells, scope) for scope in scopes}
    found: dict[int, dict[str, Comparison]] = {scope: {} for scope in Stage}
    for variable in cells.variables:
        comparisons = {
            scope: arms[scope].compare(variable) for scope in (variable.scope, Stage.RESPONDENT)
        }
        for scope, comparison in comparisons.items():
            imbalanced = comparison.p_value * len(comparison.levels) < IMBALANCE_P
            columns = (values.tolist() for values in (*comparison[1:], imbalanced))
            for row in zip(comparison.levels, *columns, strict=True):
                cells.balance_rows.append([POPULATIONS[scope], variable.name, *row])
        if fold(variable.name) in guarded and comparisons[variable.scope].smallest_p < IMBALANCE_P:
            _drop(cells, variable)
        elif variable.modelled:
            for scope, comparison in comparisons.items():
                found[scope][variable.name] = comparison
        elif randomized and comparisons[Stage.RESPONDENT].smallest_p < IMBALANCE_P:
            cells.warnings.append(
                f"The arms are imbalanced in {variable.name!r} among respondents. If the ad can "
                "affect it, its slices compare unlike users; if not, make it a covariate."
            )
    cells.variables = [variable for variable in cells.variables if variable.modelled]

    cells.diagnostics["n_treatment"] = float(cells.count(Stage.RESPONDENT, TREATED))
    cells.diagnostics["n_control"] = float(cells.count(Stage.RESPONDENT, CONTROL))
    warned: set[str] = set()
    for scope, prefix in ((Stage.AUDIENCE, "balance"), (Stage.RESPONDENT, "respondent_balance")):
        tests = found[scope]
        worst = min(((max(c.smallest_p, 1e-300), -c.size) for c in tests.values()), default=(1, 0))
        cells.diagnostics[f"{prefix}_p"] = float(min(1, worst[0] * max(len(tests), 1)))
        cells.diagnostics[f"{prefix}_size"] = float(abs(worst[1]))
        for name, test in tests.items():
            suspect = test.smallest_p * len(tests) < IMBALANCE_P and name not in warned
            if suspect and randomized:
                warned.add(name)
                cells.warnings.append(
                    f"The arms are imbalanced in {name!r} among {_WHO[scope]} (standardized "
                    f"difference {test.size:.2f}), beyond what chance explains. The models adjust "
                    "for it, but the arms may differ in other ways too: check the randomization."
                )


_WHO = {Stage.AUDIENCE: "all users", Stage.RESPONDENT: "respondents"}


def _drop(cells: Cells, variable: Variable) -> None:
    variable.transforms, variable.indicators = [], False
    for slicing in cells.slicings:
        if fold(slicing.name) == fold(variable.name) and slicing.method != "descriptive":
            slicing.unbalanced = True
    cells.warnings.append(
        f"The arms differ in {variable.name!r}, which the ad can affect, so it is left out of "
        "the models and the arms are not compared within its slices."
    )


class _Arms:
    """Score tests of Σ w (z - z̄)(x - x̄) = 0 in one population.

    The variance is the larger of the randomization variance, which holds for rare levels, and
    the sandwich variance, which holds for clusters and for weights that differ by arm.
    """

    def __init__(self, cells: Cells, scope: Stage) -> None:
        self.rows = rows = cells.through(scope)
        self.weight, self.squares = cells.weight[rows], cells.weight_squares[rows]
        self.unweighted = cells.spec.weight is None
        self.arms = [
            [cells.segment(stage, groups) for stage in range(scope + 1)]
            for groups in (CONTROL, TREATED)
        ]
        self.totals = self._by_arm(lambda part: self.weight[part].sum())
        self.total_squares = self._by_arm(lambda part: self.squares[part].sum())
        self.share = self.totals[1] / max(self.totals.sum(), 1e-300)
        self.cluster = None if cells.cluster is None else cells.cluster[rows]
        if self.cluster is not None:
            self.scores = self.weight * ((cells.group[rows] != CONTROL) - self.share)

    def _by_arm(self, total: Callable[[slice], Any]) -> np.ndarray:
        return np.array([sum(total(part) for part in arm) for arm in self.arms])

    def compare(self, variable: Variable) -> Comparison:
        if not self.totals.all():
            return Comparison([], *np.empty((4, 0)))
        codes = variable.codes[self.rows]
        parts = [self._levels(look_up(variable.levels, codes), len(variable.labels))]
        labels = list(variable.labels)
        if variable.numbers is not None:
            how = max(variable.transforms, default="")
            parts.insert(0, self._mean(look_up(TRANSFORMS[how](variable.numbers), codes)))
            labels.insert(0, f"mean of {how}" if how else "mean")
        means, variances, squares, clustered = (
            np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)
        )
        share, gap = self.share, means[1] - means[0]
        sandwich = np.maximum(share**2 * squares[0] + (1 - share) ** 2 * squares[1], clustered)
        variance = np.maximum(share * (1 - share) * squares.sum(axis=0), sandwich)
        score = gap * share * (1 - share) * self.totals.sum()
        spread = np.sqrt(np.maximum(variances.mean(axis=0), 0))
        # Rounding gives a constant a difference and a spread, both next to nothing.
        varies = np.abs(gap) > 1e-9 * np.abs(means).max(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            p_value = np.where(varies, 2 * ndtr(-np.abs(score) / np.sqrt(variance)), 1)
            difference = np.where(varies, gap / spread, 0).clip(-_APART, _APART)
        shown = np.flatnonzero(np.abs(means).sum(axis=0) + spread > 0)
        figures = (means[1], means[0], difference, p_value)
        return Comparison([labels[i] for i in shown], *(values[shown] for values in figures))

    def _levels(self, level: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
        """By arm: means, variances and Σ w²(x - x̄)². Then the variance over clusters."""
        weight = squares = self._by_arm(lambda p: np.bincount(level[p], self.weight[p], size))
        if not self.unweighted:
            squares = self._by_arm(lambda p: np.bincount(level[p], self.squares[p], size))
        means, overall = weight / self.totals[:, None], weight.sum(axis=0) / self.totals.sum()
        squares = squares * (1 - 2 * overall) + self.total_squares[:, None] * overall**2
        clustered = np.zeros(size)
        if self.cluster is not None:
            whole = np.bincount(self.cluster, self.scores)
            pair, rows = group([Codes(self.cluster, len(whole)), Codes(level, size)])
            part = np.bincount(pair, self.scores)
            cross = part - 2 * overall[level[rows]] * whole[self.cluster[rows]]
            clustered = np.bincount(level[rows], part * cross, size) + overall**2 * (whole @ whole)
        return means, means * (1 - means), squares, clustered

    def _mean(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        missing = np.isnan(values)
        values[missing] = 0
        known_weight = self.totals.sum() - self.weight[missing].sum()
        overall = values @ self.weight / known_weight if not missing.all() else 0
        centred = values - overall
        centred[missing] = 0
        squared = centred**2
        shift = self._by_arm(lambda p: self.weight[p] @ centred[p]) / self.totals
        variances = self._by_arm(lambda p: self.weight[p] @ squared[p]) / self.totals - shift**2
        clustered = np.zeros(1)
        if self.cluster is not None:
            clustered[0] = np.square(np.bincount(self.cluster, self.scores * centred)).sum()
        by_arm = (overall + shift, variances, self._by_arm(lambda p: self.squares[p] @ squared[p]))
        return *(figures[:, None] for figures in by_arm), clustered
