"""Opens a file as a grid of text. Its first bytes, not its name, say which container it is."""

import io
import json
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from datetime import date, time
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from brandlift_tasks import sql
from brandlift_tasks.errors import InputError, suggest
from brandlift_tasks.ingest import arrays
from brandlift_tasks.ingest.cells import tidy
from brandlift_tasks.ingest.delimited import open_delimited
from brandlift_tasks.ingest.grid import BadRow, Batch, Column, Grid, check_width, from_rows
from brandlift_tasks.ingest.header import SAMPLE_ROWS, find_header, positions
from brandlift_tasks.ingest.settings import name_key
from brandlift_tasks.ingest.streams import HEAD_BYTES, damaged, encoding_of, open_bytes, text_blocks

_REFUSED = {
    b"Obj\x01": "an Avro file",
    b"ORC\x0a": "an ORC file",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"\xfd7zXZ": "compressed with xz",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"%PDF-": "a PDF",
    b"ARROW1": "an Arrow file",
}
_SAVE_AS = "Save it as CSV, TSV, JSON Lines or Parquet (plain, gzip or zstd), or as .xlsx."


def open_grid(
    path: Path,
    wanted: Collection[str],
    *,
    name: str,
    connection: duckdb.DuckDBPyConnection | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    quick: bool = False,
) -> Grid:
    """`wanted` headers help to find the header row. If `quick`, only the start is looked at."""
    with open_bytes(path, name) as stream:
        head = stream.read(HEAD_BYTES)
    if head.startswith(b"PAR1"):
        return _open_parquet(path, name)
    if head.startswith(b"PK\x03\x04"):
        return _open_workbook(path, sheet, wanted, name)
    for magic, kind in _REFUSED.items():
        if head.startswith(magic):
            raise InputError(f"{name} is {kind}, which cannot be read. {_SAVE_AS}")
    if head[257:263] in (b"ustar\0", b"ustar "):
        raise InputError(f"{name} is a tar archive. Unpack it, and give the files inside.")
    encoding = encoding or encoding_of(head)
    start = head[:4096].decode(encoding, errors="ignore").lstrip("\ufeff \t\r\n")
    if re.match(r"\[\s*[{\[\]]|<[?!a-zA-Z][^,;\t]*>\s*<", start):
        kind = "one JSON array" if start[0] == "[" else "HTML or XML"
        raise InputError(f"{name} is {kind}, not a row a line. {_SAVE_AS}")
    if re.match(r'\{\s*"', start):
        return _open_json_lines(path, encoding, name, connection or sql.connect(), quick)
    return open_delimited(path, encoding, separator, wanted, name)


def _open_parquet(path: Path, name: str) -> Grid:
    def parquet(stream: pa.NativeFile) -> pyarrow.parquet.ParquetFile:
        whole = stream if stream.seekable() else pa.BufferReader(stream.read_buffer())
        return pyarrow.parquet.ParquetFile(whole, page_checksum_verification=True)

    def read() -> Iterator[Batch]:
        with open_bytes(path, name) as stream:
            row = 1
            for batch in parquet(stream).iter_batches(use_threads=False):
                yield Batch([_as_text(v) for v in batch.columns], row + np.arange(len(batch)))
                row += len(batch)

    with open_bytes(path, name) as stream:
        headers = parquet(stream).schema_arrow.names
    # pandas stores an index that is not a plain range under a name of this form.
    named = ["" if header.startswith("__index_level_") else tidy(header) for header in headers]
    return Grid(name, [Column(header) for header in named], read)


