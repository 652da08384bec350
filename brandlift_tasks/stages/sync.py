"""Bring the store up to date with the landing folders, parsing each file version once."""

import hashlib
import logging
from collections.abc import Iterable
from datetime import date
from pathlib import Path

import pyarrow as pa

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.errors import BrandliftError, InputError
from brandlift_tasks.ingest import parse_file
from brandlift_tasks.ingest.settings import superseded
from brandlift_tasks.stages.landing import LandedFile, covers, digest_of, exists, list_source
from brandlift_tasks.store.catalog import (
    COUNTS_SCHEMA,
    FileVersion,
    Manifest,
    Unreadable,
    commit_versions,
    read_catalog,
)
from brandlift_tasks.store.files import Store, new_id
from brandlift_tasks.store.parquet import encode

log = logging.getLogger(__name__)

# A killed task loses at most this much parsing.
COMMIT_FILES, COMMIT_ROWS = 500, 20_000_000


class Sync:
    """One pass over some tables' sources. `run` returns every file that they now consist of."""

    def __init__(self, workspace: Workspace, attempt: str) -> None:
        self.workspace, self.store, self.attempt = workspace, workspace.store, attempt
        self.history = read_catalog(self.store)
        self.stored_sizes = self.store.sizes("rows")
        self.connection = self.store.connect()
        self.manifest = Manifest()
        self.parse_keys = {
            name: source.parse_key(workspace.zone.key) for name, source in workspace.sources.items()
        }
        self._begin_record()

    def run(self, tables: Iterable[str]) -> Manifest:
        for name, source in self.workspace.sources.items():
            if source.table in tables:
                self._sync_source(name)
        for (source_name, _), versions in self.history.items():
            if source_name not in self.workspace.sources and versions[-1].table in tables:
                self._leave(versions[-1])
        self._commit()
        return self.manifest

    def _sync_source(self, source: str) -> None:
        landed = list_source(self.workspace, source)
        known = {
            path: versions for (name, path), versions in self.history.items() if name == source
        }
        paths = [
            path
            for path in sorted(landed.keys() | known.keys())
            if not (path in known and is_forgotten(known[path][-1], landed.get(path)))
        ]
        replaced = superseded(paths, self.workspace.sources[source])
        for path in paths:
            if path in replaced:
                continue
            if path not in landed:
                self._keep_departed(known[path])
                continue
            try:
                version = self._version_of(landed[path], known.get(path, []))
            except BrandliftError as error:
                self.manifest.unreadable.append(Unreadable(source=source, message=str(error)))
                continue
            if version.state == "parsed":
                self.manifest.files.append(version)
                self.manifest.overwritten += [
                    earlier
                    for earlier in known.get(path, [])
                    if earlier.parse_key == version.parse_key
                    and (earlier.first_day or date.max) < (version.first_day or date.min)
                ]

    def _reusable(self, versions: list[FileVersion], digest: str) -> FileVersion | None:
        """A whole stored copy of this content, parsed with today's settings."""
        damaged = {version.data for version in versions if version.state == "damaged"}
        for version in reversed(versions):
            if (
                version.state == "parsed"
                and (version.digest, version.parse_key) == (digest, self.parse_keys[version.source])
                and version.data not in damaged
                and self.stored_sizes.get(version.data) == version.data_size
            ):
                return version
        return None

    def _version_of(self, file: LandedFile, versions: list[FileVersion]) -> FileVersion:
        origin = self.workspace.sources[file.source].path
        latest = versions[-1] if versions else None
        unchanged = latest and (latest.fingerprint, latest.origin) == (file.fingerprint, origin)
        if latest and unchanged and self._reusable(versions, latest.digest) is latest:
            return latest
        try:
            with file.opened() as path:
                digest = digest_of(path)
                if latest and latest.state == "forgotten" and latest.digest == digest:
                    version = latest
                else:
                    version = self._reusable(versions, digest) or self._parse(file, path, digest)
            if file.has_changed():
                raise InputError(f"{file.name} is still being written. Run again when it is whole.")
        except (FileNotFoundError, PermissionError) as error:
            if error.filename != file.location:
                raise
            raise InputError(f"{file.name} cannot be opened: {error.strerror}.") from None
        return self._record(version, fingerprint=file.fingerprint, origin=origin)

    def _parse(self, file: LandedFile, path: Path, digest: str) -> FileVersion:
        source = self.workspace.sources[file.source]
        unique = new_id()
        data, rejects = f"rows/{source.table}/{unique}.parquet", f"rejects/{unique}.csv"
        with self.store.creating(data) as target, self.store.creating(rejects) as set_aside:
            summary = parse_file(
                path,
                source,
                target,
                set_aside,
                name=file.name,
                connection=self.connection,
                day_zone=self.workspace.zone.key,
            )
            size, data_digest = target.stat().st_size, digest_of(target)
        log.info("Parsed %s: %d rows, %d set aside", file.name, summary.rows, summary.rejected)
        self.counts += [{"data": data, **dict(count)} for count in summary.counts]
        days: list[date] = [count.day for count in summary.counts if count.day]
        dated = len(days) == len(summary.counts)
        return FileVersion(
            source=file.source,
            table=source.table,
            origin=source.path,
            path=file.path,
            seen=self.attempt,
            digest=digest,
            parse_key=self.parse_keys[file.source],
            data=data,
            data_size=size,
            data_digest=data_digest,
            counts=self.counts_key,
            rejects=rejects if summary.rejected else "",
            first_day=min(days, default=None) if dated else None,
            last_day=max(days, default=None) if dated else None,
            **summary.model_dump(include={"rows", "rejected", "reasons", "columns"}),
        )

    def _keep_departed(self, versions: list[FileVersion]) -> None:
        latest = versions[-1]
        source = self.workspace.sources[latest.source]
        if latest.origin != source.path or not covers(self.workspace, latest.source, latest.name):
            self._leave(latest)
        elif stored := self._reusable(versions, latest.digest):
            self.manifest.files.append(stored)
        else:
            self.manifest.missing.append(latest)

    def _leave(self, version: FileVersion) -> None:
        """A file that its source no longer points at."""
        if version.state == "forgotten":
            return
        if exists(self.workspace, version.name):
            self._record(version, state="forgotten", digest="", fingerprint="")
            return
        # With the original gone, a corrected path cannot be told from a moved or renamed source.
        self.manifest.missing += [
            version.model_copy(update={"source": heir})
            for heir in self.workspace.sources
            if heir == version.source or covers(self.workspace, heir, version.name)
        ]

    def _record(self, version: FileVersion, **changes: str) -> FileVersion:
        version = version.model_copy(update={"seen": self.attempt, **changes})
        self.pending.append(version)
        if len(self.pending) >= COMMIT_FILES or sum(v.rows for v in self.pending) >= COMMIT_ROWS:
            self._commit()
        return version

    def _begin_record(self) -> None:
        self.pending: list[FileVersion] = []
        self.counts: list[dict[str, object]] = []
        self.counts_key = f"counts/{new_id()}.parquet"

    def _commit(self) -> None:
        if any(version.counts == self.counts_key for version in self.pending):
            counts = pa.Table.from_pylist(self.counts, COUNTS_SCHEMA)
            self.store.write_twice(self.counts_key, encode(counts, rows_per_group=1_000_000))
        commit_versions(self.store, self.pending)
        self._begin_record()


def is_forgotten(latest: FileVersion, file: LandedFile | None) -> bool:
    return latest.state == "forgotten" and (file is None or file.fingerprint == latest.fingerprint)


def mark_damaged(store: Store, files: Iterable[FileVersion]) -> list[FileVersion]:
    """Find stored copies that changed after they were written, so that they are parsed again."""

    def is_damaged(file: FileVersion) -> bool:
        try:
            with store.fs.open(store.path(file.data)) as content:
                return hashlib.file_digest(content, "sha256").hexdigest()[:32] != file.data_digest
        except FileNotFoundError:
            return True

    # `seen` stays as it was, so that a newer version of the file is not displaced.
    damaged = [file.model_copy(update={"state": "damaged"}) for file in files if is_damaged(file)]
    commit_versions(store, damaged)
    return damaged
