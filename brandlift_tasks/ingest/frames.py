"""One table of any columns, for the commands that take a row a user or a row a study."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from brandlift_tasks import sql
from brandlift_tasks.errors import ConfigError, InputError
from brandlift_tasks.ingest import arrays
from brandlift_tasks.ingest.containers import open_grid
from brandlift_tasks.ingest.grid import Grid, read_ahead
from brandlift_tasks.ingest.header import no_column, positions
from brandlift_tasks.ingest.inference import FreeColumn
from brandlift_tasks.ingest.numbers import NumberStyle
from brandlift_tasks.ingest.settings import name_key

_FAULTS_OF_THE_SQL = (
    duckdb.ParserException,
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.PermissionException,
)


def read_table(
    path: Path | str,
    *,
    columns: Iterable[str] | None = None,
    text: Iterable[str] = (),
    where: str | None = None,
    computed: Mapping[str, str] | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """The file's rows, with numbers and booleans typed and all else as trimmed text.

    Names match ignoring case and punctuation. `columns` come back under the names given, and
    without it all come back under the file's headers. `text` columns are never typed. `where`
    filters the rows and `computed` adds columns, both in SQL over any of the file's columns.
    """
    if decimal not in (None, ".", ","):
        raise ConfigError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    computed, text = dict(computed or {}), list(text)
    asked = None if columns is None else [name for name in columns if name not in computed]
    grid = open_grid(Path(path), [*(asked or []), *text], name=str(path))
    in_sql = _mentioned(grid, [where or "", *computed.values()])
    chosen = _all_columns(grid) if asked is None else {name: _find(grid, name) for name in asked}
    as_text = {_find(grid, name) for name in text if name not in computed}

    raw, lines = _read(grid, {*chosen.values(), *in_sql.values()})
    style = NumberStyle(grid, decimal)
    typed = {
        at: FreeColumn(style, at, values, lines).typed(as_text=at in as_text)
        for at, values in raw.items()
    }
    table = pa.table({name: typed[at] for name, at in chosen.items()} or {"": lines})
    if where or computed:
        inputs = pa.table({"": lines} | {n: _for_sql(typed[at]) for n, at in in_sql.items()})
        if where:
            wanted = _evaluate(inputs, where, "BOOLEAN")
            table, inputs = table.filter(wanted), inputs.filter(wanted)
            if not len(table):
                raise InputError(f"No row of {grid.name} meets {where!r}. Correct the condition.")
        for name, expression in computed.items():
            table = table.drop_columns([name] if name in table.column_names else [])
            table = table.append_column(name, _evaluate(inputs, expression))
    frame = table.to_pandas().drop(columns="", errors="ignore")
    gaps = [f.name for f in table.schema if f.type == pa.bool_() and table[f.name].null_count]
    return frame.astype(dict.fromkeys(gaps, "boolean"))


def _all_columns(grid: Grid) -> dict[str, int]:
    found: dict[str, int] = {}
    for at, column in enumerate(grid.columns):
        if column.header:
            found[column.header if column.header not in found else f"{column.header}.{at}"] = at
    return found


def _find(grid: Grid, header: str) -> int:
    found = positions(grid.columns, header)
    if not found:
        raise no_column(grid.name, header, grid.columns)
    if len(found) > 1:
        raise InputError(f"{grid.name} has {len(found)} columns named {header!r}. Rename one.")
    return found[0]


def _mentioned(grid: Grid, expressions: list[str]) -> dict[str, int]:
    """The columns that the SQL may refer to, under its own spelling of their names."""
    code = re.sub(r"'(?:[^']|'')*'", "", " ".join(expressions))
    words = (q.replace('""', '"') or w for q, w in re.findall(r'"((?:[^"]|"")+)"|(\w+)', code))
    spellings = {word.lower(): word for word in words if not word.isdigit()}
    return {w: _find(grid, w) for w in spellings.values() if positions(grid.columns, w)}


def _read(grid: Grid, wanted: Collection[int]) -> tuple[dict[int, pa.Array], np.ndarray]:
    parts: dict[int, list[pa.Array]] = {at: [] for at in wanted}
    lines, last = [], None
    for batch in read_ahead(grid.batches()):
        for bad in sorted(batch.broken)[:1]:
            raise InputError(f"{grid.name}, line {bad.line}: {bad.reason}. Correct or remove it.")
        is_header = np.ones(len(batch.lines), bool)
        for column, values in zip(grid.columns, batch.cells, strict=False):
            if column.header and is_header.any():
                is_header &= arrays.mask(pc.equal(values, column.header))
        batch = batch.select(~is_header)  # As when files are joined end to end.
        for at in wanted:
            parts[at].append(batch.cells[at])
        lines.append(batch.lines)
        last = batch if len(batch.lines) else last
    if last is None:
        raise InputError(f"{grid.name} has a header but no rows. Export it again.")
    first_cell = next(filter(None, (values[-1].as_py() for values in last.cells)), "")
    if name_key(first_cell) in ("total", "totals", "grandtotal", "sum"):
        raise InputError(f"{grid.name}, line {last.lines[-1]} is a row of totals. Remove it.")
    return {at: pa.concat_arrays(found) for at, found in parts.items()}, np.concatenate(lines)


def _for_sql(values: pa.Array) -> pa.Array:
    """Codes kept as text, such as an arm's 0 and 1, still compare with numbers."""
    if values.type == pa.string() and values.null_count < len(values):
        for pattern, kind in (r"^-?(0|[1-9]\d{0,14})$", "int64"), ("^(?i:true|false)$", "bool"):
            if arrays.matches(values.unique().drop_null(), pattern).all():
                return values.cast(kind)
    return values


def _evaluate(inputs: pa.Table, expression: str, kind: str | None = None) -> pa.ChunkedArray:
    """One expression over the rows. It ignores letter case, and reaches no file or network."""
    try:
        with sql.connect() as connection:
            connection.execute("SET default_collation = nocase; SET enable_external_access = false")
            parsed = duckdb.SQLExpression(expression)
            rows = connection.from_arrow(inputs.rename_columns({"": "_line"}))
            result = rows.select(parsed.cast(kind) if kind else parsed).to_arrow_table()
    except _FAULTS_OF_THE_SQL as error:
        cause = str(error).splitlines()[0].rstrip(".!")
    except duckdb.Error:
        # DuckDB's own message quotes a cell, which may be a user's id.
        cause = "a cell does not suit it, as when text is treated as a number or a condition"
    else:
        if result.shape == (len(inputs), 1):
            is_decimal = pa.types.is_decimal(result[0].type)
            return result[0].cast(pa.float64()) if is_decimal else result[0]
        cause = "it does not give one value for each row"
    raise ConfigError(
        f"Cannot use the SQL {expression!r}: {cause}. "
        "Put text in 'single quotes', and a name with spaces in \"double quotes\"."
    )
