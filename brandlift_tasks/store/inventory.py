"""Which stored files hold a study's rows, worked out from counts without opening the files."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from brandlift_tasks.config.sources import KIND_TABLES
from brandlift_tasks.config.studies import LiftStudy, Study, variable_of
from brandlift_tasks.durations import parse_duration
from brandlift_tasks.store.catalog import COUNTS_SCHEMA, FileVersion
from brandlift_tasks.store.files import Store
from brandlift_tasks.store.parquet import decode


def days_read(study: Study, table: str, day: date) -> tuple[date, date]:
    """The first and last day of a table's rows that a run for `day` reads."""
    first, last = study.exposure_days(day)
    if not isinstance(study, LiftStudy):
        look_back = math.ceil(parse_duration(study.lookback) / timedelta(days=1))
        # One more day, since a look-back counted in hours can cross a change of the clocks.
        return first - timedelta(days=look_back + 1), day
    return {"impressions": (first, last), "users": (date.min, day)}.get(table, (first, day))


def reads(study: Study, source: str) -> bool:
    return not study.sources or source in study.sources


def tables_for(study: Study, column: str) -> tuple[str, ...]:
    """The tables that a column may come from, in order of preference."""
    if not isinstance(study, LiftStudy):
        return ("events",)
    later = (*study.solicited_covariates, *study.respondent_covariates, *study.slices)
    if column in map(variable_of, later) and column not in study.modelled_for_everyone:
        return KIND_TABLES["lift"]
    return ("impressions", "users")


def inputs_hash(files: Iterable[FileVersion]) -> str:
    """Equal for two sets of files with the same content, parsed the same way."""
    versions = sorted({file.digest + file.parse_key for file in files})
    return hashlib.sha256("".join(versions).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Share:
    """One study's part of one table. `daily` has its rows for each day that it has any."""

    files: list[FileVersion]
    keys: set[str]
    daily: dict[date, int]
    rows: int
    anonymous: int

    @property
    def columns(self) -> set[str]:
        return {column for file in self.files for column in file.columns}


class Inventory:
    def __init__(self, store: Store, files: Sequence[FileVersion]) -> None:
        self.files = list(files)
        parts = store.map(lambda key: store.load_either(key, decode), {f.counts for f in files})
        counts = pa.concat_tables([COUNTS_SCHEMA.empty_table(), *parts]).to_pandas(
            date_as_object=False
        )
        file_numbers = counts["data"].map({file.data: n for n, file in enumerate(files)})
        counts = counts[file_numbers.notna()]
        self._file = file_numbers.dropna().to_numpy(np.int64)
        self._day = counts["day"].to_numpy("datetime64[D]")
        self._key = counts["key"].to_numpy(object)
        self._rows, self._anonymous = counts["rows"].to_numpy(), counts["anonymous"].to_numpy()
        self._source = np.array([file.source for file in files], object)[self._file]
        tables = pd.Series(np.array([file.table for file in files], object)[self._file])
        self._by_table = tables.groupby(tables).indices
        self._by_key = tables.groupby([tables, self._key]).indices

    def share(self, study: Study, table: str, day: date, *, every_key: bool = False) -> Share:
        """With `every_key`, the rows of all campaigns or advertisers over the study's days."""
        keys = study.campaigns if isinstance(study, LiftStudy) else [study.advertiser]
        nothing = np.empty(0, np.int64)
        if every_key or table == "users" or None in keys:
            at = self._by_table.get(table, nothing)
        else:
            at = np.concatenate([self._by_key.get((table, key), nothing) for key in set(keys)])
        first, last = map(np.datetime64, days_read(study, table, day))
        at = at[~((self._day[at] < first) | (self._day[at] > last))]
        if study.sources:
            at = at[np.isin(self._source[at], study.sources)]
        days, position = np.unique(self._day[at], return_inverse=True)
        daily = np.bincount(position, self._rows[at]).astype(int)
        return Share(
            files=[self.files[number] for number in np.unique(self._file[at])],
            keys=set(self._key[at]),
            daily=dict(zip(days.tolist(), daily.tolist(), strict=True)),
            rows=int(daily.sum()),
            anonymous=int(self._anonymous[at].sum()),
        )

    def shares(self, study: Study, day: date) -> dict[str, Share]:
        return {table: self.share(study, table, day) for table in KIND_TABLES[study.kind]}
