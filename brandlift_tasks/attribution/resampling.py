"""The bootstrap. Users are drawn in random bundles, so a replicate is a sparse matrix product."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from brandlift_tasks.attribution.arrays import sum_by_key
from brandlift_tasks.attribution.paths import BUNDLE_BITS

BUNDLES = 2**BUNDLE_BITS
_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Estimate:
    """One method's result in one channel."""

    # Rows: conversions and their value. Columns: the sample itself, then each replicate.
    draws: np.ndarray
    exposed_users: int
    matched_share: float
    # For conversions and value, a standard error that resampling cannot see.
    unseen_error: tuple[float, float] = (0.0, 0.0)

    @property
    def failed_share(self) -> float:
        replicates = self.draws[0, 1:]
        return float(np.mean(~np.isfinite(replicates))) if len(replicates) else 0.0

    def interval(self, confidence: float, *, value: bool = False) -> tuple[float, ...]:
        """The estimate, its standard error, and the ends of its t interval."""
        point, replicates = self.draws[int(value), 0], self.draws[int(value), 1:]
        replicates = replicates[np.isfinite(replicates)]
        if len(replicates) < 2:
            return point, np.nan, np.nan, np.nan
        se = np.hypot(replicates.std(ddof=1), self.unseen_error[value])
        half_width = se * stdtrit(len(replicates) - 1, (1 + confidence) / 2)
        return point, se, point - half_width, point + half_width


def draw_weights(replicates: int, seed: int) -> np.ndarray:
    """How often each bundle (row) is drawn: once in column 0, at random in the rest.

    A fixed number of bundles is drawn. Poisson weights would add a variance that single users
    do not have, since every bundle's total is far from zero.
    """
    chances = np.full(BUNDLES, 1 / BUNDLES)
    counts = np.random.default_rng(seed).multinomial(BUNDLES, chances, size=replicates)
    return np.column_stack([np.ones(BUNDLES), counts.T])


def by_bundle(
    stratum: np.ndarray, bundle: np.ndarray, strata: int, amount: np.ndarray | None = None
) -> csr_array:
    """Counts or sums by stratum (row) and bundle; times the weights, each replicate's totals."""
    if len(stratum) > max(_CELLS_AT_ONCE, strata):
        first, second = (
            by_bundle(stratum[half], bundle[half], strata, None if amount is None else amount[half])
            for half in (slice(len(stratum) // 2), slice(len(stratum) // 2, None))
        )
        return first + second
    if strata * BUNDLES < len(stratum):
        totals = sum_by_key(stratum * BUNDLES + bundle, strata * BUNDLES, amount)
        return csr_array(totals.reshape(strata, BUNDLES), dtype=float)
    amount = np.ones(len(stratum), dtype=np.float32) if amount is None else amount
    return csr_array((amount, (stratum, bundle)), shape=(strata, BUNDLES))


def replicate(
    statistic: Callable[[np.ndarray], np.ndarray], weights: np.ndarray, rows: int
) -> np.ndarray:
    """Apply a statistic that needs `rows` numbers a replicate, as many at once as fit in cache."""
    step = max(1, _CELLS_AT_ONCE // max(rows, 1))
    return np.hstack(
        [statistic(weights[:, at : at + step]) for at in range(0, weights.shape[1], step)]
    )
