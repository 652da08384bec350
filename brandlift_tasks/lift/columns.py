"""Reading a column through its distinct values, so that its dtype and spelling do not matter."""

import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from brandlift_tasks.errors import MOST_LABELS, InputError, suggest
from brandlift_tasks.lift.grouping import Codes, look_up, narrow, rank_numbers
from brandlift_tasks.lift.spec import fold

FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), True)
FLAGS |= dict.fromkeys(("0", "false", "f", "no", "n"), False)
# How programs write a missing value. "None" and "N/A" can be answers, but are never numbers.
BLANKS = ("", "na", "nan", "null", "<na>", "\\n")
NO_NUMBER = (*BLANKS, "none", "n/a")
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)$"
_WHOLE = r"^(-?\d+)\.0+$"
_HEAD = 4096


def find_column(frame: pd.DataFrame, name: str) -> pd.Series:
    names = list(frame.columns)
    found = [n for n in names if n == name] or [n for n in names if fold(n) == fold(name)]
    if not found:
        raise InputError(f"There is no column {name!r}. {suggest(name, names)}")
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are called {name!r}. Rename all but one.")
    return frame[found[0]]


def listed(values: Iterable[object], most: int = 6) -> str:
    shown = [repr(str(value)[:40]) for value in values]
    if len(shown) > MOST_LABELS:
        return f"{len(shown):,} different values"
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def key_of(value: object) -> str:
    """The form in which a setting, such as the treated arm, is compared with a column's values."""
    return re.sub(_WHOLE, r"\1", fold(value))


class Column:
    """The distinct values that a column's rows hold, and which row holds which."""

    def __init__(self, series: pd.Series) -> None:
        self.name = str(series.name)
        self._codes, values = _factorize(series)
        self._used = np.zeros(len(values) + 1, bool)
        # The first rows often show that every value is in use, which saves a pass.
        self._used[self._codes[:_HEAD]] = True
        if not self._used[:-1].all():
            for piece in np.array_split(self._codes, len(series) // _HEAD // 8 + 1):
                self._used[piece.astype(np.intp)] = True
        self._used[-1] = False
        self._values = values if self._used[:-1].all() else values[self._used[:-1]]

    def __len__(self) -> int:
        return len(self._values)

    def spread(self, per_value: np.ndarray, missing: float) -> np.ndarray:
        """Give each row the entry of its value."""
        table = np.full(len(self._used), missing, per_value.dtype)
        table[self._used] = per_value
        return look_up(table, self._codes)

    def unknown(self) -> np.ndarray | None:
        """Whether each row lacks a value, or None if none does."""
        numbers, stray = self.parsed
        blank = np.isnan(numbers) & ~stray
        return self.spread(blank, True) if blank.any() or self._codes.min(initial=0) < 0 else None

    def tally(self, rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Users among `rows` for each value, and last for those with none."""
        size = len(self._used)
        totals = np.bincount(self._codes[rows].astype(np.intp) % size, counts, size)
        return np.append(totals[self._used], totals[-1])

    @cached_property
    def text(self) -> pa.Array:
        return _spell(self._values)

    @cached_property
    def keys(self) -> list[str]:
        return [text.lower() for text in self.text.to_pylist()]

    @cached_property
    def parsed(self) -> tuple[np.ndarray, np.ndarray]:
        """Each value as a number or NaN, and whether it is neither a number nor a blank."""
        if self._values.dtype.kind in "iuf":
            numbers = self._values.to_numpy(float)
            return numbers, np.isinf(numbers)
        text = pc.utf8_lower(self.text)
        digits = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None)
        numbers = digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
        blank = pc.is_in(text, pa.array(NO_NUMBER)).to_numpy(zero_copy_only=False)
        return numbers, ~np.isfinite(numbers) & ~blank

    def examples(self, chosen: np.ndarray) -> str:
        return listed(sorted(self.text.filter(pa.array(chosen)).to_pylist()))

    def numbers(self, role: str, fix: str = "Correct or empty them.") -> np.ndarray:
        numbers, stray = self.parsed
        if stray.any():
            raise InputError(
                f"The {role} {self.name!r} must hold plain numbers, but has "
                f"{self.examples(stray)}. {fix}"
            )
        return numbers

    def flags(self, role: str, fix: str = "Correct or empty them.") -> np.ndarray:
        """1 for yes, 0 for no and NaN for a blank, for each value."""
        stray = np.array([key not in FLAGS and key not in NO_NUMBER for key in self.keys], bool)
        if stray.any():
            raise InputError(
                f"The {role} {self.name!r} must hold yes/no, true/false or 1/0, but has "
                f"{self.examples(stray)}. {fix}"
            )
        return np.array([FLAGS.get(key, np.nan) for key in self.keys], float)

    def identifiers(self, role: str) -> Codes:
        """Rows numbered by the sort order of their text, in which case counts."""
        ranks = pc.rank(self.text, tiebreaker="dense").to_numpy().astype(np.int64) - 1
        ranks[pc.equal(self.text, "").to_numpy(zero_copy_only=False)] = -1
        codes = self.spread(ranks.astype(narrow(len(self))), -1)
        if blank := np.count_nonzero(codes < 0):
            raise InputError(
                f"The {role} {self.name!r} is empty in {blank:,} rows. Fill it or leave them out."
            )
        return Codes(codes, int(ranks.max(initial=0)) + 1)


def _factorize(series: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Codes, with -1 for a missing value, into values of which some may be unused."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array.codes, series.array.categories
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biu" and len(series):
        whole = series.to_numpy()
        if whole.dtype == bool:
            return whole.view(np.int8), pd.Index([False, True])
        if whole.min() >= 0 and (top := int(whole.max())) < len(whole):
            return whole.astype(narrow(top)), pd.Index(np.arange(top + 1))
    if series.dtype == float and series.iloc[:_HEAD].nunique() > _HEAD // 2:
        # Hashing gains nothing where few values repeat, and they have to be sorted anyway.
        missing = series.isna().to_numpy()
        numbers = np.where(missing, 0, series)
        ranks, rows = rank_numbers(numbers)
        ranks[missing] = -1
        return ranks, pd.Index(numbers[rows])
    try:
        return pd.factorize(series)
    except (TypeError, pa.ArrowNotImplementedError):
        raise InputError(
            f"The column {series.name!r} holds lists or records. Give one value a row, joining "
            "the choices of a multi-select answer with commas."
        ) from None


def _spell(values: pd.Index) -> pa.Array:
    """Values as trimmed text, in which 1, 1.0 and "1.0" are all "1"."""
    if values.dtype.kind in "iu":
        return pa.array(values.to_numpy()).cast(pa.string())
    if isinstance(values.dtype, pd.StringDtype) and len(values):
        text = pa.table([values.array], ["text"])[0].combine_chunks()
    else:
        text = pa.array([str(value) for value in values], pa.string())
    text = pc.utf8_trim_whitespace(text)
    return pc.replace_substring_regex(text, _WHOLE, r"\1")
