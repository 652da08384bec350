"""Decides from its cells whether a column of a user's own holds numbers, booleans or text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from brandlift_tasks.errors import InputError
from brandlift_tasks.ingest import arrays, cells, numbers

_ID_LIKE = r"^-?(0\d+|\d{16,})$"
_NUMBER_LIKE = r"^[^\pL\pN]*\pN[^\pL:/-]*([eE][-+]?\d+)?$"
_FAILED_NUMBER = r"^(#[A-Z/0]+[!?]|[-+]?(?i:inf(inity)?|∞))$"
# With this many different numbers to each word, a column is no list of codes such as 1, 2 and 3+.
_NUMBERS_PER_SLIP = 20


class FreeColumn:
    """Masks here run over the column's distinct values, not its rows."""

    def __init__(
        self, style: numbers.NumberStyle, at: int, values: pa.Array, lines: np.ndarray
    ) -> None:
        self.grid, self.header, self.lines = style.grid, style.grid.columns[at].header, lines
        encoded = values.dictionary_encode()
        self.distinct, self.codes = encoded.dictionary, encoded.indices
        self.numbers = numbers.NumberColumn(lambda: [self.distinct], style)

    def typed(self, *, as_text: bool) -> pa.Array:
        """A cell that spoils a column of numbers is an error."""

        def word(cell: str) -> str:
            if cells.label(cell).lower() in cells.MAYBE_MISSING:
                return self.numbers.covariate(cell)
            return cells.identifier(cell) if as_text else cells.label(cell)

        words, faults = cells.Cleaner(word, cells.ODD_USER_ID)(self.distinct)
        for reason, bad in faults.items():
            raise self._refusal(bad, f"{reason}. Export it as text.")
        return (words if as_text else self._inferred(words)).take(self.codes)

    def _inferred(self, words: pa.Array) -> pa.Array:
        filled = arrays.present(words)
        has_lists = self.grid.is_survey and arrays.matches(words, r"^\d+(,\d+)+$").any()
        if has_lists or arrays.matches(words, _ID_LIKE).any():
            return words
        if filled.any() and arrays.matches(words, "^(?i:true|false)$")[filled].all():
            return pc.equal(pc.utf8_lower(words), "true")
        like_numbers = arrays.matches(words, _NUMBER_LIKE)
        if filled.any() and not like_numbers.any():
            return words
        if not self._are_slips(filled & ~like_numbers, words):
            return words

        read = cells.Cleaner(self.numbers.number, self.numbers.odd_numbers, pa.float64())
        figures, faults = read(self.distinct)
        if (bad := faults.get(numbers.NOT_A_NUMBER)) is not None:
            if not self._are_slips(bad, words):
                return words
            raise self._refusal(bad, "is not a number, unlike the rest of its column. Correct it.")
        for reason, bad in faults.items():
            cell = self.distinct[int(bad.argmax())].as_py()
            fix = "Write numbers as in 1234.5, or give the decimal mark (`lift` takes --decimal)."
            raise self._refusal(bad, f"is {cell}, which {reason}. {fix}")
        floats = arrays.numpy(figures, np.float64)
        is_whole = (floats == np.rint(floats)).all() and (np.abs(floats) < 2**53).all()
        return figures.cast(pa.int64()) if is_whole and filled.any() else figures

    def _are_slips(self, bad: np.ndarray, words: pa.Array) -> bool:
        """Whether these values are faults in a column of numbers, rather than labels."""
        bad = bad & ~arrays.matches(words, _FAILED_NUMBER)
        slips, filled = self._rows(bad).sum(), self._rows(arrays.present(words)).sum()
        is_rare = slips <= 1 or len(words) > _NUMBERS_PER_SLIP * bad.sum()
        return bool(is_rare and slips * 5 <= filled)

    def _rows(self, chosen: np.ndarray) -> np.ndarray:
        return arrays.mask(pa.array(chosen).take(self.codes))

    def _refusal(self, bad: np.ndarray, cause: str) -> InputError:
        line = self.lines[self._rows(bad)][0]
        return InputError(f"{self.grid.name}, line {line}: {self.header} {cause}")
