"""Whole files on a local disk or S3. A reader sees all of a file or none of it."""

from __future__ import annotations

import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from brandlift_tasks.errors import ConfigError, InputError

if TYPE_CHECKING:
    import duckdb

T = TypeVar("T")
R = TypeVar("R")

STORE_FORMAT = 1
_ID_TIME = "%Y%m%dT%H%M%S%f"


class DamagedError(InputError):
    """A stored file has gone, or is no longer what was written."""

    def __init__(self, key: str, fix: str = "Run the day again.") -> None:
        super().__init__(f"{key} in the store is damaged or has gone. {fix}")


def new_id(moment: datetime | None = None) -> str:
    """A unique name that sorts by the time at which it was made."""
    return f"{moment or datetime.now(UTC):{_ID_TIME}}-{uuid.uuid4().hex[:8]}"


def time_of(identifier: str) -> datetime:
    return datetime.strptime(identifier.partition("-")[0], _ID_TIME).replace(tzinfo=UTC)


def require_known_format(version: int) -> None:
    if version > STORE_FORMAT:
        raise ConfigError(
            f"The store has records in format {version}, and this brandlift reads up to "
            f"{STORE_FORMAT}. Upgrade brandlift."
        )


def open_url(url: str) -> tuple[Any, str]:
    """The file system and path behind a URL. Listings are never cached: others write too."""
    if "://" not in url:
        return LocalFileSystem(), url
    try:
        return fsspec.url_to_fs(url, use_listings_cache=False, default_cache_type="none")
    except (ImportError, ValueError) as error:
        raise ConfigError(f"Cannot open {url}: {error}. For S3, install the s3 extra.") from None


class Store:
    def __init__(self, url: str) -> None:
        self.fs, self._root = open_url(url)
        self.is_local = isinstance(self.fs, LocalFileSystem)

    def path(self, key: str) -> str:
        return f"{self._root}/{key}"

    def url(self, key: str) -> str:
        """The name by which a connection from `connect` reads a file."""
        return self.path(key) if self.is_local else self.fs.unstrip_protocol(self.path(key))

    def connect(self) -> duckdb.DuckDBPyConnection:
        from brandlift_tasks import sql

        connection = sql.connect()
        # Stored files never change, so their footers need reading only once.
        connection.execute("SET parquet_metadata_cache = true")
        if not self.is_local:
            connection.register_filesystem(self.fs)
        return connection

    @contextmanager
    def creating(self, key: str, *, durable: bool = True) -> Iterator[Path]:
        """A local path to write to. What is there afterwards, if anything, appears as `key`."""
        if not self.is_local:
            with TemporaryDirectory(prefix="brandlift-") as folder:
                draft = Path(folder) / Path(key).name
                yield draft
                if draft.exists():
                    self.fs.put_file(str(draft), self.path(key))
            return
        target = Path(self.path(key))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex[:8]}-{target.name}")
        try:
            yield draft
            if draft.exists():
                if durable:
                    with draft.open("rb+") as file:
                        os.fsync(file.fileno())
                draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def write(self, key: str, content: bytes, *, durable: bool = True) -> str:
        with self.creating(key, durable=durable) as draft:
            draft.write_bytes(content)
        return key

    def write_twice(self, key: str, content: bytes) -> None:
        """For a record whose loss would change what is read, with nothing to show for it."""
        self.write(f"spare/{key}", content)
        self.write(key, content)

    def load(self, key: str, decode: Callable[[bytes], T]) -> T:
        try:
            content = self.fs.cat_file(self.path(key))
        except FileNotFoundError:
            raise DamagedError(key) from None
        try:
            return decode(content)
        except (ValueError, OSError, EOFError, zlib.error):
            raise DamagedError(key) from None

    def load_either(self, key: str, decode: Callable[[bytes], T]) -> T:
        """Whichever copy from `write_twice` is whole."""
        for copy in key, f"spare/{key}":
            with suppress(DamagedError):
                return self.load(copy, decode)
        raise DamagedError(key, "So is its spare. Restore one of them from a backup.")

    def map(self, reader: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Apply a function that reads the store, overlapping the waits where it is remote."""
        if self.is_local:
            return [reader(item) for item in items]
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(reader, items))

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each finished file below a folder, by key."""
        found = self.fs.find(self.path(folder), detail=True)
        return {
            folder + path.removeprefix(self.path(folder)): info["size"]
            for path, info in sorted(found.items())
            if not path.rpartition("/")[2].startswith(".")
        }

    def names(self, folder: str) -> list[str]:
        """The names directly inside a folder."""
        try:
            paths = self.fs.ls(self.path(folder), detail=False)
        except FileNotFoundError:
            return []
        names = (path.rstrip("/").rpartition("/")[2] for path in paths)
        return sorted(name for name in names if not name.startswith("."))

    def delete_folder(self, folder: str) -> None:
        if self.is_local:
            shutil.rmtree(self.path(folder), ignore_errors=True)
        elif keys := self.sizes(folder):
            self.fs.rm([self.path(key) for key in keys])


@contextmanager
def local_file(fs: Any, path: str) -> Iterator[Path]:
    """The file itself if it is on this machine, else a temporary copy with the same name."""
    if isinstance(fs, LocalFileSystem):
        yield Path(path)
        return
    with TemporaryDirectory(prefix="brandlift-") as folder:
        copy = Path(folder) / Path(path).name
        fs.get_file(path, str(copy))
        yield copy
