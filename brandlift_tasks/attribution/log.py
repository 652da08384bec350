"""Read a log once, into blocks of whole users that are small enough to stay in cache."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from brandlift_tasks import sql
from brandlift_tasks.attribution.paths import BUNDLE_BITS, Paths
from brandlift_tasks.attribution.source import create_events_view, match_columns
from brandlift_tasks.attribution.spec import AttributionSpec
from brandlift_tasks.attribution.vocabulary import CONVERSION, NEAR, Vocabulary, build_vocabulary
from brandlift_tasks.errors import InputError
from brandlift_tasks.limits import MAX_LEVELS

BLOCK_EVENTS = 2**17
_BATCH_ROWS = 2**18
# Past this, threads mostly wait for the interpreter's lock.
_MAX_THREADS = 4

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Log:
    spec: AttributionSpec
    vocabulary: Vocabulary
    match_labels: list[str]
    blocks: list[Paths]
    unusable_rows: int  # with no user or no time
    threads: int

    def map(self, work: Callable[[Paths], Result]) -> list[Result]:
        return _in_threads(work, self.blocks, self.threads)

    @cached_property
    def last_time(self) -> int:
        return int(max((block.time.max() for block in self.blocks if len(block)), default=0))

    def kinds(self, paths: Paths) -> np.ndarray:
        return self.vocabulary.kind.take(paths.token)

    def channels(self, paths: Paths, rows: np.ndarray) -> np.ndarray:
        return self.vocabulary.channel.take(paths.token.take(rows))

    def within(self, paths: Paths, threshold: float) -> np.ndarray:
        """False for lost auctions that were not near at this threshold."""
        return paths.reach > self.spec.all_thresholds.index(threshold)

    def in_period(self, time: np.ndarray) -> np.ndarray:
        return (time >= self.spec.start_us) & (time < self.spec.end_us)

    def block_of(self, bundle: int) -> Paths:
        return self.blocks[bundle * len(self.blocks) >> BUNDLE_BITS]


def read_log(events: pd.DataFrame | Path, spec: AttributionSpec) -> Log:
    try:
        with sql.connect() as connection:
            create_events_view(connection, events, spec)
            vocabulary, rows = _register_tokens(connection)
            match_labels = _register_matches(connection, spec)
            ((threads,),) = connection.sql("SELECT current_setting('threads')").fetchall()
            # The buffer lets DuckDB scan on while a batch is being dealt.
            connection.execute(
                "SET preserve_insertion_order = false; SET streaming_buffer_size = '32MB'"
            )
            blocks = _read_blocks(connection.sql(_rows_query(spec)), rows, threads)
    except duckdb.OutOfMemoryException:
        raise
    except (duckdb.DataError, duckdb.ProgrammingError, duckdb.IOException) as error:
        # DuckDB's own message may quote a row, and with it a user id.
        raise InputError(
            f"Cannot read the events ({type(error).__name__}). Pass a DataFrame, or a Parquet"
            " file whose times are timestamps and whose values and scores are numbers."
        ) from None
    if any(np.isinf(block.amount).any() for block in blocks):
        raise InputError("A conversion value or an auction score is infinite. Correct or blank it.")
    return Log(spec, vocabulary, match_labels, blocks, rows - sum(map(len, blocks)), threads)


def _distinct(connection: duckdb.DuckDBPyConnection, columns: str, what: str) -> pa.Table:
    levels = connection.sql(
        f"SELECT {columns}, count(*) AS n FROM events"
        f" GROUP BY ALL ORDER BY ALL LIMIT {MAX_LEVELS + 1}"
    ).to_arrow_table()
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{what} take over {MAX_LEVELS:,} different values. Check that the right columns"
            " are named, and put numbers into a few buckets."
        )
    return levels


def _register_tokens(connection: duckdb.DuckDBPyConnection) -> tuple[Vocabulary, int]:
    levels = _distinct(connection, "event, channel", "The event and channel columns")
    spellings = list(zip(*levels.to_pydict().values(), strict=True))
    vocabulary, tokens = build_vocabulary(spellings)
    levels = levels.append_column("token", _narrow(tokens))
    connection.register("tokens", levels.append_column("kind", [vocabulary.kind[tokens]]))
    return vocabulary, sum(rows for _, _, rows in spellings)


def _register_matches(connection: duckdb.DuckDBPyConnection, spec: AttributionSpec) -> list[str]:
    if not spec.match_on:
        return [""]
    levels = _distinct(connection, ", ".join(match_columns(spec)), "The match_on columns")
    spelt = [
        ", ".join(
            f"{name}={(row[column] or '').strip().casefold()}"
            for name, column in zip(spec.match_on, match_columns(spec), strict=True)
        )
        for row in levels.to_pylist()
    ]
    labels, codes = np.unique(spelt, return_inverse=True)
    connection.register("matches", levels.append_column("code", _narrow(codes.tolist())))
    return labels.tolist()


def _narrow(codes: list[int]) -> pa.Array:
    return pa.array(codes, pa.uint8() if max(codes, default=0) < 256 else pa.uint16())


def _rows_query(spec: AttributionSpec) -> str:
    def join(table: str, columns: list[str]) -> str:
        equal = (f"events.{name} IS NOT DISTINCT FROM {table}.{name}" for name in columns)
        return f"JOIN {table} ON {' AND '.join(equal)}" if columns else ""

    # The slack lets 0.72 reach 0.8 of 0.9, as it does on paper.
    slack = "score + 1e-12 * abs(score)"
    reached = " + ".join(
        f"({slack} >= {float(threshold)}::DOUBLE * winning_score)::UTINYINT"
        for threshold in spec.all_thresholds
    )
    margin = "NULL" if spec.nearness_margin is None else float(spec.nearness_margin)
    return f"""
        SELECT
            {sql.id_hash("user_id")} AS user_hash,
            time,
            token,
            coalesce(CASE kind WHEN {CONVERSION} THEN value ELSE score END, 'NaN') AS amount,
            CASE WHEN kind <> {NEAR} OR {slack} + {margin}::DOUBLE >= winning_score
                      OR isnan(winning_score) THEN 255
                 ELSE coalesce({reached}, 255) END::UTINYINT AS reach,
            {"code" if spec.match_on else "0::UTINYINT"} AS match
        FROM events {join("tokens", ["event", "channel"])} {join("matches", match_columns(spec))}
        WHERE user_id <> '' AND time IS NOT NULL
    """


def _read_blocks(rows: duckdb.DuckDBPyRelation, count: int, threads: int) -> list[Paths]:
    """Deal rows to blocks by the leading bits of the user's hash, then sort each block."""
    bits = min((count // BLOCK_EVENTS).bit_length(), 8)
    with rows.to_arrow_reader(_BATCH_ROWS) as reader:
        pieces = [
            {field.name: [pa.array([], field.type).to_numpy()] for field in reader.schema}
            for _ in range(2**bits)
        ]
        for batch in reader:
            columns = {name: batch[name].to_numpy() for name in batch.schema.names}
            block = (columns["user_hash"] >> np.uint64(56)).astype(np.uint8) >> (8 - bits)
            order = np.argsort(block, kind="stable")
            members = np.split(order, np.searchsorted(block[order], np.arange(1, 2**bits)))
            for name, column in columns.items():
                for piece, member in zip(pieces, members, strict=True):
                    piece[name].append(column.take(member))

    def sort(piece: dict[str, list[np.ndarray]]) -> Paths:
        return Paths.from_rows(**{name: np.concatenate(piece.pop(name)) for name in list(piece)})

    return _in_threads(sort, pieces, threads)


def _in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> list[Result]:
    with ThreadPoolExecutor(min(threads, _MAX_THREADS)) as pool:
        return list(pool.map(work, items))
