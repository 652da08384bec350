"""Who is in which arm, who answered, and what: the columns that have a role, read and checked."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from brandlift_tasks.errors import InputError
from brandlift_tasks.lift.cells import CONTROL, EXPOSED, UNEXPOSED, Variable
from brandlift_tasks.lift.columns import BLANKS, FLAGS, Column, find_column, key_of, listed
from brandlift_tasks.lift.grouping import Codes, narrow
from brandlift_tasks.lift.spec import LiftSpec, Stage, fold

# While responses still arrive, a rare outcome can be absent from the first few hundred.
_PLENTY_EARLY, _PLENTY_FINAL = 1_000, 100
_OTHER_ARM, _NO_ARM = -1, -2


@dataclass
class Messages:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Audience:
    """The rows of the two arms. `outcome` has an entry for each of `respondents`."""

    def __init__(self, frame: pd.DataFrame, spec: LiftSpec, messages: Messages) -> None:
        self.spec, self.messages = spec, messages
        self._series = {fold(name): find_column(frame, name) for name in spec.columns}
        self.size = len(frame)
        self._positions: dict[Stage, np.ndarray] = {}
        self.count = self._amounts(spec.count, "count column", whole=True)
        self.weight = self._amounts(spec.weight, "weight column", whole=False)
        self.group = self._read_arms()
        self._read_exposure()
        self._read_survey()
        self.cluster = self._identifiers(spec.cluster, "cluster column")
        self.stratum = self._identifiers(spec.strata, "strata column")

    def column(self, name: str, rows: np.ndarray | slice = slice(None)) -> Column:
        series = self._series[fold(name)]
        return Column(series if isinstance(rows, slice) else series.take(rows))

    def rows(self, scope: Stage) -> np.ndarray | slice:
        return (self.respondents, self.solicited, slice(None))[scope]

    def locate(self, rows: np.ndarray, scope: Stage) -> np.ndarray:
        """Where `rows` lie among the rows of a population."""
        among = self.rows(scope)
        if isinstance(among, slice) or len(among) == self.size:
            return rows
        if scope not in self._positions:
            self._positions[scope] = np.empty(self.size, narrow(len(among)))
            self._positions[scope][among] = np.arange(len(among))
        return self._positions[scope][rows]

    def respondent_codes(self, variable: Variable) -> np.ndarray:
        return variable.codes[self.locate(self.respondents, variable.scope)]

    def users(self, chosen: np.ndarray) -> int:
        """How many users a mask of rows stands for."""
        return int(np.count_nonzero(chosen) if self.count is None else self.count @ chosen)

    def _amounts(self, name: str | None, role: str, *, whole: bool) -> np.ndarray | None:
        if name is None:
            return None
        series = self._series[fold(name)]
        if series.dtype.kind in "iuf":
            amounts = series.to_numpy(float, na_value=np.nan)
        else:
            column = Column(series)
            amounts = column.spread(column.numbers(role), np.nan)
        faults = {"empty or infinite": ~np.isfinite(amounts), "negative": amounts < 0}
        if whole:
            faults["not a whole number"] = amounts != np.floor(amounts)
        for fault, rows in faults.items():
            if rows.any():
                raise InputError(
                    f"The {role} {name!r} is {fault} in {rows.sum():,} rows. "
                    "Give every row a value of zero or more."
                )
        return amounts

    def _read_arms(self) -> np.ndarray:
        spec, column = self.spec, self.column(self.spec.arm)
        names = dict(sorted(zip(column.keys, column.text.to_pylist(), strict=True), reverse=True))
        names.pop("", None)
        treated = self._find_arm(spec.treated, names, "treatment")
        others = sorted(names.keys() - {treated})
        if spec.control is not None:
            control = self._find_arm(spec.control, names, "control")
        elif len(others) > 1:
            raise InputError(
                f"The arm column {spec.arm!r} has {len(names):,} values. Say which is the control "
                f"(--control): {listed(names[key] for key in others)}."
            )
        else:
            control = others[0] if others else treated
        if control == treated:
            raise InputError(
                f"The control arm is empty: lift needs users whose {spec.arm!r} is not "
                f"{names[treated]!r}. Check the data and the names of the arms."
            )
        roles = {treated: EXPOSED, control: CONTROL, "": _NO_ARM}
        groups = np.array([roles.get(key, _OTHER_ARM) for key in column.keys], np.int8)
        group = self._keep_two_arms(column.spread(groups, _NO_ARM))
        sizes = {"treatment": self.users(group == EXPOSED), "control": self.users(group == CONTROL)}
        for arm, size in sizes.items():
            if not size:
                raise InputError(f"The {arm} arm is empty: all its rows have no weight or count.")
        self.messages.notes.append(
            f"Arms in {spec.arm!r}: treatment is {names[treated]!r} ({sizes['treatment']:,} "
            f"users), control is {names[control]!r} ({sizes['control']:,} users)."
        )
        return group

    def _find_arm(self, value: object, names: dict[str, str], arm: str) -> str:
        wanted = key_of(value)
        same_flag = [key for key in names if wanted in FLAGS and FLAGS.get(key) == FLAGS[wanted]]
        if wanted not in names and len(same_flag) != 1:
            raise InputError(
                f"The {arm} arm is empty: no row has {str(value)!r} in {self.spec.arm!r}, which "
                f"holds {listed(sorted(names.values())) or 'nothing'}. Check the arm's name."
            )
        return wanted if wanted in names else same_flag[0]

    def _keep_two_arms(self, group: np.ndarray) -> np.ndarray:
        keep = group >= 0
        if not keep.all():
            if users := self.users(group == _NO_ARM):
                self.messages.warnings.append(f"{users:,} users have no arm and are left out.")
            if users := self.users(group == _OTHER_ARM):
                self.messages.notes.append(f"{users:,} users in other arms are left out.")
        if self.weight is not None and (users := self.users(keep & (self.weight == 0))):
            self.messages.notes.append(f"{users:,} users with a weight of 0 are left out.")
        for amounts in (self.count, self.weight):
            if amounts is not None:
                keep &= amounts > 0
        if keep.all():
            return group
        self._series = {name: series[keep] for name, series in self._series.items()}
        self.count = None if self.count is None else self.count[keep]
        self.weight = None if self.weight is None else self.weight[keep]
        self.size = int(keep.sum())
        return group[keep]

    def _flag(self, name: str, role: str) -> np.ndarray:
        series = self._series[fold(name)]
        if series.dtype == bool:
            return series.to_numpy()
        column = Column(series)
        return column.spread(column.flags(f"{role} column") == 1, False)

    def _identifiers(self, name: str | None, role: str) -> Codes | None:
        return None if name is None else self.column(name).identifiers(role)

    def _read_exposure(self) -> None:
        if (name := self.spec.exposed) is None:
            return
        exposed, treated = self._flag(name, "exposed"), self.group != CONTROL
        if users := self.users(exposed & ~treated):
            self.messages.warnings.append(
                f"{users:,} controls are marked as exposed in {name!r}. They stay controls, so "
                "if they did see the ad the lift is understated."
            )
        if not (exposed & treated).any() and self.users(treated) >= self.spec.min_slice_respondents:
            raise InputError(
                f"No treatment user is marked as exposed in {name!r}. Check that column."
            )
        self.group = treated * np.int8(UNEXPOSED) + (exposed & treated)

    def _read_survey(self) -> None:
        spec = self.spec
        answered = self._series[fold(spec.outcome)].notna().to_numpy()
        if spec.responded is not None:
            answered = answered & self._flag(spec.responded, "responded")
        rows = np.flatnonzero(answered)
        column = self.column(spec.outcome, rows)
        outcome = column.spread(self._score(column), np.nan)
        self.respondents, self.outcome = rows[~np.isnan(outcome)], outcome[~np.isnan(outcome)]
        counts = np.ones(self.size, np.int8) if self.count is None else self.count
        self.respondent_counts = counts[self.respondents].astype(float)
        self._check_outcome(column)
        if spec.solicited is None:
            self.solicited = np.arange(self.size)
            return
        solicited = self._flag(spec.solicited, "solicited")
        if unasked := int(self.respondent_counts @ ~solicited[self.respondents]):
            raise InputError(
                f"{unasked:,} users have an outcome but are not marked in {spec.solicited!r}. "
                "Mark them as solicited, or empty their outcome."
            )
        self.solicited = np.flatnonzero(solicited)

    def _score(self, column: Column) -> np.ndarray:
        """The outcome that each distinct answer stands for; NaN is no answer."""
        spec = self.spec
        if spec.positive:
            return self._match_choices(column)
        if spec.family == "logistic":
            self.messages.notes.append(f"Outcome {spec.outcome!r}: yes, true or 1 is positive.")
            fix = (
                "Name the positive answers (--positive), or for counts and amounts use the "
                "poisson or linear family."
            )
            return column.flags("outcome", fix)
        self.messages.notes.append(f"Outcome {spec.outcome!r}: a number, {spec.family} family.")
        if len(column) < 10 and set(column.keys) <= {*FLAGS, *BLANKS}:
            return column.flags("outcome")
        numbers = column.numbers("outcome")
        if spec.family == "poisson" and (numbers < 0).any():
            raise InputError(
                f"The outcome {spec.outcome!r} has negative values, which the poisson family "
                "cannot fit. Use the linear family."
            )
        return numbers

    def _match_choices(self, column: Column) -> np.ndarray:
        """An answer is positive if it is a positive choice, or a multi-select that holds one."""
        positive = np.zeros(len(column), bool)
        for choice in self.spec.positive:
            wanted = key_of(choice)
            pattern = re.compile(rf"(^|[,;|])\s*{re.escape(wanted)}\s*($|[,;|])")
            found = np.array([bool(pattern.search(key)) for key in column.keys], bool)
            if wanted in FLAGS and set(column.keys) <= {*FLAGS, *BLANKS}:
                found = np.array([FLAGS.get(key) == FLAGS[wanted] for key in column.keys], bool)
            if len(column) and not found.any():
                self.messages.warnings.append(f"No answer matches the positive {str(choice)!r}.")
            positive |= found
        self.messages.notes.append(
            f"Outcome {self.spec.outcome!r}: positive is {column.examples(positive) or 'nothing'}."
        )
        return np.where([key in BLANKS for key in column.keys], np.nan, positive)

    def _check_outcome(self, column: Column) -> None:
        respondents = int(self.respondent_counts.sum())
        plenty = _PLENTY_FINAL if self.spec.final else _PLENTY_EARLY
        if respondents >= plenty and np.ptp(self.outcome) == 0:
            raise InputError(
                f"The outcome {self.spec.outcome!r} never varies: it counts as {self.outcome[0]:g} "
                f"for all {respondents:,} respondents, whose answers are "
                f"{column.examples(np.ones(len(column), bool))}. Check the outcome and its "
                "positive choices."
            )
