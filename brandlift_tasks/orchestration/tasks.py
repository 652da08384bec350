"""The tasks of the daily DAGs. Each imports its stage when it runs, so parsing stays quick."""

from collections import Counter
from datetime import timedelta
from importlib import import_module
from typing import Any

from airflow.sdk import Context, conf, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.observability import stats

from brandlift_tasks.config.studies import Kind
from brandlift_tasks.orchestration.environment import current_workspace
from brandlift_tasks.orchestration.notifiers import NotPublished, RunFailed
from brandlift_tasks.orchestration.request import no_retry_on_users_faults, requested

TASK_DEFAULTS = {
    "owner": "brandlift",
    "retries": 3,
    "retry_delay": timedelta(seconds=30),
    "retry_exponential_backoff": 4.0,
    # Tries are counted across clears, so an uncapped delay would grow to hours.
    "max_retry_delay": timedelta(minutes=10),
    "execution_timeout": timedelta(hours=2),
}


@task(execution_timeout=timedelta(hours=4))
def ingest(kind: Kind) -> str:
    """Parse new files, and pin the inputs and study files that the rest of the run uses."""
    from brandlift_tasks.stages.ingest import ingest

    context = get_current_context()
    with no_retry_on_users_faults():
        workspace = current_workspace()
        return ingest(workspace, kind, *requested(workspace, context), run_id=context["run_id"])


@task
def plan(key: str) -> list[dict[str, str]]:
    """Split the studies into one shard for each worker slot."""
    from brandlift_tasks.stages.plan import plan

    slots = min(conf.getint("core", "parallelism"), conf.getint("core", "max_active_tasks_per_dag"))
    with no_retry_on_users_faults():
        return plan(current_workspace(), key, slots)


def _run_stage(function: str, key: str) -> str:
    module, name = function.split(".")
    stage = getattr(import_module(f"brandlift_tasks.stages.{module}"), name)
    with no_retry_on_users_faults():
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


@task(trigger_rule="all_done", on_failure_callback=RunFailed())
def verdict(kind: Kind) -> None:
    """Fail the run, naming each study and cause, unless every study that was due is published."""
    from brandlift_tasks.stages.batch import Batch
    from brandlift_tasks.stages.verdict import verdict

    context = get_current_context()
    task_instance = context["ti"]
    with no_retry_on_users_faults():
        workspace = current_workspace()
        day, names = requested(workspace, context)
        failed = _failed_tasks(context)
        ingested = task_instance.xcom_pull(task_ids="ingest")
        problems = verdict(workspace, kind, day, ingested, names, context["run_id"], failed)
        due = len(Batch.load(workspace.store, ingested).works) if ingested else len(problems)
    states = Counter(problem.state for problem in problems) + Counter(published=due - len(problems))
    for state, count in states.items():
        stats.incr(f"brandlift.{kind}.{state}", count)
    if problems:
        raise NotPublished(problems)
    if failed:
        raise AirflowFailException(f"These tasks failed: {', '.join(failed)}.")


def _failed_tasks(context: Context) -> list[str]:
    run_id = context["run_id"]
    states = context["ti"].get_task_states(dag_id=context["dag"].dag_id, run_ids=[run_id])
    names = (name for name, state in states[run_id].items() if state == "failed")
    return sorted({name.removeprefix("shard.").rstrip("0123456789").rstrip("_") for name in names})
