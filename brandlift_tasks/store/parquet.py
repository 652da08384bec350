"""Small tables in the store, as Parquet with a checksum of the whole file in its footer.

Parquet's own checksums leave out the footer, which holds the columns' names and types.
"""

import zlib

import pyarrow as pa
import pyarrow.parquet as pq

from brandlift_tasks.store.files import Store

_LABEL, _DIGITS = "crc32:", 8


def encode(table: pa.Table, rows_per_group: int = 10_000) -> bytes:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema, compression="zstd") as writer:
        writer.write_table(table, rows_per_group)
        writer.add_key_value_metadata({"brandlift": _LABEL + "0" * _DIGITS})
    return _with_checksum(sink.getvalue().to_pybytes())


def decode(content: bytes, columns: list[str] | None = None) -> pa.Table:
    if content != _with_checksum(content):
        raise ValueError("the checksum differs")
    return pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)


def _with_checksum(content: bytes) -> bytes:
    start = content.rindex(_LABEL.encode()) + len(_LABEL)
    before, after = content[:start], content[start + _DIGITS :]
    return b"%s%08x%s" % (before, zlib.crc32(after, zlib.crc32(before)), after)


def write_parquet(store: Store, key: str, table: pa.Table) -> None:
    store.write(key, encode(table))


def read_parquet(store: Store, key: str, columns: list[str] | None = None) -> pa.Table:
    return store.load(key, lambda content: decode(content, columns))
