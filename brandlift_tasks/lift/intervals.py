"""Intervals and tests from bootstrap replicates (section 5)."""

import numpy as np
from scipy.special import stdtr, stdtrit


def degrees_of_freedom(units: np.ndarray, replicates: int) -> np.ndarray:
    """1/df = 1/(n - 1) + 1/(r - 1), for n users or clusters and r replicates."""
    return 1 / (1 / np.maximum(units - 1, 1) + 1 / max(replicates - 1, 1))


def t_quantile(df: np.ndarray, confidence: float) -> np.ndarray:
    """Equation 19's multiple of the standard error."""
    return stdtrit(df, (1 + confidence) / 2)


def upper_tail(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    return stdtr(df, -t)


def fieller(
    lift: np.ndarray, baseline: np.ndarray, covariance: np.ndarray, quantile: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Limits for lift / baseline (section 5.1), infinite where the baseline may be zero.

    `covariance` holds the variance of lift, its covariance with baseline, and baseline's variance.
    """
    c, b, a = np.stack([lift**2, lift * baseline, baseline**2]) - quantile**2 * covariance
    root = np.sqrt(np.maximum(b**2 - a * c, 0))
    unbounded = (a <= 0) | (np.abs(baseline) < 1e-9 * np.abs(lift))
    return np.where(unbounded, -np.inf, (b - root) / a), np.where(unbounded, np.inf, (b + root) / a)


def holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
