"""Maximizing the penalized likelihood of equation 10, for one sample or many replicates at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from brandlift_tasks.lift.families import Family, log_2cosh

PENALTY_WEIGHT = 4.0
# Entries in a block of rows by replicates: a few such blocks fit in a core's own cache.
BLOCK = 50_000
# Fits stop on the Newton decrement: the squared distance to the optimum, in standard errors.
_FIT_TOLERANCE = 1e-9
_REPLICATE_TOLERANCE = 1e-3
_NEWTON_STEPS, _SHARED_STEPS, _MEMORY = 100, 30, 5


class Sample(NamedTuple):
    """For each arm, rows by replicates: Σw, and Σw·y on the working scale."""

    weights: list[np.ndarray]
    totals: list[np.ndarray]

    def replicates(self, chosen: np.ndarray | list[int], dtype: type) -> "Sample":
        return Sample(
            *([arm.take(chosen, axis=1).astype(dtype, copy=False) for arm in part] for part in self)
        )


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that hold about `BLOCK` entries each."""
    height = max(BLOCK // width, 256)
    return (slice(first, min(first + height, rows)) for first in range(0, rows, height))


def by_arm(theta: np.ndarray, arms: int) -> np.ndarray:
    """Each arm's coefficients on X, as arms by columns by replicates."""
    coefficients = theta.reshape(arms, -1, theta.shape[-1]).copy()
    coefficients[1:] += coefficients[0]
    return coefficients


@dataclass
class Regression:
    """A design for each arm, control first. Coefficients are those of X, then those of Z·X."""

    family: Family
    matrices: list[np.ndarray]
    # v and λ of equation 10, for θ and for the sampling weights in use.
    scales: np.ndarray
    strength: float

    def fit(self, sample: Sample, start: np.ndarray | None = None) -> tuple[np.ndarray, bool]:
        """One sample's coefficients by Newton's method with step halving, and if it converged."""
        theta = first = self._null_fit(sample) if start is None else start
        value = self._objective(theta, sample)
        information = self._information(theta, sample)
        for _ in range(_NEWTON_STEPS):
            gradient = self._gradient(theta, sample, self.matrices)
            # The last step's Hessian is close enough to tell that no more steps are needed.
            step = np.linalg.solve(information, gradient)
            if np.vdot(gradient, step) < _FIT_TOLERANCE * max(1, abs(value) * 1e-6):
                return theta + step, True
            if theta is not first:
                information = self._information(theta, sample)
                step = np.linalg.solve(information, gradient)
            for _ in range(60):
                if (reached := self._objective(theta + step, sample)) >= value - 1e-13 * abs(value):
                    break
                step /= 2
            else:
                break
            theta, value = theta + step, reached
        return theta, False

    def refit(self, sample: Sample, start: np.ndarray, full: list[np.ndarray]) -> np.ndarray:
        """All replicates' coefficients, which are NaN where a fit fails.

        They start at the full fit, `start`, whose weights are `full`, and take L-BFGS steps that
        begin from its Hessian, so a step is two matrix products. Stragglers get `fit`.
        """
        inverse = np.linalg.inv(self._information(start, Sample(full, full)))
        theta = np.repeat(start, sample.weights[0].shape[1], axis=1)
        result, active = np.full_like(theta, np.nan), np.arange(theta.shape[1])
        pending = np.ones(len(active), bool)
        history: list[tuple[np.ndarray, np.ndarray]] = []
        gradient = self._gradient(theta, sample, self._single)
        for _ in range(_SHARED_STEPS):
            step = _quasi_newton_step(gradient, inverse, history[-_MEMORY:])
            done = pending & (_dots(gradient, step) < _REPLICATE_TOLERANCE)
            result[:, active[done]] = (theta + step)[:, done]
            pending &= ~done
            if not pending.any():
                return result
            if pending.sum() <= len(pending) // 3:
                theta, step, gradient = theta[:, pending], step[:, pending], gradient[:, pending]
                history = [(s[:, pending], y[:, pending]) for s, y in history[-_MEMORY:]]
                sample = sample.replicates(np.flatnonzero(pending), np.float32)
                active, pending = active[pending], pending[pending]
            # With no line search, a cap on the step keeps flat directions from overshooting.
            step /= np.maximum(np.abs(step).max(axis=0), 1)
            theta = theta + step
            previous, gradient = gradient, self._gradient(theta, sample, self._single)
            history.append((step, previous - gradient))
        for index in np.flatnonzero(pending).tolist():
            coefficients, converged = self.fit(sample.replicates([index], np.float64), start)
            result[:, active[index]] = coefficients[:, 0] if converged else np.nan
        return result

    @cached_property
    def _single(self) -> list[np.ndarray]:
        return [matrix.astype(np.float32) for matrix in self.matrices]

    def _null_fit(self, sample: Sample) -> np.ndarray:
        theta = np.zeros((len(self.scales), 1))
        pairs = zip(sample.totals, sample.weights, strict=True)
        intercepts = [self.family.link(total.sum() / weight.sum()) for total, weight in pairs]
        theta[:: self.matrices[0].shape[1], 0] = np.diff(intercepts, prepend=0)
        return theta

    def _objective(self, theta: np.ndarray, sample: Sample) -> float:
        value = -self.strength * log_2cosh(self.scales * theta[:, 0]).sum()
        for x, own, weight, total in zip(
            self.matrices, by_arm(theta, len(self.matrices)), *sample, strict=True
        ):
            linear = x @ own
            value += np.vdot(total, linear) - np.vdot(weight, self.family.cumulant(linear))
        return value

    def _gradient(self, theta: np.ndarray, sample: Sample, xs: list[np.ndarray]) -> np.ndarray:
        coefficients = by_arm(theta, len(self.matrices))
        scores = np.zeros_like(coefficients)
        arms = zip(xs, coefficients.astype(xs[0].dtype), *sample, scores, strict=True)
        for x, own, weight, total, score in arms:
            for rows in blocks(len(x), theta.shape[1]):
                block = x[rows] @ own
                self.family.mean(block, out=block)
                block *= weight[rows]
                np.subtract(total[rows], block, out=block)
                score += x[rows].T @ block
        # X's coefficients act on both arms, and those of Z·X on the treatment arm alone.
        scores[:-1] += scores[-1]
        scales = self.scales[:, None]
        return scores.reshape(theta.shape) - self.strength * scales * np.tanh(scales * theta)

    def _information(self, theta: np.ndarray, sample: Sample) -> np.ndarray:
        curvature = self.strength * self.scales**2 * (1 - np.tanh(self.scales * theta[:, 0]) ** 2)
        information = np.diag(curvature)
        arms = zip(self.matrices, by_arm(theta, len(self.matrices)), sample.weights, strict=True)
        for arm, (x, own, weight) in enumerate(arms, start=1):
            root = np.sqrt(weight * self.family.variance(self.family.mean(x @ own)))
            part = np.zeros((x.shape[1], x.shape[1]))
            for rows in blocks(*x.shape):
                block = x[rows] * root[rows]
                part += block.T @ block
            information[: arm * len(part), : arm * len(part)] += np.tile(part, (arm, arm))
        # An arm whose outcome never varies has an intercept that goes to infinity.
        information[np.diag_indices_from(information)] += 1e-14 * information.max() + 1e-12
        return information


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


def _quasi_newton_step(
    gradient: np.ndarray, inverse: np.ndarray, history: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """L-BFGS's two loops, for every replicate at once."""
    step, corrections = gradient.copy(), []
    for moved, change in reversed(history):
        curvature = _dots(moved, change)
        rho = np.where(curvature > 1e-12, 1 / curvature, 0)
        alpha = rho * _dots(moved, step)
        step -= alpha * change
        corrections.append((moved, change, rho, alpha))
    step = inverse @ step
    for moved, change, rho, alpha in reversed(corrections):
        step += moved * (alpha - rho * _dots(change, step))
    return step
