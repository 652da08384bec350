"""Users' files as typed rows. Names load on first use, so `ingest.settings` stays light."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from brandlift_tasks.ingest.settings import ParseSettings, is_data_file, superseded

if TYPE_CHECKING:
    from brandlift_tasks.ingest.events import ParsedFile, read_events
    from brandlift_tasks.ingest.frames import read_table
    from brandlift_tasks.ingest.landing import check_header, parse_file
    from brandlift_tasks.ingest.summary import FileSummary, KeyDay

__all__ = [
    "FileSummary",
    "KeyDay",
    "ParseSettings",
    "ParsedFile",
    "check_header",
    "is_data_file",
    "parse_file",
    "read_events",
    "read_table",
    "superseded",
]

_MODULES = {
    "FileSummary": "summary",
    "KeyDay": "summary",
    "ParsedFile": "events",
    "check_header": "landing",
    "parse_file": "landing",
    "read_events": "events",
    "read_table": "frames",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
