"""The tasks of the daily DAGs. Each imports its stage when it runs, so parsing stays quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from importlib import import_module
from typing import Any

from airflow.sdk import Context, conf, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from brandlift_tasks.config.studies import Kind
from brandlift_tasks.errors import BrandliftError, ConfigError
from brandlift_tasks.orchestration.environment import current_workspace


@contextmanager
def _no_retry_on_users_faults() -> Iterator[None]:
    try:
        yield
    except BrandliftError as error:
        raise AirflowFailException(str(error)) from None


def requested(context: Context) -> tuple[date, list[str]]:
    """The run's day and studies. The `day` parameter comes first, then the partition key."""
    params = context["params"]
    day = params.get("day") or context.get("partition_key")
    if not day:
        raise ConfigError("This run has no day. Trigger it again with the `day` parameter.")
    return date.fromisoformat(day), list(params.get("studies") or [])


@task(execution_timeout=timedelta(hours=4))
def ingest(kind: Kind) -> str:
    """Parse new files, and pin the inputs and study files that the rest of the run uses."""
    from brandlift_tasks.stages.ingest import ingest

    context = get_current_context()
    with _no_retry_on_users_faults():
        return ingest(current_workspace(), kind, *requested(context), run_id=context["run_id"])


@task
def plan(key: str) -> list[dict[str, str]]:
    """Split the studies into one shard for each worker slot."""
    from brandlift_tasks.stages.plan import plan

    slots = min(conf.getint("core", "parallelism"), conf.getint("core", "max_active_tasks_per_dag"))
    with _no_retry_on_users_faults():
        return plan(current_workspace(), key, slots)


def _run_stage(function: str, key: str) -> str:
    module, name = function.split(".")
    stage = getattr(import_module(f"brandlift_tasks.stages.{module}"), name)
    with _no_retry_on_users_faults():
        return stage(current_workspace(), key)


@task(task_id="gate_ingest")
def gate_ingest(key: str) -> str:
    """Stop the studies whose files are unreadable, incomplete or missing."""
    return _run_stage("gate.gate", key)


@task(map_index_template="{{ shard_label }}")
def step(function: str, shard: dict[str, str]) -> dict[str, str]:
    """One stage or gate for one shard of studies."""
    context: Any = get_current_context()
    context["shard_label"] = shard["label"]
    return shard | {"key": _run_stage(function, shard["key"])}


@task(trigger_rule="all_done")
def verdict(kind: Kind) -> None:
    """Fail the run, naming each study and cause, unless every study that was due is published."""
    from brandlift_tasks.stages.verdict import verdict

    context = get_current_context()
    task_instance = context["ti"]
    with _no_retry_on_users_faults():
        workspace = current_workspace()
        day, names = requested(context)
        workspace.require_over(day)
        failed = _failed_tasks(context)
        ingested = task_instance.xcom_pull(task_ids="ingest")
        problems = verdict(workspace, kind, day, ingested, names, context["run_id"], failed)
    if problems:
        raise AirflowFailException("\n".join(map(str, problems)))
    if failed:
        raise AirflowFailException(f"These tasks failed: {', '.join(failed)}.")


def _failed_tasks(context: Context) -> list[str]:
    run_id = context["run_id"]
    states = context["ti"].get_task_states(dag_id=context["dag"].dag_id, run_ids=[run_id])
    names = (name for name, state in states[run_id].items() if state == "failed")
    return sorted({name.removeprefix("shard.").rstrip("0123456789").rstrip("_") for name in names})
