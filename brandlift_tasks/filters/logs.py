"""A study's rows from the store, as pieces of SQL."""

import glob
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from brandlift_tasks.sql import literal, quote
from brandlift_tasks.store.catalog import FileVersion
from brandlift_tasks.store.files import Store

_TYPES = {
    **dict.fromkeys(("time", "first_seen"), "TIMESTAMP"),
    **dict.fromkeys(
        ("value", "score", "winning_score", "response_seconds", "survey_seconds"), "DOUBLE"
    ),
    "served": "BOOLEAN",
    "row_hash": "UBIGINT",
}


def scan(store: Store, files: Iterable[FileVersion], columns: Sequence[str]) -> str:
    """A query for these columns of the files, and `source`. A column that a file lacks is NULL."""
    layouts: dict[tuple[str, frozenset[str]], list[str]] = {}
    for file in files:
        layouts.setdefault((file.source, frozenset(file.columns)), []).append(file.data)

    def select(source: str, present: frozenset[str]) -> str:
        cells = (
            quote(name) if name in present else f"NULL::{_TYPES.get(name, 'VARCHAR')} {quote(name)}"
            for name in dict.fromkeys(columns)
        )
        return f"SELECT {', '.join(cells)}, {literal(source)} AS _source"

    parts = [
        f"{select(source, present | {'row_hash'})} FROM read_parquet("
        f"[{', '.join(literal(glob.escape(store.url(key))) for key in sorted(keys))}], "
        "hive_partitioning = false)"
        for (source, present), keys in layouts.items()
    ]
    return " UNION ALL ".join(parts) or f"{select('', frozenset())} WHERE false"


def one_of(column: str, values: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(literal, sorted(set(values))))})"


def between(start: datetime, end: datetime) -> str:
    return f"time >= TIMESTAMP '{start}' AND time < TIMESTAMP '{end}'"


def aliased(columns: Mapping[str, str], available: Iterable[str]) -> str:
    """`, "age" AS c0, ...` for the columns that a table has. Users' names go no further."""
    present = set(available)
    return "".join(
        f", {quote(name)}::VARCHAR AS {alias}" for name, alias in columns.items() if name in present
    )
