"""Answers: a joined cell, or a wide export's column a choice, as one list of labels."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from brandlift_tasks.ingest import arrays, cells, numbers
from brandlift_tasks.ingest.grid import Batch, Grid
from brandlift_tasks.ingest.header import no_column, positions
from brandlift_tasks.ingest.settings import CHOICE_SEPARATOR, ParseSettings, name_key

NONE_CHOSEN = "(none)"
_TICKED = cells.YES | {"x", "✓", "on", "checked", "selected"}
_UNTICKED = cells.NO | {"off", "unchecked", "not selected"}
# Stands for an explicit no while a row's choices are joined.
_DECLINED = "\x1e"


@dataclass
class Answers:
    """Cleans one column of answers, or with `choice` the column of one choice."""

    settings: ParseSettings
    renames: Mapping[str, str]
    choice: str | None = None
    # What else the export may write for a tick: its own label for the choice, or its number.
    ticks: Collection[str] = ()

    def __call__(self, values: pa.Array) -> cells.Cleaned:
        if "" in self.renames:
            values = values.fill_null("")
        return cells.Cleaner(self._answer if self.choice is None else self._tick)(values)

    def _renamed(self, cell: str) -> str:
        number = self.settings.decimal and numbers.readings(cell).get(self.settings.decimal)
        # NA is how R writes an empty cell, whereas "N/A" and "None" can be answers.
        label = "" if cell.strip() == "NA" else cells.label(cell)
        return self.renames.get(cells.folded(cell), number or label)

    def _answer(self, cell: str) -> str:
        chosen = filter(None, map(self._renamed, self._split(cells.tidy(cell))))
        return CHOICE_SEPARATOR.join(dict.fromkeys(chosen))

    def _split(self, cell: str) -> Sequence[str]:
        if cell.startswith("["):  # A list in JSON Lines or Parquet.
            with suppress(ValueError, RecursionError):
                return [str(choice) for choice in json.loads(cell) if choice is not None]
        separator = self.settings.answer_separator
        if not separator or cells.folded(cell) in self.renames:
            return [cell]
        pattern = re.escape(separator)
        is_codes = re.fullmatch(rf"\d+({pattern}[1-9]\d*)+", cell)
        if self.settings.separator_in_labels and not is_codes:
            pattern = rf"(?!(?<=\d){pattern}\d{{3}}(?!\d)){pattern}(?! )"
        return re.split(pattern, cell)

    def _tick(self, cell: str) -> str:
        choice, key = self.choice or "", cells.folded(cell)
        if key in _TICKED or key in map(cells.folded, [choice, *self.ticks]):
            return self._renamed(choice)
        return _DECLINED if key in _UNTICKED else self._renamed(cell)


@dataclass
class Question:
    id: str
    columns: dict[int, Answers]

    def answers(self, batch: Batch) -> pa.Array:
        """Null where the question was not answered, which is not the same as choosing nothing."""
        parts = [read(batch.cells[at]).values for at, read in self.columns.items()]
        separator = arrays.texts([CHOICE_SEPARATOR])[0]
        joined = pc.binary_join_element_wise(*parts, separator, null_handling="replace")
        return cells.Cleaner(_chosen)(joined).values


def _chosen(joined: str) -> str:
    labels = dict.fromkeys(filter(None, joined.split(CHOICE_SEPARATOR)))
    chosen = CHOICE_SEPARATOR.join(label for label in labels if label != _DECLINED)
    return chosen or (NONE_CHOSEN if labels else "")


def find_questions(
    grid: Grid, settings: ParseSettings, renames: Mapping[str, str]
) -> list[Question]:
    def locate(header: str) -> int:
        if found := positions(grid.columns, header):
            return found[0]
        raise no_column(grid.name, header, grid.columns, "Correct it under `questions`.")

    def group(header: str) -> list[int]:
        if positions(grid.columns, header):
            return []
        key = name_key(header)
        return [i for i, c in enumerate(grid.columns) if key and name_key(c.question) == key]

    def ticks(at: int) -> list[str]:
        own = grid.columns[at]
        place = sum(other.question == own.question for other in grid.columns[: at + 1])
        return [own.choice, str(place)] if own.question else [own.header]

    questions = []
    for question, given in settings.questions.items():
        choices: dict[int, str | None]
        if isinstance(given, dict):
            choices = {locate(header): choice for choice, header in given.items()}
        elif isinstance(given, list) or group(given):
            found = group(given) if isinstance(given, str) else map(locate, given)
            choices = {at: grid.columns[at].choice or grid.columns[at].header for at in found}
        else:
            choices = {locate(given): None}
        readers = {
            at: Answers(settings, renames, choice, ticks(at)) for at, choice in choices.items()
        }
        questions.append(Question(question, readers))
    return questions
