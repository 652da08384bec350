"""What is in the landing folders now. Nothing here changes or moves a user's file."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.ingest.settings import is_data_file
from brandlift_tasks.store.files import local_file, open_url


@dataclass(frozen=True)
class LandedFile:
    source: str
    path: str
    name: str
    fingerprint: str
    fs: Any
    location: str

    @contextmanager
    def opened(self) -> Iterator[Path]:
        with local_file(self.fs, self.location) as path:
            yield path

    def has_changed(self) -> bool:
        return _fingerprint(self.fs.info(self.location)) != self.fingerprint


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _fingerprint(info: dict[str, Any]) -> str:
    return f"{info['size']}:{info.get('ETag') or info.get('mtime') or info.get('LastModified')}"


def covers(workspace: Workspace, source: str, name: str) -> bool:
    """Whether a source reads the file with this name. A default source yields to the others."""
    location = workspace.locate(name) + "/"

    def holds(holder: str) -> bool:
        return location.startswith(workspace.locate(workspace.sources[holder].path) + "/")

    configured = workspace.settings.sources
    return holds(source) and (source in configured or not any(map(holds, configured)))


def list_source(workspace: Workspace, source: str) -> dict[str, LandedFile]:
    """A source's data files, by their path below it."""
    settings = workspace.sources[source]
    fs, root = open_url(workspace.locate(settings.path))
    files = {}
    for location, info in sorted(_walk(fs, root)):
        path = location.removeprefix(root).lstrip("/")
        name = f"{settings.path.rstrip('/')}/{path}" if path else settings.path
        hidden = any(folder.startswith((".", "_temporary")) for folder in path.split("/")[:-1])
        if hidden or not is_data_file(location.rpartition("/")[2]) or settings.is_marker(path):
            continue
        if covers(workspace, source, name):
            files[path] = LandedFile(source, path, name, _fingerprint(info), fs, location)
    return files


def _walk(fs: Any, root: str) -> Iterator[tuple[str, dict[str, Any]]]:
    # An unlistable folder must stop the run: taken as empty, it would publish without its rows.
    strict = {"on_error": "raise"} if isinstance(fs, LocalFileSystem) else {}
    if fs.exists(root):
        for location, info in fs.find(root, detail=True, **strict).items():
            if info.get("islink") and fs.isdir(location):
                yield from _walk(fs, location + "/")
            elif info["type"] != "directory":
                yield location, info


def exists(workspace: Workspace, name: str) -> bool:
    fs, location = open_url(workspace.locate(name))
    return fs.exists(location)


def missing_markers(workspace: Workspace, day: date, tables: tuple[str, ...]) -> dict[str, str]:
    """The completion markers for a day that are not there yet, by source."""
    markers = {
        name: f"{source.path.rstrip('/')}/{source.marker_for(day)}"
        for name, source in workspace.sources.items()
        if source.marker and source.table in tables
    }
    return {name: marker for name, marker in markers.items() if not exists(workspace, marker)}
