"""The shape that both daily DAGs share."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import DAG, CronPartitionTimetable, Param, task_group

from brandlift_tasks.config.studies import Kind
from brandlift_tasks.orchestration import tasks
from brandlift_tasks.orchestration.environment import DAG_IDS, current_workspace
from brandlift_tasks.orchestration.waiting import WaitForInputs, longest_wait

PARAMS = {
    "day": Param(
        None,
        type=["null", "string"],
        format="date",
        title="Day",
        description=(
            "The day to analyse. A backfill takes From and To instead: first set the UI's clock to "
            "UTC, or Airflow may shift them by a day."
        ),
    ),
    "studies": Param(
        None,
        type=["null", "array"],
        items={"type": "string"},
        title="Studies",
        description="Study names, one a line. Empty means every live study.",
    ),
}


def daily_dag(kind: Kind, stages: Mapping[str, str], doc: str | None) -> DAG:
    """`stages` maps each per-shard task to its function in `brandlift_tasks.stages`."""
    workspace = current_workspace()
    with DAG(
        DAG_IDS[kind],
        # At any hour but midnight, a backfill would drop its last day.
        schedule=CronPartitionTimetable(
            "0 0 * * *", timezone=workspace.zone.key, run_offset=-1, key_format="%Y-%m-%d"
        ),
        start_date=datetime(2000, 1, 1, tzinfo=UTC),
        catchup=False,
        params=PARAMS,
        default_args=tasks.TASK_DEFAULTS,
        doc_md=doc,
        tags={"brandlift"},
    ) as dag:

        @task_group
        def shard(batch: Any) -> Any:
            for name, function in stages.items():
                batch = tasks.step.override(task_id=name)(function, batch)
                batch = tasks.step.override(task_id=f"gate_{name}")("gate.gate", batch)
            return tasks.step.override(task_id="publish")("publish.publish", batch)

        # A timeout counts the time spent deferred too.
        timeout = longest_wait(workspace) + timedelta(hours=1)
        ingested: Any = tasks.ingest(kind)
        WaitForInputs(task_id="wait", kind=kind, execution_timeout=timeout) >> ingested
        passed: Any = tasks.gate_ingest(ingested)
        shards = tasks.plan(passed)
        shard.expand(batch=shards) >> tasks.verdict(kind)
    return dag
