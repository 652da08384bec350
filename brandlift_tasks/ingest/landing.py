"""One landing file to one sorted, typed Parquet file."""

import glob
from collections.abc import Generator
from contextlib import closing
from hashlib import blake2b
from pathlib import Path

import duckdb
import pyarrow as pa

from brandlift_tasks import sql
from brandlift_tasks.errors import InputError
from brandlift_tasks.ingest.containers import open_grid
from brandlift_tasks.ingest.grid import read_ahead
from brandlift_tasks.ingest.layout import Layout, wanted_headers
from brandlift_tasks.ingest.rejects import Rejects
from brandlift_tasks.ingest.rows import RowReader
from brandlift_tasks.ingest.settings import ParseSettings, name_key
from brandlift_tasks.ingest.summary import FileSummary, KeyDay

ROW_GROUP_ROWS = 32_768


def check_header(source: Path, settings: ParseSettings, *, name: str) -> list[str]:
    """The columns that `parse_file` would store, from the start of the file alone."""
    return [*_layout(source, settings, name, None, quick=True).stored, "row_hash"]


def parse_file(
    source: Path,
    settings: ParseSettings,
    target: Path,
    rejects: Path,
    *,
    name: str,
    connection: duckdb.DuckDBPyConnection | None = None,
    day_zone: str = "UTC",
) -> FileSummary:
    """Write the readable rows to `target`, and the others, if any, to `rejects`.

    A file that cannot be read as a whole, or has no readable row, is an `InputError` and leaves
    neither file behind. The summary counts rows by their day in `day_zone`.
    """
    set_aside = Rejects(rejects, name)
    return convert(source, settings, target, set_aside, connection or sql.connect(), day_zone)


def convert(
    source: Path,
    settings: ParseSettings,
    target: Path,
    rejects: Rejects,
    connection: duckdb.DuckDBPyConnection,
    day_zone: str = "UTC",
) -> FileSummary:
    layout = _layout(source, settings, rejects.name, connection)
    reader = RowReader(layout, rejects)
    key = "advertiser_id" if settings.table == "events" else "campaign_id"
    order = [column for column in (key, "time") if column in layout.stored]
    try:
        with closing(rejects):
            _write(reader, order, target, connection)
        counts = _counts(target, key, order, day_zone, connection)
        if rejects.reasons and not counts and not reader.skipped:
            raise InputError(f"{rejects.name} has no row that can be read: {rejects.describe()}.")
    except BaseException:
        target.unlink(missing_ok=True)
        rejects.path.unlink(missing_ok=True)
        raise
    return FileSummary(
        rows=sum(count.rows for count in counts),
        rejected=rejects.reasons.total(),
        anonymous=sum(count.anonymous for count in counts),
        skipped=reader.skipped,
        reasons=dict(rejects.reasons),
        columns=[*layout.stored, "row_hash"],
        counts=counts,
    )


def scan(path: Path) -> str:
    """SQL that reads this one Parquet file, whatever is in its path."""
    pattern = sql.literal(glob.escape(str(path.absolute())))
    return f"read_parquet({pattern}, hive_partitioning = false)"


def _layout(
    source: Path,
    settings: ParseSettings,
    name: str,
    connection: duckdb.DuckDBPyConnection | None,
    quick: bool = False,
) -> Layout:
    grid = open_grid(
        source,
        wanted_headers(settings),
        name=name,
        connection=connection,
        encoding=settings.encoding,
        separator=settings.separator,
        sheet=settings.sheet,
        quick=quick,
    )
    return Layout(grid, settings)


def _write(
    reader: RowReader, order: list[str], target: Path, connection: duckdb.DuckDBPyConnection
) -> None:
    """Rows stream from the reader through DuckDB's sort, in one pass over the file."""
    failures = []

    def batches() -> Generator[pa.RecordBatch]:
        try:
            yield from read_ahead(reader.batches())
        except Exception as error:
            failures.append(error)  # DuckDB would pass on only its text.
            raise

    stream = batches()
    rows = pa.RecordBatchReader.from_batches(reader.schema, stream)
    connection.register("landed_rows", rows.__arrow_c_stream__())
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        connection.execute(
            f"""COPY (
                SELECT {", ".join(map(sql.quote, reader.layout.stored))},
                    {_row_hash(reader.layout)} AS row_hash
                FROM landed_rows {"ORDER BY " + ", ".join(order) if order else ""}
            ) TO {sql.literal(target.absolute())}
            (FORMAT parquet, ROW_GROUP_SIZE {ROW_GROUP_ROWS})"""
        )
    except duckdb.Error:
        if not failures:
            raise
    finally:
        connection.unregister("landed_rows")
        stream.close()
    if failures:
        raise failures[0]


def _row_hash(layout: Layout) -> str:
    """Combined by xor, so that neither the order of columns nor an empty column matters."""
    terms, salts = [], []
    for name in layout.fields:
        salts.append(int.from_bytes(blake2b(name_key(name).encode(), digest_size=8).digest()))
        cell = sql.id_hash(name) if name == "user_id" else f"hash({sql.quote(name)})"
        terms.append(f"hash(xor({cell}, {salts[-1]}::UBIGINT))")
    # What the columns would add up to if all were null, which cancels those that are.
    nulls = f"list_transform({salts}::UBIGINT[], lambda salt: hash(xor(hash(NULL), salt)))"
    terms.append(f"list_reduce({nulls}, lambda a, b: xor(a, b))")
    while len(terms) > 1:  # In pairs, since DuckDB limits an expression's depth.
        pairs = [terms[i : i + 2] for i in range(0, len(terms), 2)]
        terms = [f"xor({', '.join(pair)})" if len(pair) == 2 else pair[0] for pair in pairs]
    if "event_id" not in layout.fields:
        return terms[0]
    identity = sql.id_hash("event_id")
    if layout.settings.table in ("solicitations", "responses"):
        # A survey's one id covers all of its questions.
        identity += f", {sql.id_hash('question_id')}"
    elif layout.settings.table == "events":
        # A conversion may carry the id of the impression that it was credited to.
        identity += ", event = 'conversion'"
    return f"if(event_id IS NULL, {terms[0]}, hash({identity}))"


def _counts(
    target: Path, key: str, present: list[str], zone: str, connection: duckdb.DuckDBPyConnection
) -> list[KeyDay]:
    # Every zone's midnight is on a quarter hour, so only one time in each needs converting.
    quarter = "epoch_us(time) // 900000000" if "time" in present else "NULL::BIGINT"
    found = connection.execute(
        f"""SELECT key, timezone({sql.literal(zone)}, to_timestamp(quarter * 900))::DATE,
            sum(n), sum(n - known)
        FROM (
            SELECT {key if key in present else "NULL"} AS key, {quarter} AS quarter,
                count(*) AS n, count(user_id) AS known
            FROM {scan(target)} GROUP BY 1, 2
        ) GROUP BY 1, 2 ORDER BY 1, 2"""
    ).fetchall()
    return [KeyDay(key=k or "", day=day, rows=n, anonymous=blank) for k, day, n, blank in found]
