"""Operations on arrays that hold runs of related rows, such as one user's events."""

import numpy as np
import pandas as pd


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """True where any key differs from the row before."""
    starts = np.zeros(len(keys[0]), dtype=bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def first_of_run(starts: np.ndarray) -> np.ndarray:
    """For each row, the index at which its run starts."""
    return np.append(0, np.flatnonzero(starts)).take(np.cumsum(starts))


def sum_before(values: np.ndarray, first: np.ndarray) -> np.ndarray:
    """For each row, the sum of the earlier rows of its run. Unsigned sums wrap around."""
    before = np.cumsum(values) - values
    return before - before[first]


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
    key = code.astype(np.uint64)
    key *= np.uint64(0xD6E8FEB86659FD93)
    key += word
    # Left alone, pandas sizes its table for all rows to be distinct.
    return pd.factorize(key, size_hint=1024)[0].astype(np.int32)


def stable_order(keys: np.ndarray) -> np.ndarray:
    """`argsort(keys, kind="stable")` for unsigned 64-bit keys, several times faster.

    NumPy sorts 16-bit keys by radix. Two such passes over the leading 32 bits leave so little out
    of place that the last, exact sort is close to a scan.
    """
    leading = keys >> np.uint64(max(int(keys.max(initial=0)).bit_length() - 32, 0))
    order = np.argsort(leading.astype(np.uint16), kind="stable")
    high = (leading >> np.uint64(16)).astype(np.uint16)
    order = order[np.argsort(high[order], kind="stable")]
    return order[np.argsort(keys[order], kind="stable")]
