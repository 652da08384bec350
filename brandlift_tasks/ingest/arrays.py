"""Shorthands between Arrow arrays and NumPy masks."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def texts(values: Iterable[str | None]) -> pa.Array:
    """A string array in which None and "" are null."""
    # JSON can spell half an emoji, which UTF-8 cannot.
    return pa.array([v.encode(errors="replace") if v else None for v in values], pa.string())


def repeated(value: str | None, count: int) -> pa.Array:
    return pa.repeat(texts([value])[0], count)


def numpy(values: pa.Array, dtype: type = np.int64) -> np.ndarray:
    """Numbers, or text that spells them, with 0 for null."""
    numbers = values.cast(pa.from_numpy_dtype(dtype))
    return (numbers.fill_null(0) if numbers.null_count else numbers).to_numpy()


def mask(flags: pa.Array) -> np.ndarray:
    """Where `flags` is true, which null is not."""
    return numpy(flags, np.uint8).astype(bool)


def present(values: pa.Array) -> np.ndarray:
    return mask(values.is_valid()) if values.null_count else np.ones(len(values), bool)


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(values, pattern))


def where(values: pa.Array, wanted: np.ndarray) -> pa.Array:
    return values if wanted.all() else values.filter(wanted)