def _as_text(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _as_text(values.dictionary_decode())
    if pa.types.is_timestamp(kind):
        naive = values.cast(pa.timestamp(kind.unit)).cast(pa.timestamp("us"), safe=False)
        text = pc.replace_substring(naive.cast(pa.string()), ".000000", "")
        return pc.utf8_replace_slice(text, 99, 99, "Z") if kind.tz else text
    if pa.types.is_floating(kind) and kind != pa.float16():
        # Past its last exact whole number a float keeps its exponent, the mark of lost digits.
        floats = arrays.numpy(values, np.float64)
        is_small = np.abs(floats) < 2 ** (24 if kind == pa.float32() else 53)
        is_whole = is_small & (floats == np.rint(floats)) & arrays.present(values)
        wholes = pa.array(np.where(is_whole, floats, 0).astype(np.int64))
        text = pc.if_else(pa.array(is_whole), wholes.cast("string"), values.cast("string"))
        if (large := ~is_small & np.isfinite(floats)).any():
            marked = arrays.texts(
                np.format_float_scientific(x, min_digits=1) for x in floats[large]
            )
            text = pc.replace_with_mask(text, pa.array(large), marked)
        return text
    if pa.types.is_duration(kind):
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return _as_text(
            pc.divide(values.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
        )
    try:
        return values.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return arrays.texts(map(_cell_text, values.to_pylist()))


def _cell_text(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case bytes():
            return value.hex()
        case date() | time():
            return value.isoformat()
        case list() | dict():
            return json.dumps(value, default=str, ensure_ascii=False, separators=(",", ":"))
        case int() | float() if abs(value) >= 1e15:  # A spreadsheet keeps 15 digits.
            return f"{value:.14e}"
    return str(value)


def _row_text(row: Iterable[Any]) -> list[str]:
    cells = list(map(_cell_text, row))
    while cells and not cells[-1]:  # Formatting alone can stretch a row to the sheet's edge.
        cells.pop()
    return cells


def _open_workbook(path: Path, sheet: str | None, wanted: Collection[str], name: str) -> Grid:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles, which do not matter here.
            content = io.BytesIO(path.read_bytes())
            workbook = openpyxl.load_workbook(content, read_only=True, data_only=True)
            sheets = {}
            for page in workbook.worksheets:
                if page.title == sheet or (sheet is None and page.sheet_state == "visible"):
                    page.reset_dimensions()
                    sheets[page.title] = list(map(_row_text, page.values))
    except (KeyError, OSError):
        raise InputError(f"{name} is a zip archive, not a workbook. Unpack it.") from None
    except (zipfile.BadZipFile, SyntaxError, ValueError) as error:
        raise damaged(name, type(error).__name__) from None
    if sheet is not None and not sheets:
        raise InputError(f"{name} has no sheet {sheet!r}. {suggest(sheet, workbook.sheetnames)}")

    filled = {title: rows for title, rows in sheets.items() if any(map(any, rows))}
    grids = {title: _sheet_grid(rows, wanted, name) for title, rows in (filled or {"": []}).items()}
    hits = {t: sum(bool(positions(g.columns, h)) for h in wanted) for t, g in grids.items()}
    best = [title for title in grids if hits[title] == max(hits.values())]
    if len(best) > 1:
        raise InputError(
            f"{name} has several sheets that could be the table ({', '.join(best)}). "
            "Save the right one as a file of its own, or set `sheet`."
        )
    return grids[best[0]]


def _sheet_grid(rows: list[list[str]], wanted: Collection[str], name: str) -> Grid:
    columns, start, is_survey = find_header(rows[:SAMPLE_ROWS], wanted, name)
    check_width(len(columns), name)
    batch = from_rows(rows[start:], len(columns), start + 1)
    return Grid(name, columns, lambda: iter([batch]), is_survey=is_survey)


def _open_json_lines(
    path: Path, encoding: str, name: str, connection: duckdb.DuckDBPyConnection, quick: bool
) -> Grid:
    """DuckDB extracts each value as text, so an id is the same whether quoted or not."""

    def query(select: str, lines: pa.Array) -> list[pa.Array]:
        objects = "SELECT CASE WHEN line LIKE '{%' AND json_valid(line) THEN line END j FROM lines"
        with connection.cursor() as cursor:
            cursor.register("lines", pa.table({"line": lines}))
            table = cursor.sql(f"{select} FROM ({objects})").to_arrow_table()
        return [column.combine_chunks() for column in table.columns]

    def split(block: str) -> pa.Array:
        lines = pc.split_pattern(arrays.texts([block.removesuffix("\n") or " "]), "\n")
        return pc.utf8_trim_whitespace(lines.flatten())

    # A key may first appear on any line, so finding the columns takes a pass of its own.
    keys: dict[str, None] = {}
    for block in islice(text_blocks(path, encoding, name), 1 if quick else None):
        (found,) = query("SELECT json_keys(j)", split(block))
        keys |= dict.fromkeys(found.flatten().unique().to_pylist())
        check_width(len(keys), name)
    if not keys:
        raise InputError(f"{name} has no line that is a whole JSON object. {_SAVE_AS}")
    pointers = ", ".join(sql.literal("/" + k.replace("~", "~0").replace("/", "~1")) for k in keys)

    def read() -> Iterator[Batch]:
        first = 1
        for block in text_blocks(path, encoding, name):
            lines = split(block)
            (rows,) = query(f"SELECT json_extract_string(j, [{pointers}])", lines)
            is_object = arrays.present(rows)
            is_bad = ~is_object & arrays.matches(lines, ".")
            if is_bad[-1] and not block.endswith("\n"):
                raise damaged(name, f"its last line, {first + len(lines) - 1}, stops short")
            broken = [
                BadRow(first + int(i), "not a JSON object", lines[i].as_py())
                for i in np.flatnonzero(is_bad)
            ]
            flat = rows.flatten()
            starts = np.arange(0, len(flat), len(keys))
            cells = [flat.take(pa.array(starts + i)) for i in range(len(keys))]
            yield Batch(cells, first + np.flatnonzero(is_object), broken)
            first += len(lines)

    return _with_spellings_joined(Grid(name, [Column(tidy(key)) for key in keys], read))


def _with_spellings_joined(grid: Grid) -> Grid:
    """`userId` on some lines and `user_id` on others are one column, unless a line has both."""
    by_name: dict[str, list[int]] = {}
    for at, column in enumerate(grid.columns):
        by_name.setdefault(name_key(column.header), []).append(at)

    def overlap(group: list[int]) -> bool:
        filled = (sum(arrays.present(batch.cells[at]) for at in group) for batch in grid.read())
        return any(np.any(count > 1) for count in filled)

    groups = []
    for group in by_name.values():
        groups += [[at] for at in group] if len(group) == 1 or overlap(group) else [group]

    def read() -> Iterator[Batch]:
        for batch in grid.read():
            cells = [reduce(pc.coalesce, (batch.cells[at] for at in group)) for group in groups]
            yield Batch(cells, batch.lines, batch.broken)

    return Grid(grid.name, [grid.columns[group[0]] for group in groups], read)
