import time
from datetime import timedelta

from benchmarks.pages_speed import build_store
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.report.health import PAGE_SIZE, read_health
from tests.report.pages import STUDY, client, get, march, record
from tests.workspaces import write_study

PUBLISHED = {"state": "published", "stage": "publish"}


def test_problems_come_first_with_their_reasons_in_the_text(tmp_path):
    for day in march(1), march(2):
        record(tmp_path, "a-fine", day, **PUBLISHED)
        warning = f"study_volume: the fall is 0.9{day.day}."
        record(tmp_path, "b-warned", day, warnings=[warning], **PUBLISHED)
        record(tmp_path, "e-stale", day, **PUBLISHED)
    record(tmp_path, "c-recovered", march(1), reason="A file was late.")
    record(tmp_path, "c-recovered", march(2), **PUBLISHED)
    record(tmp_path, "d-forgotten", march(1), **PUBLISHED)
    record(tmp_path, "e-stale", march(2), reason="both_arms: 9%. sample_ratio (q): 20%.")
    write_study(tmp_path, "f-broken", "colour = 1")
    write_study(tmp_path, "g-later", STUDY.replace("2026", "2099"))

    rows = read_health(Workspace(tmp_path), march(2)).rows
    assert [(row.name, row.standing) for row in rows] == [
        ("e-stale", "stopped"),
        ("f-broken", "stopped"),
        ("d-forgotten", "missing"),
        ("c-recovered", "earlier"),
        ("b-warned", "warned"),
        ("a-fine", "healthy"),
    ]
    pages = client(tmp_path)
    page = get(pages, "/?until=2026-03-02")
    for said in (
        "Blocked at ingest 2 Mar both_arms: 9%. sample_ratio (q): 20%. An earlier result is still",
        "Unknown key 'colour'",
        "No outcome 2 Mar The study was due",
        "Blocked at ingest 1 Mar A file was late.",
        "Warning 1 Mar to 2 Mar study_volume: the fall is 0.92.",
    ):
        assert said in page.text
    for check in ("both_arms", "sample_ratio", "study_volume"):
        assert f"/airflow/brandlift/runbook#{check}" in page.values("href")
    for query, name in ("q=WAS+LATE", "c-recovered"), ("show=missing", "d-forgotten"):
        text = get(pages, f"/?until=2026-03-02&{query}").text
        assert [row.name for row in rows if row.name in text] == [name]


def test_days_before_the_first_run_of_all_are_missing_only_for_a_study_it_left_out(tmp_path):
    record(tmp_path, "ran", march(3), **PUBLISHED)
    write_study(tmp_path, "left-out", STUDY)
    rows = read_health(Workspace(tmp_path), march(4)).rows
    missing = {
        row.name: [day.day for day, cell in row.cells.items() if cell.state == "missing"]
        for row in rows
    }
    assert missing == {"ran": [4], "left-out": [1, 2, 3, 4]}


def test_a_cleared_warning_is_set_apart_and_a_stale_result_is_named(tmp_path):
    record(tmp_path, "s", march(1), warnings=["Too few.", "Set `<b>`."], **PUBLISHED)
    record(tmp_path, "s", march(2), warnings=["Set `<b>`."], **PUBLISHED)
    record(tmp_path, "s", march(3), reason="A file was late.")
    pages = client(tmp_path)
    standing, cleared = get(pages, "/?until=2026-03-03").text.split("now cleared")
    assert "Set <b>." in standing
    assert "The latest result served is that of 2 Mar." in standing
    assert "Too few." in cleared
    assert "Stale" not in get(pages, "/?until=2026-03-02").text


def test_a_thousand_studies_by_thirty_days_stay_quick(tmp_path):
    build_store(tmp_path, 1_000, 30)
    pages = client(tmp_path)
    # Processor time, which other work on the machine does not lengthen.
    started = time.process_time()
    response = pages.get("/")
    assert time.process_time() - started < 5
    assert "Page 1 of 20" in response.text
    assert len(response.content) < 500_000


def test_a_schedule_that_stopped_shows_as_missing_days_but_not_while_a_run_may_wait(tmp_path):
    (tmp_path / "brandlift.toml").write_text('marker_timeout = "23h"')
    yesterday = Workspace(tmp_path).yesterday()
    start = yesterday - timedelta(days=3)
    write_study(tmp_path, "s", f'kind = "attribution"\nstart = {start}\nrolling_days = 7')
    record(tmp_path, "s", start, **PUBLISHED)
    (row,) = read_health(Workspace(tmp_path)).rows
    states = [cell.state for cell in row.cells.values()]
    assert states[-5:-2] == ["idle", "published", "missing"]
    assert states[-1] == "waiting"
    assert row.standing == "missing"


def test_paging_reaches_every_study_once(tmp_path):
    workspace = build_store(tmp_path, 2 * PAGE_SIZE + 1, 1)
    pages = [read_health(workspace, page=number) for number in (1, 2, 99)]
    names = [row.name for page in pages for row in page.rows]
    assert sorted(names) == list(workspace.studies())
    assert names[:2] == ["study-00049", "study-00099"]
    assert "/airflow/brandlift/?page=2&q=study" in get(client(tmp_path), "/?q=study").values("href")
