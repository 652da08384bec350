"""The hourly DAG that reports what no failed run would: lateness, staleness and backfills."""

from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG, Variable, get_current_context, task
from airflow.sdk.observability import stats

from brandlift_tasks.alerts import messages
from brandlift_tasks.durations import parse_duration
from brandlift_tasks.orchestration.environment import (
    DAG_IDS,
    FRESHNESS_DAG_ID,
    current_alerts,
    current_workspace,
)
from brandlift_tasks.orchestration.notifiers import (
    CheckFailed,
    places,
    send_backfill_digests,
    send_once,
)
from brandlift_tasks.orchestration.request import no_retry_on_users_faults
from brandlift_tasks.orchestration.tasks import TASK_DEFAULTS

_WATCHING = "brandlift_watching_since"


@task(
    execution_timeout=timedelta(minutes=20),
    on_failure_callback=CheckFailed(),
    # A backfill that fills every slot must not keep it from reporting.
    priority_weight=1_000,
)
def check() -> None:
    """Send each alert that is due, at most once a day."""
    from brandlift_tasks.alerts.freshness import freshness

    context, now = get_current_context(), datetime.now(UTC)
    send_backfill_digests(context, parse_duration(current_alerts().backfill_quiet))
    with no_retry_on_users_faults():
        found = freshness(current_workspace(), now)
    stats.gauge("brandlift.studies.late", sum(map(len, found.late.values())))
    stats.gauge("brandlift.studies.stale", len(found.stale))
    # A new Airflow starts this check and its first daily runs together. They get an hour.
    if not Variable.get(_WATCHING, ""):
        Variable.set(_WATCHING, now.isoformat())
        return
    for kind, studies in found.late.items():
        if studies:
            alert = messages.run_late(places(context), DAG_IDS[kind], found.late_day, studies)
            send_once(f"late_{kind}", found.late_day, alert)
    if found.stale:
        alert = messages.results_stale(places(context), found.stale_day, found.stale)
        send_once("stale", found.stale_day, alert)


def freshness_dag(doc: str | None) -> DAG:
    """It reads no settings while it is parsed, so it still runs when they are broken."""
    with DAG(
        FRESHNESS_DAG_ID,
        schedule="0 * * * *",
        start_date=datetime(2000, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        default_args=TASK_DEFAULTS,
        doc_md=doc,
        tags={"brandlift"},
    ) as dag:
        check()
    return dag
