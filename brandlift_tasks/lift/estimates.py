"""From sums of predictions to lift: equations 2 to 18 of the paper."""

from itertools import accumulate

import numpy as np

from brandlift_tasks.lift.cells import CONTROL, EXPOSED, TREATED
from brandlift_tasks.lift.models import Models
from brandlift_tasks.lift.spec import Stage
from brandlift_tasks.lift.sums import EXPOSURE, OBSERVED, WEIGHT, Y0, Y1, Y_EXPOSED, slice_columns

POPULATIONS = ("raw", "respondents", "solicited", "all")
TREATMENT, LIFT, ITT_LIFT, EXPOSED_SHARE = FIGURES = range(4)


def estimate(models: Models, totals: np.ndarray) -> np.ndarray:
    """Figures by populations by slices by replicates. The baseline is not yet truncated."""
    cells, respondents = models.cells, totals[Stage.RESPONDENT]
    control, treated, exposed = (
        _means(groups)
        for groups in (respondents[CONTROL], respondents[TREATED].sum(axis=0), respondents[EXPOSED])
    )
    share = respondents[EXPOSED, WEIGHT] / respondents[TREATED, WEIGHT].sum(axis=0)
    # Rates are without the ad, with it assigned, of exposure, and when really exposed.
    raw = np.stack([control[OBSERVED], treated[OBSERVED], share, exposed[OBSERVED]])
    residuals = raw - np.stack([control[Y0], treated[Y1], treated[EXPOSURE], exposed[Y_EXPOSED]])

    rates = corrected_rates(totals, cells.spec.average)
    for slicing, columns in slice_columns(cells):
        if slicing.method == "residual":  # Equation 14.
            rates[:, :, columns] += residuals[:, None, columns]
        elif slicing.method == "descriptive":
            rates[:, :, columns] = 1
            rates[0, :, columns] = treated[Y0, columns]
            rates[1::2, :, columns] = treated[OBSERVED, columns]
    return adjust_for_exposure(np.concatenate([raw[:, None], rates], axis=1), models)


def corrected_rates(totals: np.ndarray, average: str) -> np.ndarray:
    """Mean predictions over respondents, the solicited and all users (equations 2, 7, 9, 12)."""
    populations = np.stack(list(accumulate(totals)))
    arms = TREATED if average == "treatment" else slice(None)
    everyone = _means(populations[:, arms].sum(axis=1).swapaxes(0, 1))
    exposed = _means(populations[:, EXPOSED].swapaxes(0, 1))
    return np.stack([everyone[Y0], everyone[Y1], everyone[EXPOSURE], exposed[Y_EXPOSED]])


def adjust_for_exposure(rates: np.ndarray, models: Models) -> np.ndarray:
    """Equation 17: the lift of the really exposed is the intent-to-treat lift over their share."""
    without, assigned, share, when_exposed = rates
    if not models.failure_to_treat:
        share, when_exposed = np.ones_like(share), assigned
    return np.stack([when_exposed, (assigned - without) / share, assigned - without, share])


def truncate(treatment: np.ndarray, lift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equation 18: keep a binary outcome's rates in [0, 1], and adjust the lift to match."""
    within = treatment.clip(0, 1)
    return within, within - (treatment - lift).clip(0, 1)


def _means(sums: np.ndarray) -> np.ndarray:
    return sums / sums[WEIGHT]
