"""Attribution beside one DuckDB window query for the paper's estimator.

python benchmarks/attribution_speed.py [EVENTS]

Both sides start from the same unsorted Parquet file, with the same DuckDB threads. `ratio` is
the peer's time over ours.
"""

import math
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from brandlift_tasks.attribution import attribute
from brandlift_tasks.simulate.paths import ChannelModel, simulate_paths

PEER = """
WITH steps AS (
    SELECT event[1] AS letter,
        coalesce(string_agg(event[1], '') OVER earlier, '') AS upstream,
        count(*) FILTER (event = 'conversion') OVER whole
            - count(*) FILTER (event = 'conversion') OVER earlier AS conversions,
        bool_or(event = 'impression') OVER whole AS exposed
    FROM read_parquet($file)
    WINDOW path AS (PARTITION BY user_id ORDER BY time, event),
        earlier AS (path ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
        whole AS (path ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
)
SELECT sum(credit) FROM (
    SELECT sum(conversions) FILTER (exposed)
        - count(*) FILTER (exposed) * avg(conversions) FILTER (NOT exposed) AS credit
    FROM steps
    WHERE (letter = 'i' AND NOT contains(upstream, 'i')) OR (letter = 'n' AND NOT exposed)
    GROUP BY upstream
)
"""
EVENTS_A_USER = 3.25


def write_log(file: Path, events: int) -> None:
    users, channels = math.ceil(events / EVENTS_A_USER), {"display": ChannelModel(auctions=3)}
    chunks = (
        simulate_paths(
            users=min(500_000, users - at), seed=at, first_user=at, channels=channels, scores=False
        ).events
        for at in range(0, users, 500_000)
    )
    first = pa.Table.from_pandas(next(chunks))
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first, row_group_size=122_880)
        for chunk in chunks:
            writer.write_table(pa.Table.from_pandas(chunk), row_group_size=122_880)


def best_of_two(work: Callable[[], float]) -> tuple[float, float]:
    seconds = []
    for _ in range(2):
        started = time.perf_counter()
        estimate = work()
        seconds.append(time.perf_counter() - started)
    return min(seconds), estimate


def measure(events: int = 10_000_000) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "events.parquet"
        write_log(file, events)

        def peer() -> float:
            with duckdb.connect() as connection:
                connection.execute("SET enable_progress_bar = false")
                return connection.execute(PEER, {"file": str(file)}).fetchall()[0][0]

        def ours(**settings) -> float:
            return attribute(file, **settings).table.set_index("method").incremental["udda_ni"]

        peer_s, expected = best_of_two(peer)
        rows = []
        for work, settings, target in (
            ("udda_ni point estimate", {"methods": ["udda_ni"], "replicates": 0}, 2.0),
            ("all methods, 100 replicates", {}, 0.5),
        ):
            ours_s, estimate = best_of_two(lambda settings=settings: ours(**settings))
            if not math.isclose(estimate, expected, rel_tol=1e-6):
                raise AssertionError(f"udda_ni is {estimate}, but the query gives {expected}")
            rows.append(
                {
                    "work": f"{work}, {events / 1e6:g}M events",
                    "ours_s": ours_s,
                    "peer": "DuckDB window query",
                    "peer_s": peer_s,
                    "ratio": peer_s / ours_s,
                    "target": target,
                }
            )
    return rows


if __name__ == "__main__":
    print(pd.DataFrame(measure(*map(int, sys.argv[1:2]))).round(2).to_string(index=False))
