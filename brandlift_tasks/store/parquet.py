"""Small tables in the store, as Parquet with page checksums."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from brandlift_tasks.store.files import Store


def write_parquet(store: Store, key: str, table: pa.Table, rows_per_group: int = 10_000) -> None:
    with store.creating(key) as draft:
        pq.write_table(
            table,
            draft,
            compression="zstd",
            row_group_size=rows_per_group,
            write_page_checksum=True,
        )


def read_parquet(store: Store, key: str, columns: list[str] | None = None) -> pa.Table:
    content = io.BytesIO(store.read(key))
    return pq.ParquetFile(content, page_checksum_verification=True).read(columns, use_threads=False)
