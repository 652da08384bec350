"""A study's rows from the store, as views in which a row delivered twice appears once."""

import glob
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import duckdb

from brandlift_tasks.ingest.settings import CHOICE_SEPARATOR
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


@dataclass(frozen=True)
class Copies:
    """Rows dropped as further copies of an event, and those among them with another user's id."""

    dropped: int
    reused: int


def deduplicate(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    query: str,
    *,
    in_memory: bool = False,
    has_answers: bool = False,
) -> Copies:
    """Create the view or table `name`: the query's rows, with the earliest of each `row_hash`.

    Only the repeated rows are sorted or copied. They stay in `{name}_copies`, where `copy`
    numbers them, so that those dropped can be counted by arm.
    """
    # The choices of a multi-select answer may be rows that share its event id.
    merged = f"""REPLACE (string_agg(DISTINCT answer, chr({ord(CHOICE_SEPARATOR)}) ORDER BY answer)
        OVER (PARTITION BY row_hash, time, user_id) AS answer)"""
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE {name}_copies AS
        WITH delivered AS NOT MATERIALIZED ({query})
        SELECT * {merged if has_answers else ""}, row_number() OVER same AS copy,
            user_id IS DISTINCT FROM first(user_id) OVER same AS reused
        FROM delivered AS copied
        WHERE row_hash IN (SELECT row_hash FROM delivered GROUP BY 1 HAVING count(*) > 1)
        WINDOW same AS (PARTITION BY row_hash ORDER BY time, copied);

        CREATE OR REPLACE TEMP {"TABLE" if in_memory else "VIEW"} {name} AS
        FROM ({query}) ANTI JOIN {name}_copies USING (row_hash)
        UNION ALL SELECT * EXCLUDE (copy, reused) FROM {name}_copies WHERE copy = 1;

        SELECT count(*), count(*) FILTER (reused) FROM {name}_copies WHERE copy > 1
    """)
    return Copies(*connection.fetchall()[0])
