"""One run of the real DAG, in which each gate meets a planted fault beside healthy studies."""

import hashlib
import io
import os

import numpy as np
import pandas as pd
import pytest

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.store.results import TABLE_KINDS, read_results
from tests.workspaces import (
    END,
    add_study,
    brandlift,
    edit_study,
    lose_half_the_controls,
    write_study,
)

SOURCES = 'sources = ["impressions", "users", "solicitations", "responses"]'

# No ordinary data stops the penalized fit from converging, so this fault is planted in Airflow's
# process: linear models are allowed no steps.
CRIPPLE_LINEAR_FITS = """
from brandlift_tasks.lift import solver
from brandlift_tasks.lift.families import LOGISTIC, POISSON
fit, steps = solver.Regression.fit, solver._NEWTON_STEPS
def crippled(self, *arguments):
    solver._NEWTON_STEPS = 0 if self.family not in (LOGISTIC, POISSON) else steps
    return fit(self, *arguments)
solver.Regression.fit = crippled
"""


def never_survey_half_the_audience(tables):
    for name in ("solicitations", "responses"):
        tables[name] = tables[name][tables[name]["user_id"] % 2 == 0]
    shown = tables["impressions"]
    shown["device"] = shown["device"].astype(str).where(shown["user_id"] % 2 == 0, "console")


def answer_with_counts_too_large_to_resample(tables):
    answers = tables["responses"]
    answers["answer"] = np.where(answers["user_id"] % 7 == 0, "1e300", "1")


def answer_on_a_scale(tables):
    tables["responses"]["answer"] = tables["responses"]["user_id"] % 5


def landing_digests(root):
    files = (path for path in (root / "landing").rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("gates")
    (root / "brandlift.toml").write_text(
        f'shards = 1\n[defaults]\n{SOURCES}\n[sources.partner]\ntable = "responses"\n'
    )
    add_study(root, "healthy")
    add_study(root, "also-healthy")
    add_study(root, "half-written", settings=SOURCES.replace('"]', '", "partner"]'))
    (root / "landing" / "partner").mkdir()
    (root / "landing" / "partner" / "day.csv.gz").write_bytes(b"\x1f\x8b\x08\x00\x00\x00\x00\x00")
    add_study(root, "no-such-column")
    edit_study(root, "no-such-column", '"device"', '"devise"')
    write_study(root, "broken", 'campains = ["c-1"]')
    add_study(root, "lopsided", tamper=lose_half_the_controls)
    add_study(root, "diverging", tamper=answer_on_a_scale)
    edit_study(root, "diverging", 'positive = ["Acme"]', 'family = "linear"')
    add_study(root, "unsurveyed", tamper=never_survey_half_the_audience, users=20_000)
    add_study(root, "overflowing", tamper=answer_with_counts_too_large_to_resample)
    edit_study(root, "overflowing", 'positive = ["Acme"]', 'family = "poisson"')
    before = landing_digests(root)
    (root / "sitecustomize.py").write_text(CRIPPLE_LINEAR_FITS)
    process = brandlift("run", "-w", root, "--date", END, env=os.environ | {"PYTHONPATH": root})
    assert landing_digests(root) == before
    status = brandlift("status", "-w", root, "--format", "csv")
    return root, process, pd.read_csv(io.StringIO(status.stdout)).set_index("study")


@pytest.mark.parametrize(
    ("study", "stage", "words"),
    [
        ("half-written", "ingest", ["unreadable_file", "landing/partner/day.csv.gz"]),
        ("no-such-column", "ingest", ["missing_column", "'devise'", "Did you mean 'device'?"]),
        ("broken", "ingest", ["studies/broken.toml", "Did you mean 'campaigns'?"]),
        ("lopsided", "filter", ["sample_ratio", "70.0% planned"]),
        ("diverging", "fit", ["convergence"]),
        ("unsurveyed", "extrapolate", ["outside_respondents"]),
        ("overflowing", "bootstrap", ["failed_replicates"]),
    ],
)
def test_a_planted_fault_blocks_its_study_and_publishes_nothing_of_it(run, study, stage, words):
    root, process, status = run
    assert tuple(status.loc[study, ["state", "stage"]]) == ("blocked", stage)
    for word in words:
        assert word in status.loc[study, "reason"]
    assert f"blocked: {study} {END} at {stage}" in process.stderr
    for table in TABLE_KINDS:
        assert read_results(Workspace(root).store, table, studies=[study], history=True).empty


def test_neighbours_in_the_shard_are_published_and_the_run_fails(run):
    root, process, status = run
    assert set(status.index[status["state"] == "published"]) == {"healthy", "also-healthy"}
    assert set(read_results(Workspace(root).store)["study"]) == {"healthy", "also-healthy"}
    assert process.returncode == 1
    assert f"brand_lift_daily {END}: failed" in process.stderr
    assert "Traceback" not in process.stderr


def test_airflows_log_names_each_cause_and_no_user(run):
    root, _, _ = run
    (log,) = (root / ".brandlift" / "logs").glob("*.log")
    text = log.read_text()
    assert "lopsided: blocked at filter. sample_ratio" in text
    users = pd.read_parquet(root / "landing" / "users" / "lopsided.parquet")["user_id"]
    assert not any(str(user) in text for user in users[:500])
