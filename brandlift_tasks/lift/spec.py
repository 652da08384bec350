"""What to estimate: the validated settings of one analysis. Imports nothing heavy."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, get_args

from brandlift_tasks.errors import ConfigError, suggest
from brandlift_tasks.limits import MAX_REPLICATES

FamilyName = Literal["logistic", "linear", "poisson"]
Average = Literal["both", "treatment"]
StudyDesign = Literal["randomized", "observational"]
Value = str | float | bool
SLICE_METHODS = ("subset", "residual", "mutation")


class Stage(IntEnum):
    """How far a user got in the survey: the paper's R, SNR and NS.

    As the scope of a variable or a population, a stage takes in those before it.
    """

    RESPONDENT = 0
    SOLICITED = 1
    AUDIENCE = 2


class Term(NamedTuple):
    """A covariate: its column, "log", "log1p" or "", and the users for whom it is known."""

    column: str
    transform: str
    scope: Stage


class SliceRequest(NamedTuple):
    column: str
    method: str


def fold(name: object) -> str:
    """The form in which names are compared."""
    return str(name).strip().lower()


@dataclass(frozen=True)
class Look:
    """Daily look number `day` of a study that has `days` of them."""

    day: int
    days: int

    def __post_init__(self) -> None:
        if self.day < 1 or self.days < 1:
            raise ConfigError(f"Looks count from 1, so day {self.day} of {self.days} is none.")


@dataclass(frozen=True, kw_only=True)
class LiftSpec:
    """The keywords of `estimate_lift`, which describes them."""

    arm: str
    treated: Value
    outcome: str
    control: Value | None = None
    positive: Sequence[Value] = ()
    responded: str | None = None
    solicited: str | None = None
    exposed: str | None = None
    weight: str | None = None
    cluster: str | None = None
    strata: str | None = None
    count: str | None = None
    covariates: Sequence[str] = ()
    solicited_covariates: Sequence[str] = ()
    respondent_covariates: Sequence[str] = ()
    categorical: Sequence[str] = ()
    only_if_balanced: Sequence[str] = ()
    slices: Sequence[str] = ()
    buckets: Mapping[str, Sequence[float]] | None = None
    family: FamilyName = "logistic"
    average: Average = "both"
    design: StudyDesign = "randomized"
    replicates: int = 100
    confidence: float = 0.8
    seed: int = 0
    spend: float | None = None
    target_lift: float = 0.02
    look: Look | None = None
    min_level_respondents: int = 20
    min_slice_respondents: int = 50

    def __post_init__(self) -> None:
        for name in _LISTS:
            object.__setattr__(self, name, _as_tuple(getattr(self, name)))
        edges = {fold(name): _edges(name, given) for name, given in (self.buckets or {}).items()}
        object.__setattr__(self, "buckets", edges)
        for name, choices in _CHOICES.items():
            if (choice := fold(getattr(self, name))) not in choices:
                raise ConfigError(f"Unknown {name} {choice!r}. {suggest(choice, choices)}")
            object.__setattr__(self, name, choice)
        if self.design == "observational":
            object.__setattr__(self, "average", "treatment")
        self._check_numbers()
        self._check_variables()

    @property
    def final(self) -> bool:
        return self.look is None or self.look.day >= self.look.days

    @cached_property
    def terms(self) -> list[Term]:
        """Each covariate once. A column given for several populations counts for the widest."""
        lists = (self.respondent_covariates, self.solicited_covariates, self.covariates)
        given = [(*parse_term(text), scope) for scope in Stage for text in lists[scope]]
        widest = {fold(column): scope for column, _, scope in given}
        unique = {(fold(c), how): Term(c, how, widest[fold(c)]) for c, how, _ in given}
        return [unique[key] for key in sorted(unique)]

    @cached_property
    def slice_requests(self) -> list[SliceRequest]:
        """Each slice once: by subset where the variable is in the model, else by residual."""
        modelled = {fold(term.column) for term in self.terms}
        requests = {}
        for text in self.slices:
            name, colon, method = text.rpartition(":")
            column, method = parse_term(name if colon else text)[0], fold(method if colon else "")
            method = method or ("subset" if fold(column) in modelled else "residual")
            if method not in SLICE_METHODS:
                raise ConfigError(
                    f"Unknown method in slice {text!r}. {suggest(method, SLICE_METHODS)}"
                )
            if method != "residual" and fold(column) not in modelled:
                raise ConfigError(
                    f"A {method} slice needs {column!r} in the model. Add it as a covariate, "
                    f"or ask for {column}:residual."
                )
            requests[fold(column), method] = SliceRequest(column, method)
        return list(requests.values())

    @cached_property
    def variables(self) -> list[str]:
        """The columns that are covariates or slices, each once, in a fixed order."""
        names = [item.column for item in self.terms] + [s.column for s in self.slice_requests]
        return [name for _, name in sorted({fold(name): name for name in names}.items())]

    @property
    def columns(self) -> list[str]:
        """Every column that the analysis reads."""
        roles = [self.arm, self.outcome, self.responded, self.solicited, self.exposed]
        roles += [self.weight, self.cluster, self.strata, self.count]
        return list({fold(n): n for n in [*roles, *self.variables] if n is not None}.values())

    def _check_numbers(self) -> None:
        for name, (low, high) in _WHOLE_RANGES.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or not low <= int(value) <= high:
                raise ConfigError(
                    f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}."
                )
            object.__setattr__(self, name, int(value))
        for name in ("confidence", "target_lift"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 < float(value) < 1:
                example = getattr(LiftSpec, name)
                raise ConfigError(
                    f"{name} must lie between 0 and 1, as in {example}, not {value!r}."
                )
        if self.spend is not None and not 0 <= self.spend < math.inf:
            raise ConfigError(f"spend must be zero or more, not {self.spend!r}.")

    def _check_variables(self) -> None:
        variables = [fold(name) for name in self.variables]
        for role in ("arm", "outcome", "exposed"):
            if (column := getattr(self, role)) is not None and fold(column) in variables:
                raise ConfigError(
                    f"{column!r} is the {role} column, so it cannot be a covariate or a slice too."
                )
        categorical = {fold(name) for name in self.categorical}
        numbers = {fold(term.column) for term in self.terms if term.transform}
        if both := sorted(categorical & (numbers | set(self.buckets or {}))):
            raise ConfigError(
                f"{both[0]!r} is categorical, so it can have neither a logarithm nor buckets."
            )


_LISTS = (
    "positive",
    "covariates",
    "solicited_covariates",
    "respondent_covariates",
    "categorical",
    "only_if_balanced",
    "slices",
)
_CHOICES = {
    "family": get_args(FamilyName),
    "average": get_args(Average),
    "design": get_args(StudyDesign),
}
_WHOLE_RANGES = {
    "replicates": (10, MAX_REPLICATES),
    "seed": (-(2**63), 2**64 - 1),
    "min_level_respondents": (1, 10**9),
    "min_slice_respondents": (1, 10**9),
}


def parse_term(text: str) -> tuple[str, str]:
    """The column and the transform of a covariate such as "log1p(other_ads)"."""
    if match := re.fullmatch(r"\s*(log1p|log)\s*\((.+)\)\s*", str(text), flags=re.IGNORECASE):
        return match[2].strip(), match[1].lower()
    return str(text).strip(), ""


def _as_tuple(given: Any) -> tuple:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(given)
    return () if given is None else (given,)


def _edges(name: str, given: Sequence[float]) -> tuple[float, ...]:
    edges = _as_tuple(given)
    numbers = all(isinstance(edge, Real) and math.isfinite(edge) for edge in edges)
    if not edges or not numbers or any(low >= high for low, high in pairwise(edges)):
        raise ConfigError(f"The buckets of {name!r} must be rising lower edges, as in [1, 2, 5].")
    return tuple(float(edge) for edge in edges)
