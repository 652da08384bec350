"""Run the real DAGs with no scheduler, on a throwaway Airflow with SQLite in a child process."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from brandlift_tasks.config.studies import Kind
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.errors import BrandliftError
from brandlift_tasks.orchestration.environment import DAG_IDS, airflow_environment


@dataclass(frozen=True)
class Event:
    """A task has started, or, where `state` is set, a run has ended."""

    dag_id: str
    day: str
    run_id: str
    task: str = ""
    state: str = ""


def run_dags(
    workspace: Workspace, runs: Sequence[tuple[Kind, date]], studies: Sequence[str], log: Path
) -> Iterator[Event]:
    """Run each kind's DAG for its day, in order. All of Airflow's output goes to `log`."""
    log.parent.mkdir(parents=True, exist_ok=True)
    request = {
        "runs": [(DAG_IDS[kind], str(day)) for kind, day in runs],
        "studies": list(studies),
        "empty_database": str(
            workspace.root / ".brandlift" / f"airflow-{version('apache-airflow')}.db"
        ),
    }
    # Each command has a database of its own, so two may run at once.
    with TemporaryDirectory(prefix="brandlift-airflow-") as home, log.open("ab") as output:
        environment = airflow_environment(workspace, Path(home)) | {
            "AIRFLOW__CORE__PARALLELISM": "1",
            "AIRFLOW__LOGGING__BASE_LOG_FOLDER": str(log.parent),
        }
        command = [sys.executable, "-P", "-m", __name__, json.dumps(request)]
        with subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
        ) as child:
            try:
                for line in child.stdout or ():
                    yield Event(**json.loads(line))
                child.wait()
            finally:
                # Stopping at any point is safe, and Airflow would take its time over SIGTERM.
                child.kill()
    if child.returncode:
        raise BrandliftError(f"Airflow stopped with status {child.returncode}. Its log is {log}.")


def _prepare_database(empty: Path) -> None:
    """Copy a database with Airflow's tables, or make the first one."""
    database = Path(os.environ["AIRFLOW_HOME"]) / "airflow.db"
    if empty.exists():
        shutil.copyfile(empty, database)
        return
    import sqlite3

    from airflow.utils.db import initdb

    initdb()
    draft = empty.with_suffix(f".{os.getpid()}")
    sqlite3.connect(database).execute("VACUUM INTO ?", [str(draft)])
    draft.replace(empty)


def _serve(request: dict[str, Any], events: IO[str]) -> None:
    _prepare_database(Path(request["empty_database"]))
    from airflow.dag_processing.dagbag import DagBag

    def send(event: Event) -> None:
        print(json.dumps(asdict(event)), file=events, flush=True)

    def started(context: Any) -> None:
        day, task = context["params"]["day"], context["task"]
        send(Event(task.dag_id, day, context["run_id"], task=task.task_id.removeprefix("shard.")))

    dags: dict[str, Any] = DagBag().dags
    for dag_id, day in request["runs"]:
        for task in dags[dag_id].tasks:
            # Someone is watching: they need no alert, and can retry sooner than a back-off would.
            task.retries = 0
            task.on_failure_callback = []
            task.on_execute_callback = [started]
        run = dags[dag_id].test(
            logical_date=None, run_conf={"day": day, "studies": request["studies"]}
        )
        send(Event(dag_id, day, run.run_id, state=str(run.state)))


if __name__ == "__main__":
    # Airflow logs to standard output, so events take that pipe and all else goes to the log.
    pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    _serve(json.loads(sys.argv[1]), pipe)
