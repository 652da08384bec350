"""Keep a large log's peak memory near what is in use."""

import ctypes
import platform

import numpy as np
import psutil

_LARGE_BYTES = 2**24
# Released memory is slow to get back, so a smaller process keeps it.
_TIGHT_BYTES = 2e9


def joined(pieces: list[np.ndarray]) -> np.ndarray:
    """Empties `pieces`, to free their memory."""
    whole = np.concatenate(pieces)
    pieces.clear()
    if whole.nbytes > _LARGE_BYTES:
        release_memory()
    return whole


def release_memory() -> None:
    """glibc keeps freed blocks, which neither other threads nor large arrays can reuse."""
    if psutil.Process().memory_info().rss > _TIGHT_BYTES and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
