"""One event log for a command, read as the daily run would read it."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from brandlift_tasks import sql
from brandlift_tasks.errors import ConfigError, InputError
from brandlift_tasks.ingest.copies import deduplicate
from brandlift_tasks.ingest.landing import convert, scan
from brandlift_tasks.ingest.rejects import Rejects
from brandlift_tasks.ingest.settings import ParseSettings
from brandlift_tasks.ingest.summary import FileSummary

MAX_REJECTED_SHARE = 0.01

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ParsedFile:
    """`summary` counts the rows as delivered; `path` holds them less the `duplicates`."""

    path: Path
    summary: FileSummary
    duplicates: int


@contextmanager
def read_events(
    path: Path,
    *,
    columns: dict[str, str],
    timezone: str | None = None,
    time_format: str | None = None,
    preset: str | None = None,
    **settings: Any,
) -> Iterator[ParsedFile]:
    """The log as a temporary Parquet file. `settings` are any other keys of `ParseSettings`.

    Times with no offset are in `timezone`, else the preset's, else UTC. Rows that are left out
    are logged as warnings, and more than 1% of unreadable rows is an `InputError`.
    """
    renamed = {ours: theirs for ours, theirs in columns.items() if theirs != ours}
    given = {"timezone": timezone, "time_format": time_format, "preset": preset, **settings}
    try:
        parse = ParseSettings.model_validate({"table": "events", "columns": renamed, **given})
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        raise ConfigError(": ".join([*map(str, first["loc"][:1]), message])) from None

    with tempfile.TemporaryDirectory(prefix="brandlift-") as folder:
        events = Path(folder, "events.parquet")
        rejects = Rejects(Path(folder, "rejects.parquet"), str(path))
        with sql.connect() as connection:
            summary = convert(Path(path), parse, events, rejects, connection)
            _report(summary, rejects)
            duplicates = deduplicate(connection, "kept", f"FROM {scan(events)}", "events").dropped
            if duplicates:
                events = Path(folder, "distinct.parquet")
                connection.execute(f"COPY (FROM kept) TO {sql.literal(events)}")
                log.warning("%s: rows that repeat another count once (%d).", path, duplicates)
        yield ParsedFile(events, summary, duplicates)


def _report(summary: FileSummary, rejects: Rejects) -> None:
    total = summary.rows + summary.rejected + summary.skipped
    if not total:
        raise InputError(f"{rejects.name} has a header but no rows. Export it again.")
    unread = f"{rejects.name}: {summary.rejected:,} of {total:,} rows cannot be read"
    if summary.rejected > MAX_REJECTED_SHARE * total:
        raise InputError(f"{unread}: {rejects.describe()}. Correct or remove them.")
    if summary.rejected:
        log.warning("%s and are left out: %s.", unread, rejects.describe())
    if summary.skipped:
        log.warning("%s: the settings leave out %d rows.", rejects.name, summary.skipped)
