"""Ingestion beside one DuckDB COPY with the same casts, row hash and sort.

Run: python benchmarks/ingest_speed.py [ROWS [SMALL_FILES]]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb

from brandlift_tasks import sql
from brandlift_tasks.ingest import ParseSettings, parse_file
from brandlift_tasks.ingest.landing import ROW_GROUP_ROWS

SETTINGS = ParseSettings(table="impressions", timezone="UTC")
SMALL_FILE_ROWS = 200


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


def seconds(work: Callable[[], object], times: int) -> float:
    start = time.perf_counter()
    for _ in range(times):
        work()
    return time.perf_counter() - start


def compare(work: str, rows: int, files: int, target: str) -> dict:
    with tempfile.TemporaryDirectory() as folder, sql.connect() as connection:
        source, out, rejects = (Path(folder, n) for n in ("log.csv.gz", "out.parquet", "bad.csv"))
        write_log(connection, source, rows)

        def ours() -> None:
            summary = parse_file(source, SETTINGS, out, rejects, name="log", connection=connection)
            assert summary.rows == rows

        ours_s = seconds(ours, files)
        peer_s = seconds(lambda: copy_with_duckdb(connection, source, out), files)
    return {
        "work": work,
        "ours_s": ours_s,
        "peer": "DuckDB COPY",
        "peer_s": peer_s,
        "ratio": ours_s / peer_s,
        "target": target,
    }


def measure(rows: int = 10_000_000, small_files: int = 10_000) -> list[dict]:
    """`ratio` is our time over the peer's, so smaller is better."""
    small = f"Ingest {small_files:,} files of {SMALL_FILE_ROWS} rows"
    return [
        compare(f"Ingest {rows:,} rows of gzipped CSV", rows, 1, "at most 1.3× the peer's time"),
        compare(small, SMALL_FILE_ROWS, small_files, "none"),
    ]


if __name__ == "__main__":
    for row in measure(*map(int, sys.argv[1:])):
        print(
            "{work}: {ours_s:.2f} s; {peer}: {peer_s:.2f} s; "
            "{ratio:.2f}× (target: {target})".format(**row)
        )
