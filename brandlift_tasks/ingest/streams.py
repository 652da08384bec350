"""A file's bytes, uncompressed, and its text in blocks of whole lines."""

import io
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import chardet
import pyarrow as pa

from brandlift_tasks.errors import InputError
from brandlift_tasks.limits import MAX_LINE_BYTES

HEAD_BYTES = 1 << 20
# No longer than the longest line allowed, so that only a block's last line needs measuring.
BLOCK_CHARACTERS = MAX_LINE_BYTES

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh9": "bz2"}
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@contextmanager
def open_bytes(path: Path, name: str) -> Iterator[pa.NativeFile]:
    """Arrow's decompressors check that a stream is whole, which DuckDB's do not for zstd."""
    if path.exists() and not path.is_file():
        raise InputError(f"{name} is a folder or a pipe. Give one saved file.")
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise InputError(f"Cannot open {name}: {error.strerror}. Check the path.") from None
    codec = next((codec for start, codec in _COMPRESSIONS.items() if magic.startswith(start)), None)
    try:
        with pa.input_stream(path.absolute(), compression=codec) as stream:
            yield stream
    except (OSError, pa.ArrowInvalid) as error:
        if getattr(error, "errno", None):  # The disk's fault, not the file's.
            raise
        raise damaged(name, str(error)) from None


def damaged(name: str, cause: str) -> InputError:
    return InputError(
        f"{name} is half-written or damaged ({cause.strip().splitlines()[0][:120]}). "
        "Deliver it again, whole."
    )


def encoding_of(head: bytes) -> str:
    found = chardet.detect(head, max_bytes=HEAD_BYTES, include_encodings=_ENCODINGS)["encoding"]
    return (found or "utf-8").replace("ascii", "utf-8")


def text_blocks(path: Path, encoding: str, name: str) -> Generator[str]:
    """Whole lines, each ending in \\n whatever it ended in, but perhaps the file's last."""
    with open_bytes(path, name) as stream:
        file = io.TextIOWrapper(stream, encoding=encoding)
        try:
            start = file.read(1).removeprefix("\ufeff")
            while block := start + file.read(BLOCK_CHARACTERS - 1):
                block += file.readline(MAX_LINE_BYTES + 1)
                if len(block[block.rfind("\n", 0, -1) + 1 :].encode()) > MAX_LINE_BYTES:
                    raise InputError(
                        f"{name} has a line of more than {MAX_LINE_BYTES:,} bytes, which is the "
                        "limit. Save it with one row a line."
                    )
                yield block
                start = ""
        except UnicodeError:
            raise InputError(
                f"{name} is not all {encoding} text: it is cut short, or is not a table, or has "
                "another encoding. Save it as CSV in UTF-8, or set `encoding`."
            ) from None
