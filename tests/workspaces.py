"""Small simulated workspaces, and two ways to run them: the real DAG, or its stages in turn."""

import subprocess
import sys
from datetime import date
from pathlib import Path

import pandas as pd

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.simulate.logs import Campaign, simulate_logs
from brandlift_tasks.simulate.workspace import land, study_text
from brandlift_tasks.stages import attribution, lift_filter, lift_models
from brandlift_tasks.stages.gate import NoSurvivorError, gate
from brandlift_tasks.stages.ingest import ingest
from brandlift_tasks.stages.plan import plan
from brandlift_tasks.stages.publish import publish
from brandlift_tasks.stages.verdict import verdict
from brandlift_tasks.store.results import read_results

START, END, FINAL = date(2026, 3, 1), date(2026, 3, 7), date(2026, 3, 17)
STAGES = {
    "lift": (
        lift_filter.filter_lift,
        lift_models.fit,
        lift_models.extrapolate,
        lift_models.bootstrap,
    ),
    "attribution": (attribution.filter_events, attribution.estimate),
}


def campaign(name, **changes):
    return Campaign(name, **{"users": 8_000, "start": START, "days": 7} | changes)


def add_study(root, name, *, tamper=None, settings="", daily=False, **changes):
    """Simulate a study into a workspace. `tamper` may change its tables before they land."""
    study = simulate_logs(campaign(name, **changes))
    if tamper:
        tamper(study.tables)
    write_study(root, name, settings + "\n" + study_text(study.campaign))
    if daily:
        land(root, study.tables, name)
    else:
        land_whole(root, study.tables, name)
    return study


def lose_half_the_controls(tables):
    shown = tables["impressions"]
    tables["impressions"] = shown[(shown["arm"] == "treatment") | (shown["user_id"] % 2 == 0)]


def land_whole(root, tables, name):
    for table, rows in tables.items():
        (root / "landing" / table).mkdir(parents=True, exist_ok=True)
        rows.to_parquet(root / "landing" / table / f"{name}.parquet", index=False)


def write_study(root, name, text):
    (root / "studies").mkdir(parents=True, exist_ok=True)
    (root / "studies" / f"{name}.toml").write_text(text)


def edit_study(root, name, old, new):
    path = root / "studies" / f"{name}.toml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def run_shard(root, kind, key):
    workspace = Workspace(root)
    try:
        for stage in STAGES[kind]:
            key = gate(workspace, stage(workspace, key))
    except NoSurvivorError:
        return
    publish(workspace, key)


def run_stages(root, day, kind="lift", studies=(), slots=1, each=map):
    """What the DAG does, with no Airflow. Returns the verdict's problems by study."""
    workspace = Workspace(root)
    ingested = ingest(workspace, kind, day, studies)
    try:
        keys = [shard["key"] for shard in plan(workspace, gate(workspace, ingested), slots)]
    except NoSurvivorError:
        keys = []
    list(each(run_shard, [root] * len(keys), [kind] * len(keys), keys))
    return {problem.study: problem for problem in verdict(workspace, kind, day, ingested)}


def brandlift(*arguments, **options):
    command = [str(Path(sys.executable).with_name("brandlift")), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def figures(root, day=None, table="lift", studies=()):
    """Published results, less what differs from one attempt to the next."""
    return read_results(Workspace(root).store, table, day, day, studies).drop(
        columns="published_at"
    )


def assert_same(first, second):
    assert len(first)
    pd.testing.assert_frame_equal(first, second, rtol=1e-6, atol=1e-9)
