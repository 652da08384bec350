"""The record of every file version ever ingested, and the manifests that pin a set of them."""

import gzip
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Literal, Self

import pyarrow as pa
from pydantic import BaseModel

from brandlift_tasks.store.files import STORE_FORMAT, Store, new_id, require_known_format

# Rows by stored file, campaign or advertiser, and day in the workspace's zone.
COUNTS_SCHEMA = pa.schema(
    [
        ("data", pa.string()),
        ("key", pa.string()),
        ("day", pa.date32()),
        ("rows", pa.int64()),
        ("anonymous", pa.int64()),
    ]
)


class FileVersion(BaseModel):
    """One landing file as one run saw it. The record with the greatest `seen` is its state.

    `origin` is the source's path at the time, and `path` is relative to it. A `forgotten` file
    is left out for as long as its content has this `digest`.
    """

    source: str
    table: str
    origin: str
    path: str
    seen: str
    state: Literal["parsed", "forgotten", "damaged"] = "parsed"
    fingerprint: str = ""
    digest: str = ""
    parse_key: str = ""
    data: str = ""
    data_size: int = 0
    data_digest: str = ""
    counts: str = ""
    rejects: str = ""
    rows: int = 0
    rejected: int = 0
    reasons: dict[str, int] = {}
    columns: list[str] = []
    first_day: date | None = None
    last_day: date | None = None

    @property
    def name(self) -> str:
        return f"{self.origin.rstrip('/')}/{self.path}" if self.path else self.origin

    def overlaps(self, first: date, last: date) -> bool:
        """True also for a file with no dates, which may bear on any day."""
        return (self.first_day or first) <= last and (self.last_day or last) >= first


class Unreadable(BaseModel):
    source: str
    message: str


class _Checked(BaseModel):
    """Stored as gzipped JSON, for the checksum."""

    store_format: int = STORE_FORMAT

    def encode(self) -> bytes:
        return gzip.compress(self.model_dump_json().encode(), compresslevel=1)

    @classmethod
    def decode(cls, content: bytes) -> Self:
        return cls.model_validate_json(gzip.decompress(content))


class Manifest(_Checked):
    """The inputs of one run. `missing` files are needed again but have gone from landing.

    `overwritten` are earlier versions of the files that began on an earlier day than they do now.
    """

    files: list[FileVersion] = []
    unreadable: list[Unreadable] = []
    missing: list[FileVersion] = []
    overwritten: list[FileVersion] = []

    def save(self, store: Store, attempt: str) -> None:
        store.write(f"manifests/{attempt}.json.gz", self.encode())

    @classmethod
    def load(cls, store: Store, attempt: str) -> "Manifest":
        return store.load(f"manifests/{attempt}.json.gz", cls.decode)


class _Record(_Checked):
    versions: list[FileVersion]


History = dict[tuple[str, str], list[FileVersion]]


def commit_versions(store: Store, versions: Sequence[FileVersion]) -> None:
    if versions:
        store.write_twice(f"catalog/{new_id()}.json.gz", _Record(versions=list(versions)).encode())


def read_catalog(store: Store) -> History:
    """Each file's versions, oldest first, by source and path."""
    keys = [f"catalog/{name}" for name in store.names("catalog")]
    versions = []
    for record in store.map(lambda key: store.load_either(key, _Record.decode), keys):
        require_known_format(record.store_format)
        versions += record.versions
    history: History = defaultdict(list)
    for version in sorted(versions, key=lambda version: version.seen):
        history[version.source, version.path].append(version)
    return dict(history)
