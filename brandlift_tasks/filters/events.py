"""An attribution study's events, cut to its advertiser and days, with each event once."""

from datetime import datetime
from pathlib import Path

import duckdb

from brandlift_tasks.config.studies import AttributionStudy
from brandlift_tasks.filters.logs import between, deduplicate, one_of, scan
from brandlift_tasks.gates.checks import Measurement
from brandlift_tasks.sql import literal, quote
from brandlift_tasks.store.files import Store
from brandlift_tasks.store.inventory import Share

_COLUMNS = ("time", "user_id", "event", "channel", "value", "score", "winning_score")
# A day has lost its near impressions if they fall below this share of the channel's usual
# number for each impression, and chance cannot explain it.
_GAP_RATIO, _MIN_EXPECTED = 0.2, 50


def write_events(
    connection: duckdb.DuckDBPyConnection,
    store: Store,
    study: AttributionStudy,
    share: Share,
    span: tuple[datetime, datetime],
    exposures: tuple[datetime, datetime],
    target: Path,
) -> Measurement:
    """Write the events as Parquet, and measure what the estimator's own summary cannot see."""
    columns = list(dict.fromkeys([*_COLUMNS, *study.columns]))
    listed = ", ".join(map(quote, columns))
    rows = scan(store, share.files, ["row_hash", "advertiser_id", *columns])
    own = one_of("advertiser_id", [study.advertiser]) if study.advertiser else "true"
    query = f"SELECT row_hash, {listed} FROM ({rows}) WHERE {own} AND {between(*span)}"
    copies = deduplicate(connection, "kept", query)
    connection.execute("SET preserve_insertion_order = false")
    connection.execute(f"COPY (SELECT {listed} FROM kept) TO {literal(target)} (FORMAT parquet)")
    ((written,),) = connection.fetchall()
    measurement = Measurement()
    measurement.set("reused_ids", copies.reused / max(1, written + copies.dropped))
    connection.execute(f"""
        WITH daily AS (
            SELECT lower(channel) AS channel,
                floor(epoch(time - TIMESTAMP '{span[1]}') / 86400) AS day,
                count(*) FILTER (event = 'impression') AS won,
                count(*) FILTER (event = 'near_impression') AS lost
            FROM kept WHERE {between(*exposures)} GROUP BY ALL
        ), judged AS (
            SELECT *, won * median(lost / won) FILTER (lost > 0 AND won > 0)
                OVER (PARTITION BY channel) AS expected
            FROM daily
        )
        SELECT coalesce(sum(won) FILTER (gap), 0) / greatest(sum(won), 1),
            count(DISTINCT day) FILTER (gap), coalesce(channel, 'the log')
        FROM judged, (SELECT expected >= {_MIN_EXPECTED} AND lost < {_GAP_RATIO} * expected AS gap)
        GROUP BY channel ORDER BY 1 DESC, channel LIMIT 1
    """)
    share_lost, days, channel = connection.fetchone() or (0, 0, "")
    measurement.set("near_impression_gap", share_lost, f"{days} days of {channel}" if days else "")
    return measurement
