"""Published results, found by following the outcome records."""

import logging
from collections.abc import Sequence
from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from brandlift_tasks.store.files import DamagedError, Store
from brandlift_tasks.store.outcomes import not_overtaken, read_outcomes
from brandlift_tasks.store.parquet import read_parquet

log = logging.getLogger(__name__)

# Each result table, and the kind of study that publishes it.
TABLE_KINDS = {
    **dict.fromkeys(("lift", "contrasts", "balance", "funnel"), "lift"),
    **dict.fromkeys(("attribution", "thresholds", "strata", "channels"), "attribution"),
}
RUN_COLUMNS = ["final", "stale", "warnings", "config_hash", "published_at"]


def read_results(
    store: Store,
    table: str = "lift",
    first: date | None = None,
    last: date | None = None,
    studies: Sequence[str] = (),
    *,
    history: bool = False,
) -> pd.DataFrame:
    """One table for a range of days, or with no range for each study's latest published day.

    With `history`, every published attempt is there, and `current` marks the one being served.
    """
    outcomes = read_outcomes(store, first, last, studies)
    latest = first is None and last is None and not history
    return read_table(store, table, published(outcomes, latest=latest, history=history))


def published(
    outcomes: pd.DataFrame, *, latest: bool = False, history: bool = False
) -> pd.DataFrame:
    """The outcomes whose results are shown. One is `stale` if a newer attempt did not publish."""
    if history:
        chosen = outcomes[outcomes["state"] == "published"]
        stale = chosen["served"] & ~chosen["current"]
        return chosen.assign(stale=stale, history=True)
    if latest:
        outcomes = not_overtaken(outcomes)
    chosen = outcomes[outcomes["served"]]
    if not latest:
        return chosen.assign(stale=~chosen["current"])
    chosen = chosen.drop_duplicates("study", keep="last")
    newest = outcomes.drop_duplicates("study", keep="last").index
    return chosen.assign(stale=~chosen.index.isin(newest))


def read_table(store: Store, table: str, chosen: pd.DataFrame) -> pd.DataFrame:
    """The rows that outcomes from `published` hold in one result table."""
    chosen = chosen[chosen["kind"] == TABLE_KINDS[table]]
    if chosen.empty:
        return pd.DataFrame(columns=["study", "date", *RUN_COLUMNS])

    def read_part(part: tuple[str, pd.DataFrame]) -> pa.Table | None:
        folder, owners = part
        key = f"{folder}/{table}.parquet"
        try:
            rows = read_parquet(store, key)
        except DamagedError:
            if owners["served"].any():
                raise DamagedError(key, f"Run {owners['date'].iloc[0]} again.") from None
            log.warning("%s, from an attempt since replaced, is damaged and is left out.", key)
            return None
        position = pc.index_in(rows["study"], pa.array(owners["study"], rows["study"].type))
        owner = pa.array(owners.index.to_numpy()).take(position)
        return rows.append_column("owner", owner).filter(pc.is_valid(owner))

    parts = [part for part in store.map(read_part, chosen.groupby("tables")) if part is not None]
    rows = pa.concat_tables(
        [part for part in parts if len(part)] or parts[:1], promote_options="permissive"
    )
    frame = rows.sort_by("owner").to_pandas()
    about = chosen.assign(
        warnings=chosen["warnings"].map(" | ".join),
        published_at=chosen["finished_at"],
        current=chosen["served"],
    )
    columns = ["date", *RUN_COLUMNS, *(["current"] if "history" in chosen else [])]
    added = about.loc[frame.pop("owner"), columns].reset_index(drop=True)
    frame.insert(1, "date", added.pop("date"))
    return pd.concat([frame, added], axis="columns")
