"""Present a DataFrame or a Parquet file to DuckDB as one view, `events`, with fixed names."""

from collections.abc import Iterable
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from brandlift_tasks.attribution.names import find_column
from brandlift_tasks.attribution.spec import AttributionSpec
from brandlift_tasks.errors import InputError
from brandlift_tasks.sql import literal, quote

_NUMBERS = ("value", "score", "winning_score")


def match_columns(spec: AttributionSpec) -> list[str]:
    return [f"match_{number}" for number in range(len(spec.match_on))]


def create_events_view(
    connection: duckdb.DuckDBPyConnection, events: pd.DataFrame | Path, spec: AttributionSpec
) -> None:
    """Time is in microseconds, and rows outside the study's span are left out."""
    if isinstance(events, pd.DataFrame):
        found = _find_columns(events.columns, spec)
        typed = {role: _typed(role, events[name]) for role, name in found.items() if name}
        connection.register("frame", pa.table(typed))
        table, found = "frame", {role: name and role for role, name in found.items()}
    elif isinstance(events, Path):
        table = f"read_parquet({literal(events)}, hive_partitioning = false)"
        found = _find_columns(connection.sql(f"FROM {table}").columns, spec)
    else:
        raise InputError(
            "events must be a pandas DataFrame, or the pathlib.Path of a Parquet file."
        )
    selected = []
    for role, name in found.items():
        column = quote(name) if name else "NULL"
        cast = f"{column}::{'DOUBLE' if role in _NUMBERS else 'VARCHAR'}"
        selected.append(f"{f'epoch_us({column})' if role == 'time' else cast} AS {role}")
    first, last = spec.observed_us
    connection.execute(
        f"CREATE VIEW events AS FROM (SELECT {', '.join(selected)} FROM {table})"
        f" WHERE coalesce(time >= {first} AND time < {last}, true)"
    )


def _find_columns(columns: Iterable[str], spec: AttributionSpec) -> dict[str, str | None]:
    wanted = {
        "user_id": spec.user,
        "time": spec.time,
        "event": spec.event,
        "channel": spec.channel,
        "value": spec.value,
        "score": "score",
        "winning_score": "winning_score",
        **dict(zip(match_columns(spec), spec.match_on, strict=True)),
    }
    optional = {role for role in ("channel", *_NUMBERS) if wanted[role] == role}
    return {
        role: find_column(name, columns, required=role not in optional)
        for role, name in wanted.items()
    }


def _typed(role: str, column: pd.Series) -> pa.Array:
    if role == "time":
        return pa.array(_times(column))
    return pa.array(_numbers(column) if role in _NUMBERS else _text(column))


def _text(column: pd.Series) -> pd.Series:
    """The id 7 is the same user as an integer, a float or text."""
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
        if (column.abs() > 2**53).any():
            raise InputError(
                f"Column {column.name!r} holds long ids as floats, which merges different ids."
                " Read it as text (dtype=str)."
            )
        column = column.astype("Int64")
    return column if pd.api.types.is_integer_dtype(column) else column.astype("str").str.strip()


def _numbers(column: pd.Series) -> pd.Series:
    try:
        return pd.to_numeric(column).astype("float64")
    except (ValueError, TypeError):
        raise InputError(
            f"Column {column.name!r} must hold plain numbers, with no units or separators."
        ) from None


def _times(column: pd.Series) -> pd.Series:
    try:
        if pd.api.types.is_numeric_dtype(column):
            # Since 1973, an epoch time's number of digits gives away its unit.
            size = np.searchsorted([1e11, 1e14, 1e17], column.abs().fillna(0).to_numpy().max())
            times = pd.to_datetime(column, unit=("s", "ms", "us", "ns")[size], utc=True)
        else:
            times = pd.to_datetime(column, format="ISO8601", utc=True, cache=False)
    except (ValueError, TypeError):
        raise InputError(
            f"Column {column.name!r} must hold datetimes, ISO 8601 text or epoch times."
            " Convert it with pandas.to_datetime(column, format=...)."
        ) from None
    return times.dt.tz_localize(None).dt.as_unit("us")
