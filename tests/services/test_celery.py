"""The production topology: PostgreSQL, Redis, two Celery workers, and logs and store on S3."""

import json
import shutil
from datetime import date
from types import SimpleNamespace

import httpx
import pytest
import s3fs

from brandlift_tasks.resources import DAGS
from brandlift_tasks.simulate.workspace import write_attribution_study
from tests.services.airflow import ATTRIBUTION, LIFT, wait_for
from tests.services.cluster import (
    SERVERS,
    WORKERS,
    compose_config,
    required_variables,
    running_cluster,
    s3_server,
)
from tests.workspaces import END, START, add_study, assert_same, brandlift, figures

TABLES = ("impressions", "users", "solicitations", "responses", "events")
STAGES = ("ingest", "filter", "fit", "extrapolate", "bootstrap", "gate_bootstrap", "publish")
APRIL, APRIL_END = date(2026, 4, 1), date(2026, 4, 7)

# Put before the real DAG file. A task that the test has named stops after its first write to the
# store, and says where it is, so that its worker can be killed in the middle of it.
TRAP = """
import datetime, os, pathlib, time
from airflow.sdk import get_current_context
from brandlift_tasks.orchestration.tasks import TASK_DEFAULTS
from brandlift_tasks.store.files import Store

TASK_DEFAULTS["retry_delay"] = datetime.timedelta(seconds=1)

def write_and_stall(*arguments, write=Store.write, **options):
    key = write(*arguments, **options)
    trap = pathlib.Path({traps!r}, get_current_context()["ti"].task_id.removeprefix("shard."))
    if trap.exists():
        trap.write_text(os.environ["HOSTNAME"])
        time.sleep(600)
    return key

Store.write = write_and_stall
"""


def test_compose_needs_every_secret_and_publishes_ports_only_on_loopback():
    variables = required_variables()
    services = json.loads(compose_config(variables).stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"setup"}
    for name in variables:
        refused = compose_config(variables | {name: ""})
        assert refused.returncode
        assert name in refused.stderr


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    local, remote, traps, dags = map(tmp_path_factory.mktemp, ("local", "remote", "traps", "dags"))
    for name in "abc":
        add_study(local, name, users=5_000)
    add_study(local, "april", start=APRIL, users=5_000)
    write_attribution_study(local, 10_000, START, 7, seed=0, form="parquet")
    shutil.copytree(local / "studies", remote / "studies")
    sources = "".join(f'sources.{name}.path = "s3://logs/landing/{name}"\n' for name in TABLES)
    (remote / "brandlift.toml").write_text(f'store = "s3://logs/store"\n{sources}')
    shutil.copytree(DAGS, dags, dirs_exist_ok=True)
    trapped = dags / f"{LIFT}.py"
    trapped.write_text(TRAP.format(traps=str(traps)) + trapped.read_text())
    overrides = {
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "15",
        "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "1",
    }
    with s3_server(tmp_path_factory.mktemp("s3")) as aws, pytest.MonkeyPatch.context() as patch:
        for name, value in aws.items():
            patch.setenv(name, value)
        bucket = s3fs.S3FileSystem()
        bucket.mkdir("logs")
        bucket.put(str(local / "landing"), "logs/landing", recursive=True)
        variables = aws | {"BRANDLIFT_SLOTS": "2", "BRANDLIFT_WORKER_SLOTS": "1"}
        folder = tmp_path_factory.mktemp("cluster")
        with running_cluster(folder, remote, variables, overrides) as cluster:
            yield SimpleNamespace(
                cluster=cluster, local=local, remote=remote, traps=traps, bucket=bucket
            )


def test_two_workers_that_share_no_disk_give_the_embedded_runs_results(site):
    airflow = site.cluster.airflow
    runs = {dag: airflow.trigger(dag, day=END) for dag in (LIFT, ATTRIBUTION)}
    assert [airflow.finish(run, dag) for dag, run in runs.items()] == ["success", "success"]
    for worker in WORKERS:
        assert list((site.cluster.folder / worker / "logs").glob("*/*/task_id=shard.*"))
    assert brandlift("run", "-w", site.local, "--date", END).returncode == 0
    for table in "lift", "funnel", "attribution":
        assert_same(figures(site.remote, END, table), figures(site.local, END, table))
    assert set(figures(site.remote, END)["study"]) == set("abc")


def test_the_files_health_checks_pass_and_the_pages_need_a_login(site):
    for name in (*SERVERS, WORKERS[0]):
        check = site.cluster.check_health(name)
        assert check.returncode == 0, f"{name}: {check.stdout}{check.stderr}"
    page = f"{site.cluster.airflow.url}/brandlift/studies/a"
    assert httpx.get(page, trust_env=False).status_code == 401
    assert site.cluster.airflow.http.get(page).status_code == 200


def test_a_worker_killed_in_each_stage_leaves_the_old_result_until_retries_publish_the_new(site):
    cluster, airflow = site.cluster, site.cluster.airflow
    assert brandlift("run", "-w", site.remote, "--date", APRIL_END).returncode == 0
    old = figures(site.remote, APRIL_END)
    add_study(site.local, "april", start=APRIL, users=5_000, seed=1)
    for file in (site.local / "landing").glob("*/april.parquet"):
        site.bucket.put_file(str(file), f"logs/{file.relative_to(site.local)}")
    for stage in STAGES:
        (site.traps / stage).touch()

    run = airflow.trigger(day=APRIL_END)
    for stage in STAGES:
        worker = wait_for((site.traps / stage).read_text, f"a worker to reach {stage}", pause=0.2)
        (site.traps / stage).unlink()
        cluster.processes.stop(worker, grace=0)
        cluster.start(worker)
        assert_same(figures(site.remote, APRIL_END), old)
    assert airflow.finish(run) == "success"

    assert brandlift("run", "-w", site.local, "--date", APRIL_END).returncode == 0
    assert_same(figures(site.remote, APRIL_END), figures(site.local, APRIL_END))
    assert not figures(site.remote, APRIL_END)["lift"].equals(old["lift"])
