"""The steps after grouping: the respondent model, the extrapolation and the bootstrap."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from brandlift_tasks.lift.cells import EXPOSED, TREATED, Cells
from brandlift_tasks.lift.design import training_scope
from brandlift_tasks.lift.estimates import EXPOSED_SHARE, FIGURES, LIFT, POPULATIONS, estimate
from brandlift_tasks.lift.evidence import shortfall
from brandlift_tasks.lift.models import Coefficients, Models
from brandlift_tasks.lift.resampling import batches
from brandlift_tasks.lift.spec import Stage
from brandlift_tasks.lift.stored import Stored
from brandlift_tasks.lift.sums import Sums, slice_count
from brandlift_tasks.lift.tables import Tables, count_incoherent
from brandlift_tasks.lift.threads import one_thread

# A prediction this many times the largest outcome is an extrapolation gone wild.
_WILD_PREDICTION = 100
_OUTSIDE_WARNING, _FAILED_WARNING, _SHARE_GAP_WARNING = 0.1, 0.05, 0.02

# Empty slices divide by zero and wild steps overflow. Both end as NaN, which is then counted.
_quiet = np.errstate(divide="ignore", invalid="ignore", over="ignore")


@dataclass
class RespondentFit(Stored):
    coefficients: Coefficients
    diagnostics: dict[str, float]


@dataclass
class Extrapolation(Stored):
    coefficients: Coefficients
    estimates: np.ndarray
    diagnostics: dict[str, float]


@dataclass(frozen=True)
class LiftResult:
    """`table` has a row for each population and slice level; the headline is `all`, `overall`."""

    table: pd.DataFrame
    contrasts: pd.DataFrame
    balance: pd.DataFrame
    warnings: list[str]
    notes: list[str]
    diagnostics: dict[str, float]


@one_thread
@_quiet
def fit_respondents(cells: Cells) -> RespondentFit:
    """Fit equation 1 to the respondents, with all their covariates."""
    if shortfall(cells):
        return RespondentFit({}, {"converged": 1.0})
    coefficients, converged = Models.of(cells).fit([Stage.RESPONDENT], {})
    return RespondentFit(coefficients, {"converged": float(converged)})


@one_thread
@_quiet
def extrapolate(cells: Cells, fit: RespondentFit) -> Extrapolation:
    """Fit the two models of section 2.3, and average predictions over each population and slice."""
    if shortfall(cells):
        nothing = np.full((len(FIGURES), len(POPULATIONS), slice_count(cells), 1), np.nan)
        passed = {"converged": 1.0, "predictions_out_of_range": 0.0, "outside_share": 0.0}
        return Extrapolation({}, nothing, passed)
    models = Models.of(cells)
    coefficients, converged = models.fit(models.stages, fit.coefficients)
    limit = _WILD_PREDICTION * max(np.abs(models.family.working(cells.outcome)).max(), 1)
    sums = Sums(models, coefficients, lambda rows: cells.weight[rows, None], limit)
    diagnostics = {
        "converged": converged * fit.diagnostics["converged"],
        "predictions_out_of_range": float(sums.out_of_range),
        "outside_share": _outside_share(cells),
    }
    return Extrapolation(coefficients, estimate(models, sums.totals), diagnostics)


@one_thread
@_quiet
def bootstrap(cells: Cells, points: Extrapolation) -> LiftResult:
    """Refit every model and average again in each replicate (section 5), and build the tables."""
    replicates, failed = points.estimates, 0.0
    if not shortfall(cells):
        replicates = _replicate(Models.of(cells), points.coefficients)
        usable = np.isfinite(replicates[LIFT, :, 0]).all(axis=0)
        failed = float(1 - usable.mean())
    tables = Tables(cells, points.estimates, replicates)
    table = tables.lift_table()
    diagnostics = cells.diagnostics | points.diagnostics
    diagnostics["failed_replicate_share"] = failed
    diagnostics["incoherent_rows"] = float(count_incoherent(table))
    warnings = cells.warnings + _warnings(cells, diagnostics)
    warnings += _exposure_warning(cells, points.estimates, replicates)
    return LiftResult(table, tables.contrasts(), cells.balance, warnings, cells.notes, diagnostics)


def _replicate(models: Models, full: Coefficients) -> np.ndarray:
    training = models.cells.through(training_scope(models.stages[-1]))
    estimates = []
    for batch in batches(models.cells, training.stop):
        coefficients = models.refit(batch.weights(training), full)
        estimates.append(estimate(models, Sums(models, coefficients, batch.weights).totals))
    return np.concatenate(estimates, axis=-1)[..., : models.cells.spec.replicates]


def _outside_share(cells: Cells) -> float:
    """The share of users with a level that no respondent has, or a number beyond their range."""
    outside = np.zeros(len(cells.weight), bool)
    for variable in cells.variables:
        if variable.uncovered.any():
            outside[: len(variable.codes)] |= variable.uncovered.take(variable.codes)
    return float(cells.weight @ outside / cells.weight.sum())


def _warnings(cells: Cells, diagnostics: dict[str, float]) -> list[str]:
    outside, failed = diagnostics["outside_share"], diagnostics["failed_replicate_share"]
    raised = {
        f"Not enough data for an estimate: {shortfall(cells)}.": shortfall(cells),
        "A model did not converge, so do not rely on these figures. Try fewer covariates.": (
            not diagnostics["converged"]
        ),
        "Some predictions are far beyond any outcome seen. Transform or drop the covariates "
        "that have extreme values.": diagnostics["predictions_out_of_range"],
        f"{outside:.0%} of users have covariate values that no respondent covers, so their lift "
        "rests on the model alone.": outside > _OUTSIDE_WARNING,
        f"{failed:.0%} of the bootstrap replicates failed, so the intervals may be too narrow.": (
            failed > _FAILED_WARNING
        ),
    }
    return [message for message, applies in raised.items() if applies]


def _exposure_warning(cells: Cells, points: np.ndarray, replicates: np.ndarray) -> list[str]:
    exposed, treated = (
        sum(cells.weight[cells.segment(stage, groups)].sum() for stage in Stage)
        for groups in (EXPOSED, TREATED)
    )
    headline = EXPOSED_SHARE, POPULATIONS.index("all"), 0
    learnt, noise = points[headline][0], replicates[headline].std()
    if not abs(learnt - exposed / treated) > max(_SHARE_GAP_WARNING, 3 * noise):
        return []
    return [
        f"{exposed / treated:.0%} of the treatment arm was exposed, but respondents like them "
        f"suggest {learnt:.0%}: exposure goes with answering. The lift uses the respondents' "
        "share, since it is learnt from them."
    ]
