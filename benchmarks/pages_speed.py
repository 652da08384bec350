"""The pages, `results` and `status` on a store of many studies, each with a result a day.

The store is written directly, in 8 shards a day. Each figure is the better of two calls in one
process, so it leaves out imports.
"""

import tempfile
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient

from benchmarks.table import Row, best_of
from brandlift_tasks import estimate_lift
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.report.web import create_app
from brandlift_tasks.stages.status import status
from brandlift_tasks.store.files import new_id
from brandlift_tasks.store.outcomes import Detail, Outcome, commit
from brandlift_tasks.store.results import read_results

START, SHARDS = date(2026, 3, 1), 8
QUESTIONS = ("ad_recall", "awareness")


def one_study() -> dict[str, pd.DataFrame]:
    """The tables of a study with two questions and three slices."""
    rng, size = np.random.default_rng(0), 6_000
    users = pd.DataFrame(
        {
            "arm": rng.random(size) < 0.7,
            "answer": rng.random(size) < 0.3,
            "age": rng.choice(list("abcde"), size),
            "gender": rng.choice(list("fm"), size),
            "device": rng.choice(list("xyz"), size),
        }
    )
    names = ["age", "gender", "device"]
    result = estimate_lift(
        users, arm="arm", treated=True, outcome="answer", covariates=names, slices=names
    )
    funnel = pd.DataFrame({"table": "users", "step": ["input", "counted"], "applied": True})
    tables = {"lift": result.table, "contrasts": result.contrasts, "balance": result.balance}
    tables["funnel"] = funnel.assign(treatment=4_200, control=1_800, unknown=0)
    questions = pd.DataFrame({"question": QUESTIONS})
    return {name: questions.merge(table, how="cross") for name, table in tables.items()}


def build_store(
    root: Path, studies: int, days: int, tables: Mapping[str, pd.DataFrame] | None = None
) -> Workspace:
    """Every 50th study is blocked, and every 10th has a warning whose figure changes daily."""
    names = [f"study-{number:05}" for number in range(studies)]
    text = f'campaigns = ["c"]\nstart = {START}\nend = {START + timedelta(days=days - 1)}\n'
    text += "grace_days = 0\nfilters.max_gap = '0s'\nfilters.min_gap = '0s'\n"
    text += "".join(f'questions.{name}.positive = ["yes"]\n' for name in QUESTIONS)
    (root / "studies").mkdir(parents=True, exist_ok=True)
    for name in names:
        (root / "studies" / f"{name}.toml").write_text(text)
    workspace = Workspace(root)
    study = workspace.studies(names[:1])[names[0]]
    common = {"kind": "lift", "config_hash": study.config_hash}
    common["detail"] = Detail(config=study.model_dump(mode="json"))
    for shard in range(min(SHARDS, studies)):
        members = pd.DataFrame({"study": names[shard::SHARDS]})
        rows = {name: members.merge(table, how="cross") for name, table in (tables or {}).items()}
        for day in (START + timedelta(days=offset) for offset in range(days)):
            run = common | {"date": day, "attempt": new_id(), "final": day == study.final_day}
            outcomes = [
                Outcome(study=names[number], **run, **_ending(number, day))
                for number in range(shard, studies, SHARDS)
            ]
            commit(workspace.store, outcomes, rows)
    return workspace


def _ending(number: int, day: date) -> dict:
    if number % 50 == 49:
        reason = f"sample_ratio: the gap is 0.2{day.day}, expected at most 0.01."
        return {"state": "blocked", "stage": "filter", "reason": reason}
    warning = f"study_volume: the fall is 0.9{day.day}, expected at most 0.8."
    return {"state": "published", "stage": "publish", "warnings": [warning] * (number % 10 == 0)}


def measure(studies: int = 1_000, days: int = 30) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        workspace = build_store(Path(folder), studies, days, one_study())
        pages = TestClient(create_app(lambda: Workspace(folder), guards=[]))
        jobs = {
            "Health page": lambda: pages.get("/").raise_for_status(),
            "Study page": lambda: pages.get("/studies/study-00000").raise_for_status(),
            "`results`": lambda: read_results(workspace.store),
            "`status`": lambda: status(workspace),
        }
        for name, job in jobs.items():
            yield Row(f"{name}: {studies:,} studies by {days} days", best_of(2, job))
