"""One table of any columns, for the commands that take a row a user or a row a study."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from brandlift_tasks import sql
from brandlift_tasks.errors import ConfigError, InputError
from brandlift_tasks.ingest import arrays, cells, numbers
from brandlift_tasks.ingest.containers import open_grid
from brandlift_tasks.ingest.grid import Grid, read_ahead
from brandlift_tasks.ingest.header import no_column, positions
from brandlift_tasks.ingest.settings import name_key

_ID_LIKE = r"^-?(0\d+|\d{16,})$"
_FAILED_NUMBER = r"^(#[A-Z/0]+[!?]|[-+]?(?i:inf(inity)?|∞))$"
# A column with this many different numbers is no list of codes such as 1, 2 and 3+.
_MANY_NUMBERS = 20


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
    computed, text = dict(computed or {}), list(text)
    asked = None if columns is None else [name for name in columns if name not in computed]
    grid = open_grid(Path(path), [*(asked or []), *text], name=str(path))
    in_sql = _mentioned(grid, [where or "", *computed.values()])
    chosen = _all_columns(grid) if asked is None else {name: _find(grid, name) for name in asked}
    as_text = {_find(grid, name) for name in text if name not in computed}

    raw, lines = _read(grid, {*chosen.values(), *in_sql.values()})
    typed = {
        # A column that nobody named may be anything, so it is left as text and not refused.
        at: _Column(grid, at, values, lines, decimal).read(
            as_text=at in as_text, strict=asked is not None or at in {*as_text, *in_sql.values()}
        )
        for at, values in raw.items()
    }
    table = pa.table({name: typed[at] for name, at in chosen.items()} or {"": lines})
    if where or computed:
        inputs = pa.table({"": lines} | {name: typed[at] for name, at in in_sql.items()})
        if where:
            wanted = _evaluate(inputs, where, "BOOLEAN")
            table, inputs = table.filter(wanted), inputs.filter(wanted)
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


@dataclass
class _Column:
    grid: Grid
    at: int
    values: pa.Array
    lines: np.ndarray
    decimal: str | None

    def read(self, *, as_text: bool, strict: bool) -> pa.Array:
        encoded = self.values.dictionary_encode()
        distinct = encoded.dictionary
        column = numbers.NumberColumn(lambda: [distinct], self.decimal, self.grid.separator)

        def refuse(bad: np.ndarray, reason: str) -> None:
            if strict and bad.any():
                rows = arrays.mask(arrays.arrow(bad).take(encoded.indices))
                header = self.grid.columns[self.at].header
                raise InputError(f"{self.grid.name}, line {self.lines[rows][0]}: {header} {reason}")

        def word(cell: str) -> str:
            is_blank = cells.label(cell).lower() in cells.MAYBE_MISSING
            clean = cells.identifier if as_text else cells.label
            return column.covariate(cell) if is_blank else clean(cell)

        words, faults = cells.Cleaner(word, cells.ODD_USER_ID)(distinct)
        for reason, bad in faults.items():
            refuse(bad, f"{reason}. Export it as text.")
        has_lists = self.grid.is_survey and arrays.matches(words, r"^\d+(,\d+)+$").any()
        if as_text or has_lists or arrays.matches(words, _ID_LIKE).any():
            return words.take(encoded.indices)
        filled = arrays.present(words)
        if filled.any() and arrays.matches(words, "^(?i:true|false)$")[filled].all():
            return pc.equal(pc.utf8_lower(words), "true").take(encoded.indices)
        if filled.any() and arrays.matches(words, r"^[^\pL]*\pN[^\pL]*([eE][-+]?\d+)?$").sum() == 0:
            return words.take(encoded.indices)

        figures, faults = cells.Cleaner(column.number, numbers.ODD_NUMBER, pa.float64())(distinct)
        if not faults:
            floats = arrays.numpy(figures, np.float64)
            is_whole = (floats == np.rint(floats)).all() and (np.abs(floats) < 2**53).all()
            return (figures.cast(pa.int64()) if is_whole and filled.any() else figures).take(
                encoded.indices
            )
        if numbers.NOT_A_NUMBER not in faults:
            (unclear,) = faults.values()
            refuse(
                unclear,
                f"is {words[int(unclear.argmax())].as_py()}, which could have a decimal mark or a "
                "thousands separator. Write the numbers as in 1234.5.",
            )
        else:
            bad = faults[numbers.NOT_A_NUMBER]
            if self._are_slips(bad, words, encoded, int(arrays.present(figures).sum())):
                refuse(bad, "is not a number, unlike the rest of its column. Correct or empty it.")
        return words.take(encoded.indices)

    def _are_slips(self, bad: np.ndarray, words: pa.Array, encoded: pa.Array, kinds: int) -> bool:
        """Whether the cells that are not numbers are faults in a column of numbers."""
        slips = int(arrays.mask(arrays.arrow(bad).take(encoded.indices)).sum())
        filled = len(encoded) - encoded.null_count
        if arrays.matches(words, _FAILED_NUMBER)[bad].all():
            return True
        return slips * 5 <= filled and (slips == 1 or kinds > _MANY_NUMBERS * bad.sum())


def _evaluate(inputs: pa.Table, expression: str, kind: str | None = None) -> pa.ChunkedArray:
    """One expression over the rows. It cannot reach a file or the network."""
    try:
        with sql.connect() as connection:
            connection.execute("SET enable_external_access = false")
            parsed = duckdb.SQLExpression(expression)
            rows = connection.from_arrow(inputs.rename_columns({"": "_line"}))
            result = rows.select(parsed.cast(kind) if kind else parsed).to_arrow_table()
    except duckdb.ConversionException:
        # DuckDB's own message quotes a cell, which may be a user's id.
        cause = "it treats a column's text as a number or a condition"
    except duckdb.Error as error:
        cause = str(error).splitlines()[0].rstrip(".!")
    else:
        if result.shape == (len(inputs), 1):
            is_decimal = pa.types.is_decimal(result[0].type)
            return result[0].cast(pa.float64()) if is_decimal else result[0]
        cause = "it does not give one value for each row"
    raise ConfigError(
        f"Cannot use the SQL {expression!r}: {cause}. "
        "Put text in 'single quotes', and a name with spaces in \"double quotes\"."
    )
