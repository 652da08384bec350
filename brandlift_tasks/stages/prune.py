"""Delete old intermediate files. Only `work/` is touched: never results or ingested rows."""

from datetime import UTC, datetime

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.durations import parse_duration
from brandlift_tasks.store.files import time_of


def prune(workspace: Workspace) -> list[str]:
    """The attempts whose intermediate files were older than `keep_work`, and are now gone."""
    oldest_kept = datetime.now(UTC) - parse_duration(workspace.settings.keep_work)
    old = [attempt for attempt in workspace.store.names("work") if time_of(attempt) < oldest_kept]
    for attempt in old:
        workspace.store.delete_folder(f"work/{attempt}")
    return old
