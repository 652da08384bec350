import io
import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from brandlift_tasks.cli import app
from brandlift_tasks.errors import InputError
from brandlift_tasks.gates.checks import Finding
from brandlift_tasks.report import charts
from tests.report.pages import (
    FORMULA,
    MARKUP,
    Page,
    assert_self_contained,
    client,
    embedded_table,
    get,
    march,
    record,
    result,
)
from tests.workspaces import FINAL, add_study, edit_study, figures, run_stages, write_study

SECRET = "/srv/landing/impressions/other-client.csv"
SMALL, LARGE = {"lift": 0.1, "levels": ("a",)}, {"lift": 0.2, "levels": ("a",)}


def finding(check, outcome, **fields):
    return Finding(
        gate="ingest", check=check, result=outcome, observed=1, expected=0, detail=SECRET, **fields
    )


def points(options):
    return f"{100 * result(**options).table['lift'].iloc[3]:+.1f} points"


def report(root, *options):
    path = root / "report.html"
    arguments = ["report", "-w", root, "--study", "s", "-o", path, *options]
    run = CliRunner().invoke(app, list(map(str, arguments)))
    return run, Page(path.read_text(encoding="utf-8")) if path.exists() else None


@pytest.fixture
def no_charts(monkeypatch):
    monkeypatch.setattr(charts, "MAX_CHARTS", 0)


def plant_markup(tables):
    users, responses = tables["users"], tables["responses"]
    users["gender"] = users["gender"].map({"female": MARKUP, "male": FORMULA})
    responses["answer"] = responses["answer"].replace("Acme", MARKUP)


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    """A real run, with markup and a formula in its levels and answers, beside another client's."""
    root = tmp_path_factory.mktemp("pipeline")
    study = add_study(root, "s", effect=1.0, tamper=plant_markup)
    edit_study(root, "s", '"Acme"', f"'{MARKUP}'")
    add_study(root, "other-client", users=500)
    assert not run_stages(root, FINAL)
    return root, study


def test_levels_and_answers_from_the_logs_stay_text_on_every_page(pipeline):
    pages = client(pipeline[0])
    page = get(pages, "/studies/s")
    assert f"Positive answers: {MARKUP}" in page.text
    assert MARKUP[:10] in page.chart_text
    for shown in page, get(pages, "/"), get(pages, "/runbook"), get(pages, "/studies/x", 404):
        assert_self_contained(shown)
    for table in ("lift", "contrasts", "balance"):
        cells = set(pd.read_csv(io.StringIO(pages.get(f"/studies/s/{table}.csv").text)).stack())
        assert {MARKUP, f"'{FORMULA}"} <= cells
        assert FORMULA not in cells


def test_a_report_agrees_with_the_table_and_names_no_path_user_or_other_study(pipeline, no_charts):
    root, study = pipeline
    run, sent = report(root)
    assert (run.exit_code, "warning" in run.stderr) == (0, False)
    assert_self_contained(sent)
    table = figures(root, studies=["s"])
    for row in table.query("population == 'all' and slice == 'overall'").itertuples():
        for said in (
            f"by {100 * row.lift:.1f} points",
            f"from {row.baseline:.1%} to {row.treatment:.1%}",
            f"Relative lift {row.relative_lift:+.1%}{row.relative_lower:+.1%} to",
            f"Headroom lift {row.headroom_lift:+.1%}",
            f"Lifted users {row.lifted_users:,.0f}",
            f"Cost per lifted user {row.cost_per_lifted_user:.2f}",
            f"{row.n_treatment + row.n_control:,} of the",
        ):
            assert said in sent.text
    saved = embedded_table(sent)
    pd.testing.assert_series_equal(saved["lift"], table["lift"])
    everything = sent.html + saved.to_csv()
    for private in (root.name, "other-client", "landing", ".parquet", ".toml"):
        assert private not in everything
    ids = set(study.tables["users"]["user_id"].astype(str))
    assert ids.isdisjoint(re.findall(r"\d+", everything))


def test_reporting_a_final_result_that_is_out_of_date_warns_the_sender(tmp_path, no_charts):
    record(tmp_path, "s", march(17), result(**SMALL), final=True, config_hash="earlier")
    run, sent = report(tmp_path)
    assert "Run 2026-03-17 again" in run.stderr
    assert "settings have changed since this result" in sent.text


def test_a_study_from_the_pipeline_has_every_part(pipeline, no_charts):
    pages = client(pipeline[0])
    page = get(pages, "/studies/s")
    table = figures(pipeline[0], studies=["s"])
    for row in table[table["slice"] == "overall"].itertuples():
        limits = f"{100 * row.lift:+.1f} {100 * row.lower:+.1f} to {100 * row.upper:+.1f}"
        assert limits.replace("-", "−") in page.text
    for part in ("The ads raised", "Lifted users", "By age", "Short-lived cookie", "Balance"):
        assert part in page.text
    assert "/airflow/brandlift/runbook#sample_ratio" in page.values("href")
    downloads = [link for link in page.values("href") if ".csv" in link]
    assert len(downloads) == 4
    saved = pd.read_csv(io.StringIO(pages.get(f"http://testserver{downloads[0]}").text))
    pd.testing.assert_series_equal(saved["lift"], table["lift"])


