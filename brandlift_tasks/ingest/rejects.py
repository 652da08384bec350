"""The file of rows that could not be read."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from brandlift_tasks.ingest import arrays
from brandlift_tasks.ingest.grid import BadRow

_SCHEMA = pa.schema({"file": "string", "line": "int64", "reason": "string", "text": "string"})
_LINES_NAMED = 5
_FIXES = {
    "is not a date and time": "set `time_format` (a pattern, 'epoch' or 'excel')",
    "is neither treatment nor control": "map the file's values under `values.arm`",
    "is neither true nor false": "map the file's values under `values.served`",
    "a thousands separator": "set `decimal`, or write all of the column's numbers as in 1234.5",
    "a spreadsheet": "export ids as text",
    "cells than the header": "quote cells that hold the separator, or set `separator`",
}


class Rejects:
    """Writes CSV if `path` ends in .csv, else Parquet, and nothing until there is a row."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.reasons: Counter[str] = Counter()
        self._first_lines: dict[str, list[int]] = {}
        self._writer: pyarrow.csv.CSVWriter | pyarrow.parquet.ParquetWriter | None = None

    def add(self, rows: list[BadRow]) -> None:
        if not rows:
            return
        for row in rows:
            self.reasons[row.reason] += 1
            if self.reasons[row.reason] <= _LINES_NAMED:
                self._first_lines.setdefault(row.reason, []).append(row.line)
        is_csv = self.path.suffix.lower() == ".csv"
        if self._writer is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            writer = pyarrow.csv.CSVWriter if is_csv else pyarrow.parquet.ParquetWriter
            self._writer = writer(str(self.path.absolute()), _SCHEMA)
        shown = _inert if is_csv else str
        columns = [
            arrays.repeated(shown(self.name), len(rows)),
            pa.array(np.array([row.line for row in rows], np.int64)),
            arrays.texts(row.reason for row in rows),
            arrays.texts(shown(row.text) for row in rows),
        ]
        self._writer.write_table(pa.Table.from_arrays(columns, schema=_SCHEMA))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def describe(self) -> str:
        """Each reason with its first lines and, where a setting may help, the fix."""
        parts = []
        for reason, count in self.reasons.most_common():
            lines = ", ".join(map(str, self._first_lines[reason]))
            more = f" and {count - _LINES_NAMED:,} more" if count > _LINES_NAMED else ""
            fix = next((f": {fix}" for end, fix in _FIXES.items() if reason.endswith(end)), "")
            parts.append(f"{reason} (line{'s' * (count > 1)} {lines}{more}){fix}")
        return "; ".join(parts)


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" + text if re.match(r"\s*[=+\-@]|[\t\r]", text) else text
