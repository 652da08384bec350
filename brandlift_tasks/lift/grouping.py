"""Numbering the distinct rows of integer columns."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

_PIECE = 32_768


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
        key = np.multiply(key, levels, dtype=narrow(max(size, levels)), casting="unsafe")
        key += codes
    return _rank(key, size)


def rank_numbers(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `group`, for floats without NaN, whose bits can be made to sort as they do."""
    bits = (numbers + 0.0).view(np.int64)
    return _rank((bits ^ (bits >> 63 | np.int64(-(2**63)))).view(np.uint64), 2**64)


def look_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`table[codes]`, in pieces whose indices NumPy can widen without leaving the cache."""
    found = np.empty(len(codes), table.dtype)
    for first in range(0, len(codes), _PIECE):
        piece = slice(first, first + _PIECE)
        table.take(codes[piece], out=found[piece], mode="wrap")
    return found


def summing(row: np.ndarray, entry: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """The matrix that adds each `entry` of a vector into its `row`."""
    return sparse.csr_array((np.ones(len(row), np.float32), (row, entry)), shape=shape)


def _rank(key: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    n = len(key)
    if size <= max(4 * n, _PIECE):
        # A slot for each possible key needs no sort and no hash.
        slots = np.full(size, -1, narrow(n))
        for first in range(0, n, _PIECE):
            piece = key[first : first + _PIECE].astype(np.intp)
            slots[piece] = np.arange(first, first + len(piece), dtype=slots.dtype)
        used = np.flatnonzero(slots >= 0)
        rows = slots[used].astype(np.intp)
        ranks = np.empty(size, np.intp)
        ranks[used] = np.arange(len(used))
        return look_up(ranks, key), rows
    # NumPy sorts 16-bit digits by radix, which is several times faster than comparing keys.
    bits = (size - 1).bit_length()
    shifts = range(max(bits - 32, 0), bits, 16)
    order = np.lexsort([(key >> shift).astype(np.uint16) for shift in shifts])
    ordered = key[order]
    if bits > 32:
        # The leading bits leave little for a merge sort to do.
        rest = np.argsort(ordered, kind="stable")
        order, ordered = order[rest], ordered[rest]
    starts = np.ones(n, bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    ranks = np.empty(n, np.intp)
    ranks[order] = np.cumsum(starts) - 1
    return ranks, order[starts]
