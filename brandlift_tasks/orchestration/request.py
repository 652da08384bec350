"""What a run was asked to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.errors import BrandliftError, ConfigError


class RefusedRequest(AirflowFailException):
    """The run has no usable day or studies. Whoever started it sees it fail; nobody is paged."""


@contextmanager
def no_retry_on_users_faults() -> Iterator[None]:
    try:
        yield
    except BrandliftError as error:
        raise AirflowFailException(str(error)) from None


def is_timetabled(context: Context) -> bool:
    return context["dag_run"].run_type in ("scheduled", "backfill")


def day_of(context: Context) -> date:
    """A scheduled or backfill run is for its partition, whatever the `day` parameter says."""
    key = context.get("partition_key")
    day = key if is_timetabled(context) else context["params"].get("day") or key
    if not day:
        raise ConfigError("This run has no day. Trigger it again with the `day` parameter.")
    try:
        return date.fromisoformat(day)
    except ValueError:
        raise ConfigError(f"{day!r} is not a day. Write it as 2026-03-28.") from None


def requested(workspace: Workspace, context: Context) -> tuple[date, list[str]]:
    """The run's day, which is over, and the studies that it names, which exist."""
    names = [name.strip() for name in context["params"].get("studies") or [] if name.strip()]
    try:
        day = day_of(context)
        workspace.require_over(day)
        if names:
            workspace.studies(names)
    except ConfigError as error:
        raise RefusedRequest(str(error)) from None
    return day, names
