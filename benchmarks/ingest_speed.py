"""Ingestion beside one DuckDB COPY with the same casts, row hash and sort."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb

from benchmarks.table import Row, best_of
from brandlift_tasks import sql
from brandlift_tasks.ingest import ParseSettings, parse_file
from brandlift_tasks.ingest.landing import ROW_GROUP_ROWS

SETTINGS = ParseSettings(table="impressions", timezone="UTC")


def write_log(connection: duckdb.DuckDBPyConnection, path: Path, rows: int) -> None:
    """An unsorted day of 100 campaigns, with about three impressions a user."""
    connection.execute(
        f"""COPY (
            SELECT TIMESTAMP '2026-03-01' + to_seconds(hash(i, 1) % 86400) AS time,
                md5(person::VARCHAR)[:16] AS user_id,
                'c-' || hash(person, 2) % 100 AS campaign_id,
                if(hash(person, 3) % 10 < 7, 'treatment', 'control') AS arm,
                arm = 'treatment' AND hash(i, 4) % 10 < 8 AS served,
                ['18-24', '25-34', '35-54', '55+'][1 + (hash(person, 5) % 4)::INT] AS age,
                ['female', 'male'][1 + (hash(person, 6) % 2)::INT] AS gender,
                ['phone', 'tablet', 'desktop'][1 + (hash(i, 7) % 3)::INT] AS device,
                hash(person, 8) % 40 AS other_ads
            FROM (SELECT i, hash(i) % {rows // 3 + 1} AS person FROM range({rows}) AS t(i))
        ) TO {sql.literal(path)} (FORMAT csv, COMPRESSION gzip)"""
    )


def copy_with_duckdb(connection: duckdb.DuckDBPyConnection, source: Path, target: Path) -> None:
    """The peer is told the dialect and types, checks nothing and writes no summary."""
    names = ["time", "user_id", "campaign_id", "arm", "served", "age", "gender", "device"]
    types = dict.fromkeys([*names, "other_ads"], "VARCHAR")
    types |= {"time": "TIMESTAMP", "served": "BOOLEAN"}
    connection.execute(
        f"""COPY (
            SELECT *, hash({", ".join(types)}) AS row_hash
            FROM read_csv({sql.literal(source)}, header = true, auto_detect = false,
                columns = {types})
            ORDER BY campaign_id, time
        ) TO {sql.literal(target)} (FORMAT parquet, ROW_GROUP_SIZE {ROW_GROUP_ROWS})"""
    )


def compare(work: str, rows: int, repeats: int, target: float | None) -> Row:
    with tempfile.TemporaryDirectory() as folder, sql.connect() as connection:
        source, out, rejects = (Path(folder, n) for n in ("log.csv.gz", "out.parquet", "bad.csv"))
        write_log(connection, source, rows)

        def ours() -> None:
            summary = parse_file(source, SETTINGS, out, rejects, name="log", connection=connection)
            assert summary.rows == rows

        seconds = best_of(repeats, ours)
        peer = best_of(repeats, lambda: copy_with_duckdb(connection, source, out))
    return Row(work, seconds, "DuckDB COPY", peer, within=target)


def measure() -> Iterator[Row]:
    yield compare("Ingest: 10M rows of gzipped CSV", 10_000_000, 2, 1.3)
    yield compare("Ingest: a file of 200 rows", 200, 100, None)
