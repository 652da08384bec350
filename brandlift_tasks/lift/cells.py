"""Users who are alike in all that the models see, held as counted cells in a canonical order."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from brandlift_tasks.lift.spec import LiftSpec, Stage
from brandlift_tasks.lift.stored import Stored

# The groups of section 4: controls, pseudo-treatment and real treatment.
CONTROL, UNEXPOSED, EXPOSED = GROUPS = range(3)
TREATED = slice(UNEXPOSED, None)
TRANSFORMS: dict[str, Any] = {"": np.asarray, "log": np.log, "log1p": np.log1p}


@dataclass
class Variable(Stored):
    """A covariate or slice variable. `codes` has an entry for each row or cell in its scope."""

    name: str
    scope: Stage
    codes: np.ndarray
    labels: list[str]
    # These three have an entry for each code. The level of a number is its bucket.
    levels: np.ndarray
    numbers: np.ndarray | None
    uncovered: np.ndarray
    # How it enters the models: as these functions of a number, and as an indicator a level.
    transforms: list[str] = field(default_factory=list)
    indicators: bool = False

    @property
    def modelled(self) -> bool:
        return self.indicators or bool(self.transforms)


@dataclass
class Slicing(Stored):
    """The slices of one variable, as entries (cell, level, users, share of the cell's weight)."""

    name: str
    method: str
    scope: Stage
    labels: list[str]
    cell: np.ndarray
    level: np.ndarray
    users: np.ndarray
    share: np.ndarray
    unbalanced: bool = False


@dataclass
class Cells(Stored):
    """The audience of one question. Cells are sorted by stage and then by group."""

    spec: LiftSpec
    bounds: np.ndarray
    users: np.ndarray
    # Sums over a cell's users of their sampling weights, whose mean is 1, and of the squares.
    weight: np.ndarray
    weight_squares: np.ndarray
    outcome: np.ndarray
    cluster: np.ndarray | None
    stratum: np.ndarray | None
    variables: list[Variable]
    slicings: list[Slicing]
    notes: list[str]
    warnings: list[str]
    balance_rows: list[list[Any]] = field(default_factory=list)
    diagnostics: dict[str, float] = field(default_factory=dict)
    # Design matrices and counts, kept between stages that run in one process.
    derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def segment(self, stage: int, groups: int | slice = slice(None)) -> slice:
        """The cells of one stage, in one group or a run of them."""
        chosen = GROUPS[groups] if isinstance(groups, slice) else [groups]
        first = stage * len(GROUPS)
        return slice(int(self.bounds[first + chosen[0]]), int(self.bounds[first + chosen[-1] + 1]))

    def through(self, scope: int) -> slice:
        """The cells of a stage and those before it."""
        return slice(0, self.segment(scope).stop)

    def count(self, stage: int, groups: int | slice = slice(None)) -> int:
        return int(self.users[self.segment(stage, groups)].sum())

    @property
    def group(self) -> np.ndarray:
        return np.repeat(np.tile(np.arange(3, dtype=np.int8), 3), np.diff(self.bounds))

    @property
    def binary(self) -> bool:
        return self.spec.family != "poisson" and bool(np.isin(self.outcome, (0, 1)).all())

    @property
    def balance(self) -> pd.DataFrame:
        """How the arms compare on each covariate, in the audience and among respondents."""
        names = ["population", "covariate", "level", "treatment", "control", "std_difference"]
        return pd.DataFrame(self.balance_rows, columns=[*names, "p_value", "imbalanced"])
