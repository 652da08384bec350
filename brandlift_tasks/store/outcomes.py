"""Outcome records: how each attempt at a study and day ended. Writing one publishes it."""

import logging
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from functools import partial
from importlib.metadata import version
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from brandlift_tasks.gates.checks import Finding
from brandlift_tasks.store.files import (
    STORE_FORMAT,
    DamagedError,
    Store,
    new_id,
    require_known_format,
)
from brandlift_tasks.store.parquet import decode, encode, write_parquet

log = logging.getLogger(__name__)

PRODUCT_VERSION = version("brandlift")


class Detail(BaseModel):
    """The part of an outcome that only one study's page or alert needs."""

    config: dict[str, Any] | None = None
    findings: list[Finding] = []
    notes: list[str] = []


class Outcome(BaseModel):
    """`attempt` sorts by when the run listed its inputs, and names its manifest."""

    study: str
    date: date
    kind: str
    state: Literal["published", "blocked", "failed"]
    stage: str
    reason: str = ""
    warnings: list[str] = []
    final: bool = False
    attempt: str
    run_id: str = ""
    config_hash: str = ""
    inputs_hash: str = ""
    tables: str = ""
    finished_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    product_version: str = PRODUCT_VERSION
    store_format: int = STORE_FORMAT
    detail: Detail = Detail()


_TYPES = {
    "date": pa.date32(),
    "warnings": pa.list_(pa.string()),
    "final": pa.bool_(),
    "finished_at": pa.timestamp("us", "UTC"),
    "store_format": pa.int32(),
}
_SCHEMA = pa.schema([(name, _TYPES.get(name, pa.string())) for name in Outcome.model_fields])
_INDEX = _SCHEMA.remove(_SCHEMA.get_field_index("detail"))


def commit(
    store: Store, outcomes: Sequence[Outcome], tables: Mapping[str, pd.DataFrame] | None = None
) -> None:
    """Write the result tables, then the one record that makes them visible."""
    if not outcomes:
        return
    name = f"{outcomes[0].date}/{new_id()}"
    for table_name, table in (tables or {}).items():
        arrow = pa.Table.from_pandas(table, preserve_index=False)
        write_parquet(store, f"results/{name}/{table_name}.parquet", arrow)
    rows = [
        dict(outcome)
        | {
            "detail": outcome.detail.model_dump_json(),
            "tables": f"results/{name}" if tables else "",
        }
        for outcome in outcomes
    ]
    store.write_twice(f"outcomes/{name}.parquet", encode(pa.Table.from_pylist(rows, _SCHEMA)))


def recorded_days(store: Store) -> list[date]:
    return [date.fromisoformat(name) for name in store.names("outcomes")]


def read_outcomes(
    store: Store,
    first: date | None = None,
    last: date | None = None,
    studies: Sequence[str] = (),
) -> pd.DataFrame:
    """Every attempt in a range of days, oldest first, with Outcome's fields but `detail`.

    `current` marks the attempt with the newest manifest for its study and day, and `served` the
    newest published one. `record` is the key that `read_details` takes.
    """

    def read_day(day: date) -> list[pa.Table]:
        tables = []
        for name in store.names(f"outcomes/{day}"):
            key = f"outcomes/{day}/{name}"
            try:
                table = store.load_either(key, partial(decode, columns=_INDEX.names))
            except DamagedError:
                log.warning("The record %s is damaged and is left out. Run %s again.", key, day)
                continue
            if studies:
                table = table.filter(pc.field("study").isin(studies))
            tables.append(table.append_column("record", pa.repeat(key, len(table))))
        return tables

    days = [day for day in recorded_days(store) if (first or day) <= day <= (last or day)]
    tables = [table for found in store.map(read_day, days) for table in found]
    empty = _INDEX.append(pa.field("record", pa.string())).empty_table()
    order = [(name, "ascending") for name in ("study", "date", "attempt", "finished_at")]
    outcomes = pa.concat_tables([empty, *tables]).sort_by(order).to_pandas()
    require_known_format(max(outcomes["store_format"], default=STORE_FORMAT))
    outcomes["current"] = ~outcomes.duplicated(["study", "date"], keep="last")
    published = outcomes["state"] == "published"
    outcomes["served"] = published & ~outcomes.duplicated(["study", "date", "state"], keep="last")
    return outcomes


def not_overtaken(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Without the older attempts for days after a final result.

    They come from a study file that was broken then, or whose `end` has since been brought forward.
    """
    finals = outcomes[outcomes["final"] & (outcomes["state"] == "published")]
    pairs = outcomes.reset_index().merge(finals[["study", "date", "attempt"]], on="study")
    overtaken = (pairs["date_x"] > pairs["date_y"]) & (pairs["attempt_x"] < pairs["attempt_y"])
    return outcomes.drop(pairs["index"][overtaken])


def read_details(store: Store, outcomes: pd.DataFrame) -> list[Detail]:
    """The config, findings and notes behind each row from `read_outcomes`."""
    details = {}
    for record in outcomes["record"].unique():
        studies, texts = store.load_either(
            record, partial(decode, columns=["study", "detail"])
        ).columns
        details[record] = dict(zip(studies.to_pylist(), texts, strict=True))
    return [
        Detail.model_validate_json(details[record][study].as_py())
        for record, study in zip(outcomes["record"], outcomes["study"], strict=True)
    ]
