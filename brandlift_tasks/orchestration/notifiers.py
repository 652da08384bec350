"""Airflow notifiers that turn a failure into an alert.

What must outlast a task is kept in Airflow's Variables, which work when the store does not.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk import BaseNotifier, Context, Variable, conf
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.observability import stats

from brandlift_tasks.alerts import messages
from brandlift_tasks.alerts.channels import deliver
from brandlift_tasks.orchestration.environment import WORKSPACE_VARIABLE, current_alerts
from brandlift_tasks.orchestration.request import RefusedRequest, day_of

if TYPE_CHECKING:
    from brandlift_tasks.stages.verdict import Problem

_BACKFILL_NOTES = "brandlift_backfill_"
_SENT = "brandlift_alerted_"
_MAX_NOTED_PROBLEMS = 50


class NotPublished(AirflowFailException):
    def __init__(self, problems: "Sequence[Problem]") -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


class RunFailed(BaseNotifier):
    """For `verdict`, which fails once in a failed run. A backfill's runs only leave a note."""

    def notify(self, context: Context) -> None:
        error = context.get("exception")
        if isinstance(error, RefusedRequest):
            return
        dag_id, day = context["dag"].dag_id, day_of(context)
        problems = error.problems if isinstance(error, NotPublished) else []
        if context["dag_run"].run_type == "backfill":
            noted = [astuple(problem) for problem in problems[:_MAX_NOTED_PROBLEMS]]
            note = {"dag_id": dag_id, "day": str(day), "at": datetime.now(UTC).isoformat()}
            key = f"{_BACKFILL_NOTES}{dag_id}_{day}"
            Variable.set(key, note | {"problems": noted}, serialize_json=True)
        else:
            send(messages.run_failed(places(context), dag_id, day, problems, _cause(context)))


class CheckFailed(BaseNotifier):
    """For the freshness check, whose own failure would otherwise leave everything silent."""

    def notify(self, context: Context) -> None:
        alert = messages.check_failed(places(context), _cause(context))
        send_once("check_failed", datetime.now(UTC).date(), alert)


def _cause(context: Context) -> str:
    error = context.get("exception")
    # Other errors' messages may quote a row, and with it a user id.
    if isinstance(error, AirflowFailException | OSError):
        return str(error)
    kind = f" with {type(error).__name__}" if isinstance(error, BaseException) else ""
    return f"The task {context['ti'].task_id} failed{kind}, or was killed."


def places(context: Context) -> messages.Places:
    ui = (conf.get("api", "base_url", fallback="") or "http://localhost:8080").rstrip("/")
    run = f"{ui}/dags/{context['dag'].dag_id}/runs/{quote(context['run_id'])}"
    return messages.Places(
        ui=ui,
        runbook=current_alerts().runbook_url or f"{ui}/brandlift/runbook",
        log=f"{run}/tasks/{context['ti'].task_id}",
        workspace=os.environ.get(WORKSPACE_VARIABLE, "WORKSPACE"),
    )


def send(alert: messages.Alert) -> bool:
    """False if every channel failed, so that the alert is worth sending again."""
    delivered = deliver(alert, current_alerts())
    for channel, arrived in delivered.items():
        stats.incr(f"brandlift.alerts.{channel}.{'sent' if arrived else 'undelivered'}")
    return not delivered or any(delivered.values())


def send_once(topic: str, day: date, alert: messages.Alert) -> None:
    if Variable.get(_SENT + topic, "") != str(day) and send(alert):
        Variable.set(_SENT + topic, str(day))


def send_backfill_digests(context: Context, quiet: timedelta) -> None:
    """One alert a DAG for all its failed backfill runs, once none has failed for `quiet`."""
    from brandlift_tasks.stages.verdict import Problem

    for dag_id, notes in _backfill_notes():
        latest = max(datetime.fromisoformat(note["at"]) for note in notes.values())
        problems = {
            date.fromisoformat(note["day"]): [Problem(*fields) for fields in note["problems"]]
            for note in notes.values()
        }
        digest = messages.backfill_failed(places(context), dag_id, problems)
        if datetime.now(UTC) - latest >= quiet and send(digest):
            for key in notes:
                Variable.delete(key)


def _backfill_notes() -> Iterator[tuple[str, dict[str, Any]]]:
    by_dag: dict[str, dict[str, Any]] = defaultdict(dict)
    for key in list(Variable.keys(_BACKFILL_NOTES)):
        note = Variable.get(key, deserialize_json=True)
        by_dag[note["dag_id"]][key] = note
    yield from by_dag.items()