def test_the_trend_marks_where_the_study_file_changed_and_stops_at_the_day_asked(tmp_path):
    for day, settings in enumerate("aabb", start=1):
        record(tmp_path, "s", march(day), result(**SMALL), config_hash=settings)
    pages = client(tmp_path)
    latest, early = get(pages, "/studies/s?date="), get(pages, "/studies/s?date=2026-03-02")
    assert "The study file changed on 3 Mar," in latest.text
    assert latest.values("stroke").count(charts.MARK) == 1
    assert "Lift, points, by day" in early.values("aria-label")
    assert charts.MARK not in early.values("stroke")
    assert "Not final" in latest.text


def test_the_trends_table_spans_the_study_and_days_with_no_figure_make_no_trend(
    tmp_path, no_charts
):
    for day in range(1, 8):
        record(tmp_path, "s", march(day), result(**SMALL, size=40 if day < 3 else 4_000))
    pages = client(tmp_path)
    trend = get(pages, "/studies/s").text.split("Day by day")[1]
    assert re.findall(r"(\d) Mar 2026", trend) == ["7", "5", "3", "1"]
    assert "Day by day" not in get(pages, "/studies/s?date=2026-03-02").text


def test_a_restated_day_shows_the_new_figure_and_keeps_the_old_in_its_history(tmp_path, no_charts):
    record(tmp_path, "s", march(5), result(**SMALL), inputs_hash="old")
    record(tmp_path, "s", march(5), result(**LARGE), inputs_hash="new")
    body, history = get(client(tmp_path), "/studies/s").text.split("History of 5 Mar 2026")
    assert "Restated" in body
    assert points(LARGE) in body
    assert points(SMALL) not in body
    assert f"Shown here Input files q: {points(LARGE)}" in history
    assert f"Replaced First run q: {points(SMALL)}" in history


@pytest.mark.parametrize("blocked_day", [5, 6])
def test_a_result_is_stale_after_a_newer_run_is_blocked(tmp_path, no_charts, blocked_day):
    record(tmp_path, "s", march(5), result(**SMALL))
    record(tmp_path, "s", march(blocked_day), findings=[finding("unreadable_file", "blocked")])
    text = get(client(tmp_path), "/studies/s").text
    assert f"These figures are stale. The newer run for {blocked_day} Mar 2026 was blocked" in text
    assert points(SMALL) in text
    assert SECRET in text
    run, sent = report(tmp_path)
    assert (run.exit_code, "stale" in run.stderr) == (0, True)
    assert "These figures are stale" in sent.text
    assert SECRET not in sent.html


def test_a_blocked_study_with_nothing_published_says_why_and_what_to_do(tmp_path):
    record(tmp_path, "s", march(5), findings=[finding("unreadable_file", "blocked")])
    page = get(client(tmp_path), "/studies/s")
    for part in ("Nothing is published", SECRET, "Correct the file", "clear the run"):
        assert part in page.text
    assert "/airflow/brandlift/runbook#unreadable_file" in page.values("href")
    run, sent = report(tmp_path)
    assert run.exit_code == 1
    assert "Files that cannot be read: 1," in sent.text
    assert SECRET not in sent.html


def test_a_report_shows_warnings_and_waivers_but_no_file_or_link(tmp_path, no_charts):
    findings = [
        finding("rejected_share", "warned"),
        finding("volume_collapse", "waived", waiver="Paused for the holiday"),
    ]
    record(tmp_path, "s", march(5), result(**SMALL), findings)
    _, sent = report(tmp_path)
    assert "Share of rows set aside as unreadable: 100%, where none is expected." in sent.text
    assert "Waived: Paused for the holiday" in sent.text
    assert SECRET not in sent.html
    assert all(link.startswith(("#", "data:")) for link in sent.values("href"))
    assert SECRET not in embedded_table(sent).to_csv()


def test_a_day_that_was_not_run_has_no_report(tmp_path):
    record(tmp_path, "s", march(5), result(**SMALL))
    run, sent = report(tmp_path, "--date", "2026-03-04")
    assert isinstance(run.exception, InputError)
    assert "latest result is for 2026-03-05" in str(run.exception)
    assert sent is None
    assert "No run has recorded" in get(client(tmp_path), "/studies/s?date=2026-03-04").text


def test_results_outlive_a_study_file_that_breaks_or_goes(tmp_path, no_charts):
    record(tmp_path, "s", march(5), result(**SMALL))
    write_study(tmp_path, "s", "start = ")
    text = get(client(tmp_path), "/studies/s").text
    assert "The study file is broken" in text
    assert points(SMALL) in text
    assert "studies/s.toml" not in report(tmp_path)[1].html
    (tmp_path / "studies" / "s.toml").unlink()
    assert points(SMALL) in get(client(tmp_path), "/studies/s").text


def test_odd_names_survive_links_and_downloads(tmp_path, no_charts):
    name = f"{MARKUP} 50%?#é"
    record(tmp_path, name, march(5), result(levels=(MARKUP, FORMULA)), question=MARKUP)
    pages = client(tmp_path)
    link = next(link for link in get(pages, "/").values("href") if "/studies/" in link)
    page = get(pages, f"http://testserver{link}")
    assert name in page.text
    assert not page.count("img")
    link = next(link for link in page.values("href") if "lift.csv" in link)
    download = pages.get(f"http://testserver{link}")
    assert f",'{FORMULA}," in download.text
    assert download.headers["content-disposition"].endswith("%C3%A9-2026-03-05-lift.csv")
