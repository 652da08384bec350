"""Cells of text made regular: ids, labels and plain text.

Each kind is a plain function of one cell. `Cleaner` calls it once for each distinct value of a
batch, and only for the odd ones that it might change, so a clean log never reaches Python.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from brandlift_tasks.ingest import arrays
from brandlift_tasks.ingest.settings import EVENTS, name_key

# Spellings of a missing value that are never a real label. "NA" may be a country.
MISSING = {"null", "nan", "\\n", "#n/a", "<na>", "nat"}
MAYBE_MISSING = {"na", "n/a", "none", "-", "--", "."}
YES = {"true", "t", "yes", "y", "1"}
NO = {"false", "f", "no", "n", "0"}

ODD_TEXT = r"^$|^ | $|[^ -~]|\.0+$"
ODD_ID = ODD_TEXT + r'|^-?\d[\d.,]*[eE][-+]?\d+$|^="|^(?i:null|nan|\\n|#n/a|<na>|nat)$'
ODD_USER_ID = ODD_ID + r"|^[-0]+$|^(-1|\.)$|^(?i:n/?a|none|undefined|unknown|\(not set\))$"

_ARMS = dict.fromkeys(["treatment", "treated", "test", "exposed"], "treatment")
_ARMS |= dict.fromkeys(["control", "holdout"], "control")
_EVENTS = {name_key(name): name for name in EVENTS}
_ANONYMOUS = MAYBE_MISSING | {"-1", "undefined", "unknown", "(not set)"}


class Unreadable(Exception):
    """Says what is wrong with a cell, never what it holds."""


class Cleaned(NamedTuple):
    """A column's values, and for each reason the rows that could not be read."""

    values: pa.Array
    faults: dict[str, np.ndarray]


@dataclass
class Cleaner:
    clean: Callable[[str], str]
    # A pattern or function that finds every value that `clean` may change or refuse.
    odd: str | Callable[[pa.Array], np.ndarray] | None = None
    kind: pa.DataType = field(default_factory=pa.string)
    # From `folded` values of the file to ours.
    renames: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, values: pa.Array) -> Cleaned:
        if "" in self.renames:
            values = values.fill_null("")
        encoded = values.dictionary_encode()
        distinct = encoded.dictionary
        is_odd = np.ones(len(distinct), bool)
        if self.odd and not self.renames:
            is_odd = (
                self.odd(distinct) if callable(self.odd) else arrays.matches(distinct, self.odd)
            )
        if not is_odd.any() and self.kind == pa.string():
            return Cleaned(values, {})
        cleaned, refused = [], dict[str, list[int]]()
        odd = arrays.where(distinct, is_odd).to_pylist()
        for at, cell in zip(np.flatnonzero(is_odd).tolist(), odd, strict=True):
            try:
                cell = self.renames.get(folded(cell), cell) if self.renames else cell
                cleaned.append(self.clean(cell))
            except Unreadable as reason:
                cleaned.append("")
                refused.setdefault(str(reason), []).append(at)
        if cleaned:
            distinct = pc.replace_with_mask(distinct, pa.array(is_odd), arrays.texts(cleaned))
        faults = {
            reason: np.isin(arrays.numpy(encoded.indices), at) & arrays.present(values)
            for reason, at in refused.items()
        }
        return Cleaned(distinct.cast(self.kind).take(encoded.indices), faults)


def clean_unique_ids(values: pa.Array) -> Cleaned:
    """For users' and events' ids, which repeat too little to gain from finding distinct values."""
    is_odd = arrays.matches(values, ODD_USER_ID)
    if not is_odd.any():
        return Cleaned(values, {})
    cleaned, faults = Cleaner(user_id)(values.filter(is_odd))
    for reason, among_odd in faults.items():
        faults[reason] = is_odd.copy()
        faults[reason][is_odd] = among_odd
    return Cleaned(pc.replace_with_mask(values, pa.array(is_odd), cleaned), faults)


def tidy(cell: str) -> str:
    """Without the padding around it, with plain spaces, and with accents composed."""
    cell = cell.replace("\xa0", " ").replace("\u202f", " ")
    return unicodedata.normalize("NFC", cell.strip().strip("\0\ufeff\u200b").strip())


def text(cell: str) -> str:
    """A whole number reads the same whether or not it passed through a float: 3.0 is 3."""
    cell = tidy(cell)
    whole = re.fullmatch(r"(-?\d+)\.0+", cell)
    return whole[1] if whole else cell


def folded(cell: str) -> str:
    """What two spellings of one keyword share."""
    return text(unicodedata.normalize("NFKC", cell)).casefold()


def label(cell: str) -> str:
    cell = text(cell)
    return "" if cell.lower() in MISSING else cell


def identifier(cell: str) -> str:
    cell = tidy(cell)
    if guarded := re.fullmatch(r'="(.*)"', cell):  # How exports keep spreadsheets off an id.
        cell = guarded[1]
    if re.fullmatch(r"\de\+0\d", cell):  # R writes 100000, and only round numbers, like this.
        return str(int(float(cell)))
    # 12e45678 has no point and no sign: it is a hexadecimal id.
    has_exponent = re.fullmatch(r"-?\d([.,]\d+[eE][-+]?|[eE]\+)\d+", cell)
    if has_exponent or (re.fullmatch(r"-?\d+\.0", cell) and abs(float(cell)) >= 2**53):
        raise Unreadable("lost digits on its way through a float or a spreadsheet")
    return label(cell)


def user_id(cell: str) -> str:
    """Empty for the stand-ins that platforms write when they do not know the user."""
    cell = identifier(cell)
    return "" if not cell.strip("0-") or cell.lower() in _ANONYMOUS else cell


def arm(cell: str) -> str:
    key = name_key(label(cell))
    if key and key.removesuffix("group") not in _ARMS:
        raise Unreadable("is neither treatment nor control")
    return _ARMS.get(key.removesuffix("group"), "")


def event(cell: str) -> str:
    return _EVENTS.get(name_key(cell)) or label(cell).lower()


def flag(cell: str) -> str:
    key = folded(label(cell))
    if key and key not in YES | NO | MAYBE_MISSING:
        raise Unreadable("is neither true nor false")
    return "true" if key in YES else "false" if key in NO else ""
