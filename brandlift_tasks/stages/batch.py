"""The studies that pass from one task to the next. XCom carries only the key of a saved batch."""

from __future__ import annotations

import logging
import traceback
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Annotated, Any

import duckdb
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, Field
from threadpoolctl import threadpool_limits

from brandlift_tasks.config.studies import AttributionStudy, Kind, LiftStudy, Study
from brandlift_tasks.errors import BrandliftError
from brandlift_tasks.gates.checks import Finding, Measurement
from brandlift_tasks.store.files import DamagedError, Store, new_id
from brandlift_tasks.store.outcomes import Detail, Outcome
from brandlift_tasks.store.parquet import read_parquet, write_parquet

log = logging.getLogger(__name__)

# Faults of the machine or the store, which a retry of the whole task may get past.
PASSING_FAULTS = (OSError, MemoryError, duckdb.IOException, duckdb.OutOfMemoryException)


class Work(BaseModel):
    """One study on its way through a run, with its settings pinned at the start."""

    name: str
    study: Annotated[Study, Field(discriminator="kind")] | None = None
    rows: int = 0
    inputs_hash: str = ""
    measurements: list[Measurement] = []
    findings: list[Finding] = []
    warnings: list[str] = []
    notes: list[str] = []
    artifacts: dict[str, dict[str, str]] = {}
    error: str = ""
    crashed: bool = False

    @property
    def lift(self) -> LiftStudy:
        assert isinstance(self.study, LiftStudy)
        return self.study

    @property
    def attribution(self) -> AttributionStudy:
        assert isinstance(self.study, AttributionStudy)
        return self.study

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Keep one study's failure from stopping its neighbours. The next gate records it."""
        try:
            yield
        except BrandliftError as error:
            self.error = str(error)
        except PASSING_FAULTS:
            raise
        except Exception as error:
            # A library's message may quote a row, and with it a user id, so only the trace is kept.
            kind = type(error).__name__
            trace = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s raised %s at:\n%s", self.name, kind, trace)
            self.error = f"Unexpected {kind}; see the task's log. Run the day again."
            self.crashed = True


class Batch(BaseModel):
    attempt: str
    run_id: str
    kind: Kind
    day: date
    stage: str
    works: list[Work]
    tables: dict[str, str] = {}

    def save(self, store: Store) -> str:
        return self.put(store, self.model_dump_json().encode())

    @classmethod
    def load(cls, store: Store, key: str) -> Batch:
        return cls.model_validate_json(cls.get(store, key))

    def new_key(self) -> str:
        return f"work/{self.attempt}/{new_id()}"

    def put(self, store: Store, content: bytes) -> str:
        """The key ends in a checksum, for `get`."""
        return store.write(f"{self.new_key()}.{zlib.crc32(content)}", content, durable=False)

    @staticmethod
    def get(store: Store, key: str) -> bytes:
        content = store.load(key, bytes)
        if not key.endswith(f".{zlib.crc32(content)}"):
            raise DamagedError(key)
        return content

    def put_tables(self, store: Store, tables: Mapping[str, Sequence[pd.DataFrame]]) -> None:
        for name, parts in tables.items():
            if parts:
                joined = pd.concat([p for p in parts if len(p)] or parts[:1], ignore_index=True)
                self.tables[name] = self.new_key()
                arrow = pa.Table.from_pandas(joined, preserve_index=False)
                write_parquet(store, self.tables[name], arrow)

    def table(self, store: Store, name: str) -> pd.DataFrame:
        """A table's rows for the studies that are still in the batch."""
        rows = read_parquet(store, self.tables[name]).to_pandas()
        return rows[rows["study"].isin([work.name for work in self.works])]

    def outcome(self, work: Work, **fields: Any) -> Outcome:
        study = work.study
        warned = [f.describe() for f in work.findings if f.result in ("warned", "waived")]
        return Outcome(
            study=work.name,
            date=self.day,
            kind=self.kind,
            attempt=self.attempt,
            run_id=self.run_id,
            warnings=list(dict.fromkeys(warned + work.warnings)),
            final=study is not None and study.final_day == self.day,
            config_hash=study.config_hash if study else "",
            inputs_hash=work.inputs_hash,
            detail=Detail(
                config=study.model_dump(mode="json") if study else None,
                findings=work.findings,
                notes=list(dict.fromkeys(work.notes)),
            ),
            **fields,
        )


@contextmanager
def stage(store: Store, key: str, name: str) -> Iterator[Batch]:
    """The batch that a computing stage works on."""
    batch = Batch.load(store, key)
    batch.stage = name
    # Tasks share cores, and BLAS threads that compete for them are slower than one.
    with threadpool_limits(1):
        yield batch


def labelled(table: pd.DataFrame, **labels: str) -> pd.DataFrame:
    """A table with constant columns in front."""
    return pd.concat([pd.DataFrame(labels, index=table.index), table], axis="columns")
