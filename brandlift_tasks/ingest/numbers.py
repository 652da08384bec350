"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5 and 1 234,5."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from brandlift_tasks.ingest import arrays
from brandlift_tasks.ingest.cells import MAYBE_MISSING, NO, ODD_TEXT, YES, Unreadable, label, tidy
from brandlift_tasks.ingest.grid import Grid

NOT_A_NUMBER = "is not a number"
_CELLS_TO_JUDGE_BY = 2_000

_POINT_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
# Cells that show a file's decimal mark, and could be neither a version nor a list of codes.
_GROUPED = {".": r"^-?\d{1,3}(,\d{3})+\.\d+$", ",": r"^-?\d{1,3}(\.\d{3})+,\d+$"}
_LIKELY_DECIMAL_COMMA = r"^-?((0|\d{3,}),\d\d?|\d+,0\d?)$"
_ODD_NUMBER = r"^-?\.?$|[^-\d.]|.-|\..*\.|\d{300}"
_ODD_COVARIATE = (
    rf"{ODD_TEXT}|^[-+]?[\d.]*[, '][\d., ']*([eE][-+]?\d+)?$|^[-+]?\d+(\.\d{{3}}){{2,}}$"
    r"|^(?i:true|false|null|nan|\\n|#n/a|<na>|nat|n/?a|none|--?|\.)$"
)

_SPELLINGS = {
    mark: re.compile(
        rf"([-+]?)(\d*|[1-9]\d{{0,2}}([{group} '’])\d{{3}}(?:\3\d{{3}})*)"
        rf"(?:[{mark}](\d*))?([eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


class Ambiguous(Unreadable):
    """1,234 is a thousand times as much in London as in Berlin."""


def readings(cell: str) -> dict[str, str]:
    """The number in plain form under each decimal mark that fits it."""
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    found = {}
    for mark, spelling in _SPELLINGS.items():
        if (parts := spelling.fullmatch(cell)) and (parts[2] or parts[4]):
            whole = parts[2].replace(parts[3], "") if parts[3] else parts[2] or "0"
            fraction = f".{parts[4]}" if (parts[4] or "").strip("0") else ""
            found[mark] = parts[1].strip("+") + whole + fraction + (parts[5] or "")
    return found


def _bare(cell: str) -> str:
    """Unlike `label`, this keeps the zeros of 2.000, which may be two thousand."""
    return tidy(cell).strip("$€£¥ \xa0") if label(cell) else ""


@dataclass
class NumberStyle:
    """What the setting, and the file as a whole, say of the decimal mark."""

    grid: Grid
    decimal: str | None = None

    @cached_property
    def marks(self) -> set[str]:
        return {mark for mark, pattern in _GROUPED.items() if self._has(pattern)}

    @cached_property
    def hints_at_commas(self) -> bool:
        return self.grid.separator == ";" or self._has(_LIKELY_DECIMAL_COMMA)

    def _has(self, pattern: str) -> bool:
        return any(arrays.matches(values, pattern).any() for values in self._first_cells)

    @cached_property
    def _first_cells(self) -> list[pa.Array]:
        batch = next(self.grid.read(), None)
        return [values[:_CELLS_TO_JUDGE_BY] for values in batch.cells] if batch else []


@dataclass
class NumberColumn:
    """Reads a column's cells, looking at its other values only when one cell cannot tell."""

    scan: Callable[[], Iterable[pa.Array]]
    style: NumberStyle

    def odd_numbers(self, values: pa.Array) -> np.ndarray:
        return arrays.matches(values, _ODD_NUMBER) | self._doubtful_points(values)

    def odd_covariates(self, values: pa.Array) -> np.ndarray:
        return arrays.matches(values, _ODD_COVARIATE) | self._doubtful_points(values)

    def _doubtful_points(self, values: pa.Array) -> np.ndarray:
        found = arrays.matches(values, _POINT_EITHER_WAY)
        return found & (found.any() and self._mark_for(".") != ".")

    def number(self, cell: str) -> str:
        cell = _bare(cell)
        if not cell or cell.lower() in MAYBE_MISSING:
            return ""
        number = self._read(cell)
        if number is None or not math.isfinite(float(number)):
            raise Unreadable(NOT_A_NUMBER)
        return number

    def covariate(self, cell: str, *, stored: bool = True) -> str:
        """Any text, with numbers, booleans and missing values each spelled one way."""
        written, cell = tidy(cell), label(cell)
        if cell.lower() in ("true", "false"):
            return cell.lower()
        if cell.lower() in MAYBE_MISSING:
            return "" if self._has_no_labels else cell
        is_styled = re.search(r"[,' ]|[^ -~]|\..*\.", written) or (
            re.match(_POINT_EITHER_WAY, written) and self._mark_for(".") != "."
        )
        # Among labels, 10.200.100.250 is an address and 1,2 a list.
        if not (is_styled and readings(written) and self._has_no_labels):
            return cell
        try:
            return self._read(written) or cell
        except Ambiguous:
            if stored and "." in written:  # A study would refuse 1,234, but take 1.234 as it is.
                raise
            return written

    def _read(self, cell: str) -> str | None:
        found = readings(cell)
        if len(set(found.values())) < 2:
            return next(iter(found.values()), None)
        mark = self._mark_for(cell)
        if mark is None:
            raise Ambiguous("could have a decimal mark or a thousands separator")
        return found[mark]

    def _mark_for(self, cell: str) -> str | None:
        """The decimal mark by the setting, the column or the file; None if it is in doubt."""
        if given := self.style.decimal:
            return given if given in self._own_marks or not self._own_marks else None
        if marks := self._own_marks or self.style.marks:
            return min(marks) if len(marks) == 1 else None
        return "." if "." in cell and not self.style.hints_at_commas else None

    @cached_property
    def _own_marks(self) -> set[str]:
        for values in self.scan():
            telling = arrays.matches(values, "[.,]") & ~arrays.matches(values, _POINT_EITHER_WAY)
            cells = arrays.where(values, telling)[:_CELLS_TO_JUDGE_BY].to_pylist()
            found = (readings(_bare(cell)) for cell in cells)
            if marks := {mark for fits in found if len(fits) == 1 for mark in fits}:
                return marks
        return set()

    @cached_property
    def _has_no_labels(self) -> bool:
        """Whether the column holds numbers or yes and no, among which NA means missing."""
        for values in self.scan():
            if (
                cells := {label(cell).lower() for cell in values[:_CELLS_TO_JUDGE_BY].to_pylist()}
                - MAYBE_MISSING
                - {""}
            ):
                return cells <= YES | NO or all(map(readings, cells))
        return False
