"""The regression families (sections 2.2 and 2.2.2), each on the scale that is cheapest to fit.

A model predicts a working outcome (y - centre) / scale as `mean(θ)`, with θ linear in the design.
Its log likelihood is y·θ - cumulant(θ).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Family(NamedTuple):
    mean: np.ufunc
    link: Callable[[float], float]
    cumulant: Callable[[np.ndarray], np.ndarray]
    variance: Callable[[np.ndarray], np.ndarray]
    centre: float = 0.0
    scale: float = 1.0
    # The paper's coefficients β are this multiple of θ.
    beta: float = 1.0

    def working(self, outcome: np.ndarray) -> np.ndarray:
        return (outcome - self.centre) / self.scale


def log_2cosh(x: np.ndarray) -> np.ndarray:
    return np.abs(x) + np.log1p(np.exp(-2 * np.abs(x)))


# expit(2θ) = 1/2 + tanh(θ)/2, and tanh is one vectorized pass that cannot overflow.
LOGISTIC = Family(
    mean=np.tanh,
    link=lambda mean: np.arctanh(np.clip(mean, -0.9999, 0.9999)),
    cumulant=log_2cosh,
    variance=lambda mean: 1 - mean**2,
    centre=0.5,
    scale=0.5,
    beta=2.0,
)
POISSON = Family(np.exp, lambda mean: np.log(max(mean, 1e-4)), np.exp, np.positive)


def family_for(name: str, outcome: np.ndarray, weight: np.ndarray) -> Family:
    """Linear regression works on an outcome of unit variance, so that its units do not matter."""
    if name != "linear":
        return LOGISTIC if name == "logistic" else POISSON
    centre = float(np.average(outcome, weights=weight))
    scale = float(np.sqrt(np.average((outcome - centre) ** 2, weights=weight)))
    return Family(np.positive, float, lambda theta: theta**2 / 2, np.ones_like, centre, scale)
