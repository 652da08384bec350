"""Whole runs: huge studies, many studies on a real scheduler, many files, and start-up."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.table import Row, best_of, in_child
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.simulate.logs import Campaign, simulate_logs
from brandlift_tasks.simulate.paths import simulate_paths
from brandlift_tasks.simulate.workspace import demo_campaigns, land, study_text, write_lift_studies
from brandlift_tasks.stages.ingest import ingest
from brandlift_tasks.store.catalog import read_catalog
from tests.services.airflow import brandlift_up, wait_for
from tests.workspaces import run_stages, write_study

BRANDLIFT = str(Path(sys.executable).with_name("brandlift"))
START, FINAL = date(2026, 3, 1), date(2026, 3, 24)
CHUNK_ROWS = 2_500_000


@contextmanager
def folder() -> Iterator[Path]:
    with TemporaryDirectory() as name:
        yield Path(name)


def land_impressions(root: Path, rows: int) -> None:
    campaign = Campaign("huge", users=int(CHUNK_ROWS / 1.95), surveyable_share=0.1)
    for chunk in range(rows // CHUNK_ROWS):
        land(root, simulate_logs(replace(campaign, seed=chunk)).tables, str(chunk), "parquet")
    write_study(root, "huge", study_text(campaign))


def land_events(root: Path, rows: int) -> None:
    def paths(users: int, chunk: int):
        return simulate_paths(
            users=users, seed=chunk, first_user=chunk * users, days_after=7
        ).events

    users = int(CHUNK_ROWS * 100_000 / len(paths(100_000, 0)))
    for chunk in range(rows // CHUNK_ROWS):
        land(root, {"events": paths(users, chunk)}, str(chunk), "parquet")
    settings = f'kind = "attribution"\nstart = {START}\nend = 2026-03-14\nwindow = "7d"'
    write_study(root, "huge", settings)


def through_the_dag(root: Path) -> tuple[float, float]:
    """Seconds, and peak GB of the one process that runs Airflow and every task."""
    command = [BRANDLIFT, "run", "-w", str(root), "--date", str(FINAL)]
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    messages = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, messages.decode()
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def huge_studies() -> Iterator[Row]:
    for unit, write in ("impressions", land_impressions), ("events", land_events):
        measured = []
        for rows in 5_000_000, 50_000_000:
            with folder() as root:
                in_child(write, root, rows)
                measured.append(through_the_dag(root))
        (small, _), (large, peak) = measured
        work = f"50M {unit} through the DAG (peak {peak:.1f} GB)"
        yield Row(work, large, "5M", small, within=12)


def on_a_scheduler(data: Path) -> float:
    with folder() as root:
        (root / "studies").mkdir()
        (root / "brandlift.toml").write_text('start_after = "0s"')
        with brandlift_up(root, "--slots", 2) as airflow:
            wait_for(lambda: airflow.runs(state="success"), "the first scheduled run")
            time.sleep(10)
            for name in ("landing", "studies"):
                shutil.copytree(data / name, root / name, dirs_exist_ok=True)
            started = time.perf_counter()
            assert airflow.finish(airflow.trigger(day=FINAL)) == "success"
            return time.perf_counter() - started


def many_studies() -> Iterator[Row]:
    with folder() as hundred, folder() as thousand:
        for root, count in (hundred, 100), (thousand, 1000):
            in_child(write_lift_studies, root, demo_campaigns(count, 20_000, START, 14, 0))
        few, many = on_a_scheduler(hundred), on_a_scheduler(thousand)
        started = time.perf_counter()
        with ProcessPoolExecutor(2, get_context("spawn")) as pool:
            assert run_stages(thousand, FINAL, slots=2, each=pool.map) == {}
        bare = time.perf_counter() - started
    work = "1,000 studies on a scheduler"
    yield Row(work, many, "bare two-process pool", bare, within=1.5)
    yield Row(work, many, "100 studies", few, within=10)


def day_28() -> Iterator[Row]:
    study = simulate_logs(Campaign("long", users=200_000, days=28))
    last = datetime(2026, 3, 28)
    timed = {name: rows for name, rows in study.tables.items() if "time" in rows}
    with folder() as root:
        write_study(root, "long", study_text(study.campaign))
        land(root, study.tables | {name: rows[rows["time"] < last] for name, rows in timed.items()})
        workspace = Workspace(root)
        first = best_of(1, lambda: ingest(workspace, "lift", date(2026, 3, 27)))
        before = workspace.store.sizes("rows")
        today = {n: rows[rows["time"].dt.floor("D") == last] for n, rows in timed.items()}
        land(root, today)
        seconds = best_of(1, lambda: ingest(workspace, "lift", date(2026, 3, 28)))
        parsed = len(workspace.store.sizes("rows")) - len(before)
    work = f"Ingesting day 28 ({parsed} files parsed, {len(today)} new)"
    yield Row(work, seconds, f"the {len(before)} files before", first)


def small_files(count: int = 10_000) -> Iterator[Row]:
    study = simulate_logs(Campaign("split", users=25 * count))
    shown = study.tables.pop("impressions").sort_values("time")
    with folder() as root:
        write_study(root, "split", study_text(study.campaign))
        land(root, study.tables)
        (root / "landing/impressions").mkdir()
        header, *lines = shown.to_csv(index=False).splitlines(keepends=True)
        for number, part in enumerate(np.array_split(np.array(lines, object), count)):
            (root / f"landing/impressions/{number}.csv").write_text(header + "".join(part))
        for work, day in ("First run", FINAL - timedelta(days=1)), ("Next run", FINAL):
            started = time.perf_counter()
            assert run_stages(root, day) == {}
            seconds = time.perf_counter() - started
            yield Row(f"{work} of a study in {count:,} small files", seconds)
        assert len(read_catalog(Workspace(root).store)) > count


def start_up() -> Iterator[Row]:
    def timed(*command: str) -> float:
        return best_of(7, lambda: subprocess.run(command, capture_output=True, check=True))

    imports = timed(sys.executable, "-c", "import pandas, scipy.stats")
    with folder() as root:
        rows = "".join(f"{n % 2},{n % 3 % 2},{n % 7}\n" for n in range(5_000))
        (root / "small.csv").write_text("arm,y,x\n" + rows)
        options = ["--arm", "arm", "--treated", "1", "--outcome", "y", "--covariate", "x"]
        for work, arguments in {
            "brandlift --help": ["--help"],
            "brandlift lift, 5,000 rows": ["lift", str(root / "small.csv"), *options],
        }.items():
            peer = "import pandas, scipy.stats"
            seconds = timed(BRANDLIFT, *arguments)
            yield Row(work, seconds, peer, imports, within=1.5)
