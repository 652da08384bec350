"""Operations on arrays that hold runs of related rows, such as one user's events."""

import numpy as np
import pyarrow as pa

_PIECE = 2**18


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """True where any key differs from the row before."""
    starts = np.zeros(len(keys[0]), dtype=bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def first_of_run(starts: np.ndarray) -> np.ndarray:
    """For each row, the index at which its run starts."""
    return np.maximum.accumulate(np.arange(len(starts)) * starts)


def sum_before(values: np.ndarray, first: np.ndarray) -> np.ndarray:
    """For each row, the sum of the earlier rows of its run. Unsigned sums wrap around."""
    before = np.cumsum(values) - values
    return before - before.take(first)


def expand(first: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every index in each range [first, stop), as (the range's number, the index)."""
    lengths = stop - first
    owner = np.repeat(np.arange(len(first)), lengths)
    return owner, np.arange(len(owner)) + (stop - np.cumsum(lengths))[owner]


def scramble(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64: distinct numbers become distinct, random-looking 64-bit words."""
    words = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(multiplier)
    return words ^ (words >> np.uint64(31))


def moments(user: np.ndarray, time: np.ndarray) -> np.ndarray:
    """(user, time) pairs for `searchsorted`, which orders complex numbers part by part."""
    pairs = np.empty(len(user), dtype=np.complex128)
    pairs.real, pairs.imag = user, time
    return pairs


def number_pairs(word: np.ndarray, code: np.ndarray) -> np.ndarray:
    """Number distinct pairs of a random word and a small code, in order of first appearance."""
    key = word
    if code.any():
        key = np.multiply(code, 0xD6E8FEB86659FD93, dtype=np.uint64, casting="unsafe")
        key += word
    # Arrow numbers them in 32 bits, which halves the memory that pandas would take.
    return pa.array(key).dictionary_encode().indices.to_numpy()


def stable_order(keys: np.ndarray) -> np.ndarray:
    """`argsort(keys, kind="stable")` for unsigned 64-bit keys, several times faster.

    NumPy's plain sort is vectorized, so each key is sorted with its row number packed below it.
    If that pushes out a key's last bits, so little is out of place that an exact sort is a scan.
    """
    row_bits = len(keys).bit_length()
    dropped = max(int(keys.max(initial=0)).bit_length() + row_bits - 64, 0)
    packed = keys >> dropped << row_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    order = (packed & 2**row_bits - 1).view(np.int64)
    return order.take(np.argsort(keys.take(order), kind="stable")) if dropped else order


def sum_by_key(keys: np.ndarray, size: int, amounts: np.ndarray | None = None) -> np.ndarray:
    """`bincount` in pieces, since it first copies its arguments into 64-bit numbers."""
    totals = np.zeros(size, dtype=int if amounts is None else float)
    for first in range(0, len(keys), step := max(_PIECE, size)):
        piece = slice(first, first + step)
        totals += np.bincount(keys[piece], None if amounts is None else amounts[piece], size)
    return totals
