"""A file of any container, seen as named columns of text that come a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from brandlift_tasks.errors import InputError
from brandlift_tasks.ingest import arrays
from brandlift_tasks.limits import MAX_COLUMNS

Item = TypeVar("Item")


class Column(NamedTuple):
    header: str
    # In a survey export: the question that the column belongs to, and the choice it stands for.
    question: str = ""
    choice: str = ""
    # The time zone, if the file itself states one.
    zone: str | None = None


class BadRow(NamedTuple):
    line: int
    reason: str
    text: str


@dataclass
class Batch:
    """Rows as one string array a column, their line numbers, and the rows that have no cells."""

    cells: list[pa.Array]
    lines: np.ndarray
    broken: list[BadRow] = field(default_factory=list)

    def select(self, wanted: np.ndarray) -> "Batch":
        cells = [arrays.where(values, wanted) for values in self.cells]
        return Batch(cells, self.lines[wanted], self.broken)

    def without_blank_rows(self) -> "Batch":
        blank = np.ones(len(self.lines), bool)
        for values in self.cells:
            blank[blank] = ~arrays.matches(arrays.where(values, blank), r"[^\s\pZ\x00\x1a]")
            if not blank.any():
                return self
        return self.select(~blank)


@dataclass
class Grid:
    name: str
    columns: list[Column]
    # Starts again from the first row at each call.
    read: Callable[[], Iterator[Batch]]
    separator: str = ","
    is_survey: bool = False

    def __post_init__(self) -> None:
        check_width(len(self.columns), self.name)

    def batches(self) -> Iterator[Batch]:
        return (batch.without_blank_rows() for batch in self.read())

    def scan(self, position: int) -> Iterator[pa.Array]:
        """One column's distinct values, a batch at a time, to settle how it is spelled."""
        return (batch.cells[position].unique().drop_null() for batch in self.read())


def check_width(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{name} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Export only the columns in use."
        )


def from_rows(rows: Sequence[Sequence[str]], width: int, first_line: int) -> Batch:
    cells = [arrays.texts(row[i] if i < len(row) else "" for row in rows) for i in range(width)]
    return Batch(cells, first_line + np.arange(len(rows)))


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Work on the next item in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        item = next(items, None)
        while item is not None:
            coming = pool.submit(next, items, None)
            yield item
            item = coming.result()
