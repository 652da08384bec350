"""Decides, from a file's header and the settings, where each column comes from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from zoneinfo import available_timezones

import pyarrow as pa

from brandlift_tasks.errors import InputError
from brandlift_tasks.ingest import arrays, cells, numbers
from brandlift_tasks.ingest.cells import Cleaned, Cleaner
from brandlift_tasks.ingest.grid import Grid
from brandlift_tasks.ingest.header import no_column, positions
from brandlift_tasks.ingest.presets import PRESETS
from brandlift_tasks.ingest.settings import (
    OPTIONAL,
    REQUIRED,
    ParseSettings,
    Rule,
    name_key,
    normalise_name,
)
from brandlift_tasks.ingest.surveys import Answers, Question, find_questions
from brandlift_tasks.ingest.times import TimeColumn

_NUMBERS = {"value", "score", "winning_score", "response_seconds", "survey_seconds"}
_KINDS: dict[str, tuple[Callable[[str], str], str | None]] = {
    "campaign_id": (cells.identifier, cells.ODD_ID),
    "advertiser_id": (cells.identifier, cells.ODD_ID),
    "question_id": (cells.label, None),
    "channel": (cells.label, None),
    "arm": (cells.arm, None),
    "event": (cells.event, None),
}


@dataclass
class Field:
    """One of our columns. It is read from `sources`, or else is `constant` in every row."""

    read: Callable[[pa.Array], Cleaned]
    kind: pa.DataType
    # More than one where a header is repeated.
    sources: list[int] = field(default_factory=list)
    constant: str | None = None
    stored: bool = True


def wanted_headers(settings: ParseSettings) -> list[str]:
    """Names that mark a row as the header."""
    ours = [name for name in REQUIRED[settings.table] if name not in settings.constants]
    return [
        h for name in dict.fromkeys([*ours, *settings.columns]) for h in _headers(settings, name)
    ]


def _headers(settings: ParseSettings, name: str) -> list[str]:
    given = settings.columns.get(name, name)
    return [given] if isinstance(given, str) else given


class Layout:
    def __init__(self, grid: Grid, settings: ParseSettings) -> None:
        self.grid, self.settings = grid, settings
        self._preset = PRESETS.get(settings.preset or "", {})
        self._ours = REQUIRED[settings.table] + OPTIONAL[settings.table]
        self._number_style = numbers.NumberStyle(grid, settings.decimal)
        self.fields: dict[str, Field] = {}
        self.questions: list[Question] = find_questions(grid, settings, self._renames("answer"))
        self._add_named()
        self._add_others()
        self.only = {self._field_for(h, "only"): values for h, values in settings.only.items()}
        self.rules = list(self._rules())
        for name in settings.values.keys() - self._preset.get("values", {}).keys():
            if name not in self._ours and name not in self.fields:
                raise no_column(grid.name, name, grid.columns, "Correct it under `values`.")

    @property
    def stored(self) -> list[str]:
        return [name for name, column in self.fields.items() if column.stored]

    def _add_named(self) -> None:
        settings = self.settings
        for name in dict.fromkeys([*self._ours, *settings.columns, *settings.constants]):
            if name == "row_hash":
                raise InputError(f"{self.grid.name}: row_hash is a reserved name. Choose another.")
            if self.questions and name in ("question_id", "answer"):
                self._add(name, [])
            elif name in settings.constants:
                self._add(name, [], settings.constants[name])
            elif found := self._locate(name):
                self._add(name, found)

    def _locate(self, name: str) -> list[int]:
        grid, given = self.grid, self.settings.columns.get(name, name)
        headers = _headers(self.settings, name)
        is_default = given in (name, self._preset.get("columns", {}).get(name))
        for header in [*headers, name] if is_default else headers:
            # Two headers that read alike are both taken, and must then agree.
            if found := positions(grid.columns, header, exact_first=name in self.settings.columns):
                return found
        if is_default and name not in REQUIRED[self.settings.table]:
            return []
        fix = f"Say which column holds {name} under `columns`, or give it under `constants`."
        if name in ("question_id", "answer"):
            fix += " For a column a question, list them under `questions`."
        if self.settings.table == "events":
            fix += " `brandlift attribute` takes --user, --time and --event instead."
        if len(grid.columns) == 1:
            fix = "It reads as one column: save it with commas, or set `separator`."
        raise no_column(grid.name, headers[0] if headers else name, grid.columns, fix)

    def _add_others(self) -> None:
        """Columns that are not stored are read too, since they tell two rows apart."""
        keep, columns = self.settings.keep, self.grid.columns
        used = {at for column in self.fields.values() for at in column.sources}
        asked = {at for question in self.questions for at in question.columns}
        kept = set()
        for header in [] if isinstance(keep, str) else keep:
            kept.update(positions(columns, header))
            if not positions(columns, header) and normalise_name(header) not in self.fields:
                raise no_column(self.grid.name, header, columns, "Correct it under `keep`.")
        for at, column in enumerate(columns):
            if at in used:
                continue
            name = base = normalise_name(column.header) or "unnamed"
            if name in (*self._ours, *self.settings.columns, *self.settings.constants, "row_hash"):
                name = base = f"source_{name}"
            count = 1
            while name in self.fields:
                count += 1
                name = f"{base}_{count}"
            is_kept = keep == "all" and at not in asked and bool(normalise_name(column.header))
            self._add(name, [at], stored=is_kept or at in kept)

    def _field_for(self, header: str, setting: str) -> str:
        if (name := normalise_name(header)) in self.fields:
            return name
        found = set(positions(self.grid.columns, header))
        for name, column in self.fields.items():
            if found.intersection(column.sources) or name_key(name) == name_key(header):
                return name
        raise no_column(self.grid.name, header, self.grid.columns, f"Correct it under `{setting}`.")

    def _rules(self) -> Iterable[Rule]:
        presets = [Rule(**rule) for rule in self._preset.get("rules", [])]
        for rule in self.settings.rules:
            try:
                when = {self._field_for(h, "rules"): values for h, values in rule.when.items()}
            except InputError:
                if rule in presets:
                    continue
                raise
            then = {normalise_name(name): value for name, value in rule.then.items()}
            for name, value in then.items():
                if name not in self.fields:
                    self._add(name, [])
                self._check_constant(name, value, "rules")
            yield Rule(when=when, then=then)

    def _renames(self, name: str) -> dict[str, str]:
        return {cells.folded(k): v for k, v in self.settings.values.get(name, {}).items()}

    def _add(
        self, name: str, sources: list[int], constant: str | None = None, *, stored: bool = True
    ) -> None:
        grid, settings, renames = self.grid, self.settings, self._renames(name)

        def scan() -> Iterable[pa.Array]:
            return grid.scan(sources[0]) if sources else []

        column = numbers.NumberColumn(scan, self._number_style)
        read: Callable[[pa.Array], Cleaned]
        kind = pa.string()
        if name not in self._ours:
            read = Cleaner(
                partial(column.covariate, stored=stored), column.odd_covariates, renames=renames
            )
        elif name in ("time", "first_seen"):
            kind = pa.timestamp("us")
            spelling = (settings.time_format, settings.day_first) if sources else (None, None)
            read = TimeColumn(f"{grid.name}: {name}", scan, self._zone(sources), *spelling)
            if renames:
                rename, parse = Cleaner(cells.tidy, renames=renames), read
                read = lambda values: parse(rename(values).values)  # noqa: E731
        elif name in _NUMBERS:
            kind = pa.float64()
            read = Cleaner(column.number, column.odd_numbers, kind, renames)
        elif name == "served":
            kind = pa.bool_()
            read = Cleaner(cells.flag, None, kind, renames)
        elif name == "answer":
            read = Answers(settings, renames)
        elif name in ("user_id", "event_id"):
            # Rows that share a stand-in such as NA or 0 are neither one user nor one event.
            read = Cleaner(cells.user_id, renames=renames) if renames else cells.clean_unique_ids
        else:
            read = Cleaner(*_KINDS[name], renames=renames)
        self.fields[name] = Field(read, kind, sources, constant, stored)
        if constant is not None:
            self._check_constant(name, constant, "constants")

    def _check_constant(self, name: str, value: str, setting: str) -> None:
        for reason in self.fields[name].read(arrays.texts([value])).faults:
            raise InputError(
                f"{self.grid.name}: the {name} under `{setting}` {reason}. Correct it."
            )

    def _zone(self, sources: list[int]) -> str:
        """What the file says of its own times comes before the setting."""
        for column in (self.grid.columns[at] for at in sources):
            if normalise_name(column.header).endswith("_utc") or column.zone == "Z":
                return "UTC"
            if column.zone and column.zone in available_timezones():
                return column.zone
        return self.settings.timezone or "UTC"
