"""Types a file's batches, and sorts their rows into stored, skipped and set aside."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from brandlift_tasks.errors import InputError
from brandlift_tasks.ingest import arrays, cells
from brandlift_tasks.ingest.grid import BadRow, Batch, read_ahead
from brandlift_tasks.ingest.layout import Layout
from brandlift_tasks.ingest.rejects import Rejects
from brandlift_tasks.ingest.settings import REQUIRED

# A row with no user is anonymous, and one with no answer is a survey that was left blank.
_MAY_BE_EMPTY = {"user_id", "answer"}

Columns = dict[str, pa.Array]
# The rows at fault, by column and reason.
Faults = dict[tuple[str, str], np.ndarray]


class RowReader:
    def __init__(self, layout: Layout, rejects: Rejects) -> None:
        self.layout, self.rejects = layout, rejects
        self.schema = pa.schema({name: column.kind for name, column in layout.fields.items()})
        self.skipped = 0

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in read_ahead(self.layout.grid.batches()):
            columns, faults = self._read(batch)
            wanted = self._wanted(columns, faults, len(batch.lines))
            self.skipped += int((~wanted).sum())
            good = self._set_aside(batch, faults, wanted)
            if not self.layout.questions:
                yield self._record(columns, good)
                continue
            unanswered = good.copy()
            for question in self.layout.questions:
                columns["question_id"] = arrays.repeated(question.id, len(good))
                columns["answer"] = question.answers(batch)
                answered = arrays.present(columns["answer"])
                unanswered &= ~answered
                yield self._record(columns, good & answered)
            self.skipped += int(unanswered.sum())

    def _record(self, columns: Columns, rows: np.ndarray) -> pa.RecordBatch:
        values = [arrays.where(columns[name], rows) for name in self.schema.names]
        return pa.RecordBatch.from_arrays(values, schema=self.schema)

    def _read(self, batch: Batch) -> tuple[Columns, Faults]:
        layout, count = self.layout, len(batch.lines)
        columns: Columns = {}
        faults: Faults = {}
        for name, column in layout.fields.items():
            sources = [batch.cells[at] for at in column.sources]
            values = self._agreed(name, sources or [arrays.repeated(column.constant, count)])
            columns[name], found = column.read(values)
            faults |= {(name, reason): rows for reason, rows in found.items()}
        for rule in layout.rules:
            if (rows := _where(columns, rule.when, count)).any():
                for name, value in rule.then.items():
                    new = layout.fields[name].read(arrays.texts([value])).values[0]
                    columns[name] = pc.if_else(pa.array(rows), new, columns[name])
                    faults = {
                        at: bad & ~rows if at[0] == name else bad for at, bad in faults.items()
                    }
        for name in REQUIRED[layout.settings.table]:
            is_filled_later = layout.questions and name == "question_id"
            if columns[name].null_count and name not in _MAY_BE_EMPTY and not is_filled_later:
                faults[name, "is empty"] = ~arrays.present(columns[name])
        return columns, faults

    def _agreed(self, name: str, sources: list[pa.Array]) -> pa.Array:
        """Columns under one header count as one, as long as they never differ."""
        merged = reduce(pc.coalesce, sources)
        if any(arrays.mask(pc.not_equal(merged, other)).any() for other in sources[1:]):
            raise InputError(
                f"{self.layout.grid.name} has {len(sources)} columns that could be {name}, and "
                "they differ. Rename or remove the wrong one."
            )
        return merged

    def _wanted(self, columns: Columns, faults: Faults, count: int) -> np.ndarray:
        wanted = _where(columns, self.layout.only, count)
        if self.layout.settings.outbid_only and {"score", "winning_score"} <= columns.keys():
            wanted &= ~arrays.mask(pc.greater_equal(columns["score"], columns["winning_score"]))
        for (name, _), rows in faults.items():
            if name in self.layout.only:  # Whether such a row is wanted cannot be told.
                wanted |= rows
        return wanted

    def _set_aside(self, batch: Batch, faults: Faults, wanted: np.ndarray) -> np.ndarray:
        """Records each bad row under its first fault, and returns where the good ones are."""
        layout = self.layout
        # Columns that are not stored may hold names and addresses, so they are not copied here.
        is_private = layout.settings.keep != "all"
        shown = {at for field in layout.fields.values() if field.stored for at in field.sources}
        visible = [v for at, v in enumerate(batch.cells) if at in shown or not is_private]
        bad = [row._replace(text="") if is_private else row for row in batch.broken]
        good = wanted.copy()
        for (name, reason), rows in faults.items():
            if (rows := rows & good).any():
                good &= ~rows
                parts = [arrays.where(values, rows).to_pylist() for values in visible]
                for line, *row in zip(batch.lines[rows].tolist(), *parts, strict=True):
                    text = layout.grid.separator.join(cell or "" for cell in row)
                    bad.append(BadRow(line, f"{name} {reason}", text))
        self.rejects.add(sorted(bad))
        return good


def _where(columns: Columns, conditions: dict[str, list[str]], count: int) -> np.ndarray:
    """The rows that meet every condition. "" stands for an empty cell and "*" for any other."""
    rows = np.ones(count, bool)
    for name, allowed in conditions.items():
        values = cells.Cleaner(cells.folded)(columns[name].cast(pa.string())).values
        found = arrays.mask(pc.is_in(values, arrays.texts(map(cells.folded, allowed))))
        rows &= found | arrays.present(values) if "*" in allowed else found
    return rows
