"""Arrow arrays from and to NumPy and lists.

`pa.array` and `pa.scalar` import pandas, which takes longer than reading a hundred small files,
so these build arrays from their buffers.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def texts(values: Iterable[str | None]) -> pa.Array:
    """A string array in which None and "" are null."""
    encoded = [(value or "").encode(errors="replace") for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [_bits(np.diff(offsets) > 0), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def repeated(value: str | None, count: int) -> pa.Array:
    return pa.repeat(texts([value])[0], count)


def arrow(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    buffers = [None if valid is None else _bits(valid), data]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def numpy(values: pa.Array, dtype: type = np.int64) -> np.ndarray:
    """Numbers, or text that spells them, with 0 for null."""
    numbers = pc.cast(values, pa.from_numpy_dtype(dtype))
    if numbers.null_count:
        numbers = numbers.fill_null(arrow(np.zeros(1, dtype))[0])
    return np.from_dlpack(numbers) if len(numbers) else np.zeros(0, dtype)


def mask(flags: pa.Array) -> np.ndarray:
    """Where `flags` is true, which null is not."""
    return numpy(flags, np.uint8).astype(bool)


def present(values: pa.Array) -> np.ndarray:
    return mask(values.is_valid()) if values.null_count else np.ones(len(values), bool)


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(values, pattern))


def where(values: pa.Array, wanted: np.ndarray) -> pa.Array:
    return values if wanted.all() else values.filter(arrow(wanted))


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
