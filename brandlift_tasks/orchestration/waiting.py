"""The first task of a run, which waits for the day's files in the triggerer and holds no slot."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.triggers.base import BaseTrigger, TriggerEvent

from brandlift_tasks.config.sources import KIND_TABLES, TABLES
from brandlift_tasks.config.studies import Kind
from brandlift_tasks.config.workspace import BrokenStudy, Workspace
from brandlift_tasks.durations import parse_duration
from brandlift_tasks.errors import BrandliftError
from brandlift_tasks.orchestration.environment import current_workspace
from brandlift_tasks.orchestration.request import (
    is_timetabled,
    no_retry_on_users_faults,
    requested,
)

POLL_SECONDS = 15


def longest_wait(workspace: Workspace) -> timedelta:
    settings = workspace.settings
    return parse_duration(settings.start_after) + parse_duration(settings.marker_timeout)


def awaited_sources(workspace: Workspace, kind: Kind, day: date, names: Sequence[str]) -> list[str]:
    """The sources with a marker whose rows of that day some study reads."""
    from brandlift_tasks.store.inventory import days_read, reads

    studies = [
        s for s in workspace.due(kind, day, names).values() if not isinstance(s, BrokenStudy)
    ]
    return [
        name
        for name, source in workspace.sources.items()
        if source.marker
        and source.table in KIND_TABLES[kind]
        and any(reads(s, name) and day <= days_read(s, source.table, day)[1] for s in studies)
    ]


def waiting_for(workspace: Workspace, day: date, sources: Sequence[str], now: datetime) -> str:
    """What the day's run must still wait for, if anything. Both limits count from the day's end."""
    from brandlift_tasks.stages.landing import missing_markers

    end = workspace.end_of(day).replace(tzinfo=UTC)
    start = end + parse_duration(workspace.settings.start_after)
    if now < start:
        return f"{start.astimezone(workspace.zone):%Y-%m-%d %H:%M %Z}"
    if not sources or now >= end + longest_wait(workspace):
        return ""
    missing = missing_markers(workspace, day, TABLES)
    return ", ".join(marker for source, marker in missing.items() if source in sources)


class WaitForInputs(BaseOperator):
    """It succeeds when time runs out too: the ingest gate blocks just the studies left short."""

    def __init__(self, *, kind: Kind, **options: Any) -> None:
        super().__init__(**options)
        self.kind = kind

    def execute(self, context: Context) -> None:
        with no_retry_on_users_faults():
            workspace = current_workspace()
            day, names = requested(workspace, context)
            if not is_timetabled(context):
                return
            sources = awaited_sources(workspace, self.kind, day, names)
            if awaited := waiting_for(workspace, day, sources, datetime.now(UTC)):
                self.log.info("Waiting for %s.", awaited)
                self.defer(trigger=InputsReady(str(day), sources), method_name="resume")

    def resume(self, context: Context, event: Any = None) -> None:
        self.log.info("The wait is over.")


class InputsReady(BaseTrigger):
    def __init__(self, day: str, sources: list[str]) -> None:
        super().__init__()
        self.day, self.sources = day, sources

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"day": self.day, "sources": self.sources}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while await asyncio.to_thread(self._must_wait):
            await asyncio.sleep(POLL_SECONDS)
        yield TriggerEvent(self.day)

    def _must_wait(self) -> bool:
        try:
            day, now = date.fromisoformat(self.day), datetime.now(UTC)
            return bool(waiting_for(current_workspace(), day, self.sources, now))
        except (OSError, BrandliftError) as error:
            # In hours of polling the store may blink, or the settings be caught half-edited.
            self.log.warning("Could not look for the markers, and will look again: %s", error)
            return True
