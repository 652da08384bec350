"""Numbering the distinct rows of integer columns."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Codes(NamedTuple):
    """A whole number from 0 to `size` - 1 for each row."""

    codes: np.ndarray
    size: int

    def at(self, rows: np.ndarray | slice) -> "Codes":
        return Codes(self.codes[rows], self.size)


def narrow(size: int) -> np.dtype:
    """The smallest type that holds codes up to `size`. Memory traffic is what grouping costs."""
    return np.min_scalar_type(-size - 1)


def group(columns: Iterable[Codes]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, numbered in the sort order of the columns, and a row from each group."""
    (key, size), *others = columns
    for codes, levels in others:
        if size * levels >= 2**62:
            key, rows = _rank(key, size)
            size = len(rows)
        size *= levels
        key = np.multiply(key, levels, dtype=narrow(size), casting="unsafe")
        key += codes
    return _rank(key, size)


def _rank(key: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    n = len(key)
    if size <= 4 * n:
        # A slot for each possible key needs no sort and no hash.
        slots = np.full(size, -1, narrow(n))
        slots[key] = np.arange(n, dtype=slots.dtype)
        used = np.flatnonzero(slots >= 0)
        rows = slots[used].astype(np.intp)
        ranks = np.empty(size, np.intp)
        ranks[used] = np.arange(len(used))
        return ranks[key], rows
    bits = n.bit_length()
    if size << bits < 2**63:
        # Sorting keys with the row number packed into them is several times faster than argsort.
        packed = key.astype(np.int64) << bits | np.arange(n)
        packed.sort()
        order, ordered = packed & (1 << bits) - 1, packed >> bits
    else:
        order = np.argsort(key)
        ordered = key[order]
    starts = np.ones(n, bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    ranks = np.empty(n, np.intp)
    ranks[order] = np.cumsum(starts) - 1
    return ranks, order[starts]
