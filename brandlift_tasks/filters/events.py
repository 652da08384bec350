"""An attribution study's events, cut to its advertiser and days, with each event once."""

from datetime import datetime, timedelta
from pathlib import Path
from statistics import median

import duckdb
import pandas as pd

from brandlift_tasks.config.studies import AttributionStudy
from brandlift_tasks.durations import parse_duration
from brandlift_tasks.filters.logs import between, one_of, scan
from brandlift_tasks.gates.checks import Measurement
from brandlift_tasks.ingest.copies import deduplicate
from brandlift_tasks.ingest.settings import EVENTS
from brandlift_tasks.sql import literal, quote
from brandlift_tasks.store.files import Store
from brandlift_tasks.store.inventory import Share

_COLUMNS = ("time", "user_id", "event", "channel", "value", "score", "winning_score")
# A feed is down on a day when it brings under this share of its usual number of events for each
# impression, and so many were expected that chance cannot explain it.
_GAP_RATIO, _MIN_EXPECTED = 0.1, 50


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
    copies = deduplicate(connection, "kept", query, "events")
    connection.execute("SET preserve_insertion_order = false")
    connection.execute(f"COPY (SELECT {listed} FROM kept) TO {literal(target)} (FORMAT parquet)")
    ((written,),) = connection.fetchall()
    measurement = Measurement()
    measurement.set("reused_ids", copies.reused / max(1, written + copies.dropped))
    daily = connection.sql(f"""
        SELECT floor(epoch(time - TIMESTAMP '{span[1]}') / 86400) AS day,
            coalesce(lower(channel), '') AS channel,
            {", ".join(f"count(*) FILTER (event = '{event}') AS {event}" for event in EVENTS)}
        FROM kept WHERE {between(*exposures)} GROUP BY ALL
    """).df()
    share_lost, days, channel = max(
        ((*_gap(rows, "near_impression"), name) for name, rows in daily.groupby("channel")),
        default=(0.0, 0, ""),
    )
    detail = f"{days} days of {channel or 'the log'}"
    measurement.set("near_impression_gap", share_lost, detail if days else "")
    share_lost, days = _gap(daily.groupby("day")[list(EVENTS)].sum(), "conversion")
    measurement.set("conversion_gap", share_lost, f"{days} days" if days else "")
    until = min(span[1], exposures[1] + parse_duration(study.window))
    measurement.set("conversions_stopped", _days_without_conversions(connection, exposures, until))
    return measurement


def _days_without_conversions(
    connection: duckdb.DuckDBPyConnection, exposures: tuple[datetime, datetime], until: datetime
) -> int:
    """Whole days from the end of the exposures to `until` on which the feed was down."""
    start, end = exposures
    if until <= end:
        return 0
    counts = connection.execute(f"""
        SELECT floor(epoch(time - TIMESTAMP '{end}') / 86400), count(*) FROM kept
        WHERE event = 'conversion' AND {between(start, until)} GROUP BY 1
    """).fetchall()
    daily, day = dict(counts), timedelta(days=1)
    usual = median(daily.get(-1 - back, 0) for back in range(max(1, (end - start) // day)))
    after = [daily.get(number, 0) for number in range((until - end) // day)]
    if usual >= _MIN_EXPECTED:
        return sum(count < _GAP_RATIO * usual for count in after)
    # A small advertiser's days can be judged only together.
    expected = usual * len(after)
    return len(after) if expected >= _MIN_EXPECTED and sum(after) < _GAP_RATIO * expected else 0


def _gap(daily: pd.DataFrame, event: str) -> tuple[float, int]:
    """The share of impressions on days when this event's feed was down, and how many days."""
    impressions, seen = daily["impression"], daily[event]
    expected = impressions * (seen / impressions)[(seen > 0) & (impressions > 0)].median()
    down = (expected >= _MIN_EXPECTED) & (seen < _GAP_RATIO * expected)
    return impressions[down].sum() / max(1, impressions.sum()), int(down.sum())
