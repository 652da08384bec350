"""The rule for calling a lift when a study is looked at every day."""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from brandlift_tasks.lift.spec import Look

EARLY_SHARE = 0.25
# Siegmund's correction, -ζ(1/2)/√(2π), for a boundary that is checked at steps and not always.
_OVERSHOOT = 0.5826


def early_threshold(look: Look, level: float) -> float:
    """The p-value that an early look must reach.

    This is an O'Brien–Fleming boundary, z ≥ c·√(days / day), which spends at most a quarter of the
    one-sided `level` over all the looks before the last.
    """
    constant = -ndtri(EARLY_SHARE * level / 2) - _OVERSHOOT / math.sqrt(look.days)
    return float(ndtr(-constant * math.sqrt(look.days / look.day)))


def status(p_value: np.ndarray, look: Look | None, confidence: float) -> np.ndarray:
    """The verdict for each one-sided p-value; a missing one is `not_enough_data`."""
    threshold, otherwise = (1 - confidence) / 2, "no_lift_detected"
    if look is not None and look.day < look.days:
        threshold, otherwise = early_threshold(look, threshold), "in_progress"
    verdict = np.where(p_value < threshold, "lift_detected", otherwise)
    return np.where(np.isnan(p_value), "not_enough_data", verdict)
