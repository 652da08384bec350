"""Attribution beside one DuckDB window query for the paper's estimator.

Both sides start from the same unsorted Parquet file, with the same DuckDB threads.
"""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.table import Row, best_of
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
WINDOW_QUERY = "DuckDB window query"


def write_log(file: Path, events: int, channels: int = 1, auctions: float = 3) -> None:
    models = {f"channel {number}": ChannelModel(auctions=auctions) for number in range(channels)}

    def paths(users: int, first: int = 0) -> pa.Table:
        log = simulate_paths(
            users=users, seed=first, first_user=first, channels=models, scores=False
        )
        return pa.Table.from_pandas(log.events)

    sample = paths(10_000)
    users = math.ceil(events * 10_000 / len(sample) / 10)
    with pq.ParquetWriter(file, sample.schema) as writer:
        for part in range(10):
            writer.write_table(paths(users, part * users), row_group_size=122_880)


def query(file: Path) -> float:
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        return connection.execute(PEER, {"file": str(file)}).fetchall()[0][0]


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "events.parquet"

        def point_estimate() -> float:
            return attribute(file, methods=["udda_ni"], replicates=0).table["incremental"].item()

        def everything(repeats: int = 1) -> float:
            return best_of(repeats, lambda: attribute(file))

        write_log(file, 10_000_000)
        assert math.isclose(point_estimate(), query(file), rel_tol=1e-6)
        peer = (WINDOW_QUERY, best_of(5, lambda: query(file)))
        work = "Attribution: 10M events"
        yield Row(f"{work}, `udda_ni` alone", best_of(5, point_estimate), *peer, faster=2)
        yield Row(f"{work}, all methods, 100 replicates", everything(5), *peer, within=2)
        write_log(file, 10_000_000, auctions=100)
        peer = (WINDOW_QUERY, best_of(1, lambda: query(file)))
        yield Row(f"{work}, all methods, 100 auctions a user", everything(), *peer)
        # The query knows nothing of channels, so a user would run it once for each.
        write_log(file, 10_000_000, channels=10, auctions=1)
        peer = (f"{WINDOW_QUERY} × 10", 10 * best_of(1, lambda: query(file)))
        yield Row(f"{work}, all methods, 10 channels", everything(), *peer)
