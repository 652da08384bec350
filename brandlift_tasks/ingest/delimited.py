"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from brandlift_tasks.errors import InputError
from brandlift_tasks.ingest import arrays, streams
from brandlift_tasks.ingest.grid import BadRow, Batch, Grid, check_width
from brandlift_tasks.ingest.header import SAMPLE_ROWS, find_header
from brandlift_tasks.limits import MAX_LINE_BYTES

_SEPARATORS = [",", ";", "\t", "|"]
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 25, 1_000
# With fewer rows than this, an odd last cell is no sign of a cut.
_ROWS_TO_JUDGE_BY = 30


def open_delimited(
    path: Path, encoding: str, separator: str | None, wanted: Collection[str], name: str
) -> Grid:
    with closing(streams.text_blocks(path, encoding, name)) as blocks:
        head = next(blocks, "")
    lines = list(islice(io.StringIO(head), 20 * SAMPLE_ROWS))
    separator = separator or _sniff(lines)
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    for row in islice(reader, SAMPLE_ROWS):
        rows.append(row)
        ends.append(reader.line_num)
    columns, start, is_survey = find_header(rows, wanted, name)
    check_width(len(columns), name)

    # Some programs end every row, or only the header, with a separator.
    named = max((i + 1 for i, column in enumerate(columns) if column.header), default=1)
    fitting = [row for row in rows[start:] if len(row) >= named and not any(row[named:])]
    usual = Counter(len(row) for row in fitting if any(row))
    whole = sum(len(row) == len(columns) for row in rows[start:])
    width = max(usual, key=usual.__getitem__, default=len(columns))
    width = width if usual[width] > whole else len(columns)

    header_lines = ends[start - 1]
    parser = _Parser(name, separator, width, padded=f"{separator} " in lines[header_lines - 1])
    skipped = sum(map(len, lines[:header_lines]))

    def read() -> Iterator[Batch]:
        if len(head) < streams.BLOCK_CHARACTERS - 1:  # The whole file: no need to open it again.
            return parser.batches(iter([head]), skipped, header_lines + 1)
        return parser.batches(streams.text_blocks(path, encoding, name), skipped, header_lines + 1)

    return Grid(name, columns[:width], read, separator, is_survey)


def _sniff(lines: list[str]) -> str:
    if stated := re.fullmatch(r'"?sep=([ -~\t])"?\s*', "".join(lines[:1])):
        return stated[1]
    filled = islice(filter(str.strip, lines), _SNIFFED_LINES)
    sample = "\n".join(line[:_SNIFFED_CHARACTERS].rstrip("\n") for line in filled)
    candidates = [mark for mark in _SEPARATORS if mark in sample]
    if len(candidates) < 2:
        return "".join(candidates) or ","
    import clevercsv  # Slow to load, and most logs leave it nothing to choose between.

    dialect = clevercsv.Sniffer().sniff(sample, candidates)
    return (dialect and dialect.delimiter) or ","


