"""The workspace commands, as a user types them."""

import io
import json
import subprocess
import sys
from importlib.metadata import version

import pandas as pd
import pytest

from tests.workspaces import END, FINAL, add_study, brandlift, edit_study, figures, run_stages


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    def name_a_level_like_a_formula(tables):
        ages = tables["users"]["age"]
        tables["users"]["age"] = ages.cat.rename_categories({"55+": "=1+cmd|' /C calc'!A0"})

    root = tmp_path_factory.mktemp("commands [and] 'quotes'")
    add_study(root, "Acme Spring", tamper=name_a_level_like_a_formula)
    for day in (END, FINAL):
        assert run_stages(root, day) == {}
    return root


def test_the_demo_prints_estimates_beside_the_truth(tmp_path):
    brandlift("simulate", tmp_path, "--users", 30_000, "--studies", 2)
    demo = brandlift("demo", tmp_path)
    assert demo.returncode == 0, demo.stderr
    truth = json.loads((tmp_path / "truth.json").read_text())
    lift = figures(tmp_path).query("slice == 'overall'")
    assert len(lift) == 2 * 2 * 4
    for row in lift.query("population == 'all'").itertuples():
        true_lift = truth[row.study][row.question]["all"]
        assert f"{true_lift:.4f} " in demo.stdout
        assert f"{row.lift:.4f} " in demo.stdout
        assert abs(row.lift - true_lift) < 3.5 * row.se
    for row in figures(tmp_path, table="attribution").itertuples():
        error = (row.incremental - truth[row.study][row.channel]) / row.se
        assert f" {row.incremental:,.0f} " in demo.stdout or abs(row.incremental) < 10
        if row.method in ("udda_ni_weighted", "last_touch"):
            assert (abs(error) < 3.5) == (row.method == "udda_ni_weighted")


def test_init_overwrites_nothing_and_its_examples_are_valid(tmp_path):
    (tmp_path / "brandlift.toml").write_text("shards = 2")
    assert brandlift("init", tmp_path).returncode == 0
    assert (tmp_path / "brandlift.toml").read_text() == "shards = 2"
    for example in list((tmp_path / "studies").iterdir()):
        example.rename(example.with_suffix(""))
    assert "Studies: 2" in brandlift("check", "-w", tmp_path).stdout
    assert "already has studies" in brandlift("simulate", tmp_path).stderr


def test_check_names_every_problem(tmp_path):
    add_study(tmp_path, "acme", users=200)
    edit_study(tmp_path, "acme", '"device"', '"devices"')
    (tmp_path / "landing/responses/short.csv").write_text("time,user_id\n2026-03-01,7\n")
    (tmp_path / "landing/user").mkdir()
    (tmp_path / "landing/user/users.csv").write_text("user_id\n7\n")
    check = brandlift("check", "-w", tmp_path)
    assert "No source reads landing/user" in check.stderr
    assert check.returncode == 2
    assert "Did you mean 'device'?" in check.stderr
    assert "landing/responses/short.csv" in check.stderr


def test_results_default_to_the_latest_day_and_export_a_range(root, tmp_path):
    latest = pd.DataFrame(json.loads(brandlift("results", "-w", root, "--format", "json").stdout))
    assert set(zip(latest["date"], latest["final"], strict=True)) == {(str(FINAL), True)}
    for name in ("range.parquet", "range.csv"):
        brandlift("results", "-w", root, "--date", END, "--to", FINAL, "-o", tmp_path / name)
    assert set(pd.read_parquet(tmp_path / "range.parquet")["date"]) == {END, FINAL}
    levels = pd.read_csv(tmp_path / "range.csv")["level"]
    assert levels.str.contains("cmd").any()
    assert not levels.str.startswith("=").any()


def test_extract_and_lift_give_the_published_estimates(root, tmp_path):
    file = tmp_path / "users.csv"
    brandlift("extract", "-w", root, "--study", "Acme Spring", "-o", file)
    options = "--arm arm --treated treatment --outcome outcome --solicited solicited"
    options += " --exposed exposed --covariate age --covariate gender --covariate device"
    options += " --covariate log1p(other_ads) --covariate log1p(frequency) --format csv"
    options += " --solicited-covariate log1p(gap) --solicited-covariate log1p(prior_impressions)"
    options += " --slice frequency --buckets frequency=1,2"
    again = pd.read_csv(io.StringIO(brandlift("lift", file, *options.split()).stdout))
    published = figures(root).query("question == 'ad_recall' and slice == 'overall'")
    assert again.query("slice == 'overall'")["lift"].tolist() == pytest.approx(
        published["lift"].tolist(), abs=1e-6
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "--date", "2999-01-01"], "is not over"),
        (["run", "--date", "01/02/2026"], "Write it as 2026-03-28"),
        (["run", "--date", END, "--study", "Acme Sprig"], "Did you mean 'Acme Spring'?"),
        (["results", "--study", "Acme Sprig"], "Did you mean 'Acme Spring'?"),
        (["results", "--date", FINAL, "--to", END], "Swap them"),
        (["results", "-o", "results.xlsx"], ".parquet or .csv"),
        (["results", "-o", "nowhere/results.csv"], "nowhere/results.csv: No such file"),
        (["forget", "nothing.csv"], "was never ingested"),
    ],
)
def test_bad_usage_gets_a_message_and_status_2(root, arguments, words):
    process = brandlift(*arguments, "-w", root)
    assert process.returncode == 2
    assert words in process.stderr
    assert "Traceback" not in process.stderr


def test_a_run_after_the_final_day_names_the_day_to_run(tmp_path):
    add_study(tmp_path, "acme", users=200)
    run = brandlift("run", "-w", tmp_path, "--date", "2026-09-01")
    assert run.returncode == 0
    assert "not run: acme is not live" in run.stderr
    assert f"is final on {FINAL}" in run.stderr


def test_empty_results_say_where_to_look(root):
    assert "--kind attribution" in brandlift("results", "-w", root, "--date", "2026-01-01").stderr


def test_version():
    assert brandlift("--version").stdout == f"brandlift {version('brandlift')}\n"


def test_help_imports_no_heavy_library():
    code = "import sys, brandlift_tasks.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "typer" in loaded.split()
    assert not {"airflow", "great_expectations", "pandas", "duckdb"} & set(loaded.split())