@dataclass
class _Parser:
    name: str
    separator: str
    width: int
    padded: bool

    def batches(self, blocks: Iterator[str], skipped: int, line: int) -> Iterator[Batch]:
        """Arrow parses a block at a time, which keeps every row's line number exact."""
        pending = ""
        for block in blocks:
            text, skipped = pending + block[skipped:], 0
            if not text:
                continue
            batch, count, is_open = self._parse(text, line)
            pending = ""
            if is_open:  # The block ends inside quotes, so its last row goes with the next.
                pending = text.split("\n", count)[-1]
                if len(pending) > MAX_LINE_BYTES:
                    break
            elif not text.endswith("\n"):
                self._check_last_line(batch, line + count - 1, text)
            line += count
            yield batch
        if pending:
            raise InputError(
                f"{self.name}, line {line}: a quote opens and does not close within the file or "
                f"{MAX_LINE_BYTES:,} bytes. If the file is half-written, deliver it again; "
                "otherwise close or remove the quote."
            )

    def _parse(self, text: str, line: int) -> tuple[Batch, int, bool]:
        """The whole rows, the number of lines that they take, and whether a quote is left open."""
        if self.padded:
            text = re.sub(f'(?<={re.escape(self.separator)}) +"', '"', text)
        misfits = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            misfits.append(row)
            return "skip"

        # The empty line added comes back as a row of its own unless a quote is open.
        data = (text + ("\n" if text.endswith("\n") else "\n\n")).encode()
        names = [str(i) for i in range(self.width)]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        cells = [_one_chunk(column) for column in table.columns]
        fits = np.ones(table.num_rows + len(misfits), bool)
        fits[[row.number - 1 for row in misfits]] = False
        breaks = np.zeros(len(fits), np.int64)
        breaks[~fits] = [row.text.count("\n") for row in misfits]
        swallowing = np.zeros(table.num_rows, bool)
        if '"' in text and data.count(b"\n") != len(fits):
            for values in cells:
                inside = arrays.numpy(pc.count_substring(values, "\n"))
                breaks[fits] += inside
                if inside.any() and self.width > 2:
                    marks = arrays.numpy(pc.count_substring(values, self.separator))
                    swallowing |= (inside > 0) & (marks >= inside * (self.width - 1))
        lines = line + np.arange(len(fits)) + np.cumsum(breaks) - breaks
        is_open = not fits[-1] or any(values[-1].is_valid for values in cells)

        broken = [
            bad
            for row in misfits
            if row.number < len(fits)
            for bad in self._misfit(row, int(lines[row.number - 1]))
        ]
        whole = lines[fits] < lines[-1]
        for at in np.flatnonzero(swallowing & whole):
            row_text = self.separator.join(values[at].as_py() or "" for values in cells)
            broken += _run_together(row_text, int(lines[fits][at]))
        count = int(whole.sum())
        batch = Batch([values[:count] for values in cells], lines[fits][:count], broken)
        return batch.select(~swallowing[:count]), int(lines[-1]) - line, is_open

    def _misfit(self, row: pyarrow.csv.InvalidRow, line: int) -> list[BadRow]:
        if not row.text.strip(self.separator + ' \t\0\x1a\xa0"'):
            return []
        if "\n" in row.text:
            return _run_together(row.text, line)
        amount = "fewer" if row.actual_columns < self.width else "more"
        return [BadRow(line, f"{amount} cells than the header", row.text)]

    def _check_last_line(self, batch: Batch, line: int, text: str) -> None:
        """A last line with no line end is common, but is also what a cut leaves."""
        is_short = any(bad.line == line and "fewer" in bad.reason for bad in batch.broken)
        is_row = len(batch.lines) > 0 and batch.lines[-1] == line
        has_text = text[text.rfind("\n") + 1 :].strip(self.separator + " \t")
        if is_short or (is_row and has_text and text[-1] != '"' and _is_cut(batch.cells[-1])):
            raise InputError(
                f"{self.name} looks half-written: its last line ({line}) stops short. Deliver it "
                "again, whole. If it is whole, end it with a line break."
            )


def _one_chunk(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _run_together(text: str, line: int) -> list[BadRow]:
    reason = "a stray quote runs lines together"
    return [BadRow(line + i, reason, part) for i, part in enumerate(text.split("\n"))]


def _is_cut(values: pa.Array) -> bool:
    """Whether the last value is shorter than a fixed width, or the start of a common label."""
    last = values[-1].as_py() or ""
    others = Counter(value or "" for value in values[-5_000:-1].to_pylist())
    if last in others or others.total() < _ROWS_TO_JUDGE_BY:
        return False
    widths = set(map(len, others))
    if len(widths) == 1 and len(last) < min(widths):
        return True
    is_label = not re.fullmatch(r"[-\d.,]+", last) and len(others) * 5 < others.total()
    return is_label and any(value.startswith(last) for value in others)
