"""One `brandlift up`, used as a schedule, a person at the UI and whoever is on call would use it.

Each test has studies in a month of its own, so that its runs take on no others.
"""

import csv
import io
import re
import shlex
import shutil
import signal
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import unquote

import httpx
import psutil
import pytest

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.orchestration.environment import FRESHNESS_DAG_ID
from brandlift_tasks.stages.status import status
from brandlift_tasks.store.outcomes import read_outcomes
from brandlift_tasks.store.results import read_results
from tests.services.airflow import LIFT, brandlift_up, wait_for
from tests.services.browser import logged_in
from tests.services.listeners import mail_server, statsd_server, webhook
from tests.workspaces import (
    END,
    START,
    add_study,
    assert_same,
    brandlift,
    edit_study,
    figures,
    land_whole,
    lose_half_the_controls,
    run_stages,
    write_study,
)

SETTINGS = """timezone = "{zone}"
start_after = "0s"
marker_timeout = "2d"
shards = 1

[sources.impressions]
marker = "{{day}}.done"

[alerts]
email_to = ["oncall@example.com"]
email_from = "brandlift@example.com"
smtp_host = "127.0.0.1"
smtp_port = {smtp_port}
smtp_security = "none"
backfill_quiet = "1h"
"""
MARKUP = "<img src=x onerror=document.title='run'>"
FORMULA = "=1+1"


def mark_complete(root, *days):
    for day in days:
        (root / "landing" / "impressions" / f"{day}.done").touch()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("up")
    # Midnight must not pass while the tests run.
    zone = "America/Los_Angeles" if datetime.now(UTC).hour < 6 else "America/New_York"
    with (
        webhook() as (url, alerts),
        mail_server() as (smtp_port, mails),
        statsd_server() as (statsd_port, metrics),
    ):
        (root / "brandlift.toml").write_text(SETTINGS.format(smtp_port=smtp_port, zone=zone))
        yesterday = Workspace(root).yesterday()
        add_study(root, "current", start=yesterday - timedelta(days=6))
        mark_complete(root, *(date(2026, 1, 1) + timedelta(days=n) for n in range(300)))
        environment = {
            "BRANDLIFT_WEBHOOK_URL": url,
            "AIRFLOW__METRICS__STATSD_ON": "True",
            "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
            "AIRFLOW__METRICS__STATSD_PORT": str(statsd_port),
        }
        with brandlift_up(root, "--slots", 2, environment=environment) as airflow:
            yield SimpleNamespace(
                root=root,
                yesterday=yesterday,
                airflow=airflow,
                alerts=alerts,
                mails=mails,
                metrics=metrics,
            )


@pytest.fixture(autouse=True)
def forget_earlier_alerts(site):
    site.alerts.clear()
    site.mails.clear()


def test_a_scheduled_run_waits_for_the_marker_with_no_slot_then_publishes_yesterday(site):
    airflow = site.airflow
    run = wait_for(lambda: airflow.runs(run_type="scheduled"), "a scheduled run")[0]["dag_run_id"]
    wait_for(lambda: "deferred" in {task["state"] for task in airflow.tasks(run)}, "the wait")
    assert airflow.api("GET", "pools/default_pool")["deferred_slots"] == 1
    assert not airflow.api("GET", "pools/default_pool")["include_deferred"]
    assert figures(site.root).empty
    mark_complete(site.root, site.yesterday)
    assert airflow.finish(run) == "success"
    assert set(figures(site.root)["date"]) == {site.yesterday}
    assert "airflow.brandlift.lift.published:1|c" in site.metrics
    assert site.alerts == []


def start_backfill(page, url, first, last):
    page.goto(f"{url}/dags/{LIFT}")
    page.get_by_role("button", name="Trigger").first.click()
    page.get_by_text("Backfill", exact=True).last.click()
    for day in first, last:
        page.get_by_text("Select date and time").first.click()
        page.get_by_placeholder("YYYY/MM/DD").locator("visible=true").fill(f"{day:%Y/%m/%d}")
        page.get_by_text("Partition Range").click()
        page.get_by_placeholder("YYYY/MM/DD").locator("visible=true").wait_for(state="hidden")
    page.get_by_role("spinbutton").fill("4")
    page.get_by_text("Run Backwards").click()
    with page.expect_response(lambda reply: reply.url.endswith("/backfills") and reply.ok):
        page.get_by_role("button", name="Run Backfill").click()


def finished_backfill(airflow, first, last):
    def runs():
        found = airflow.runs(run_type="backfill")
        found = [run for run in found if str(first)[:7] in run["partition_key"]]
        return found if all(run["state"] in ("success", "failed") for run in found) else []

    ended = sorted(wait_for(runs, "the backfill", pause=3), key=lambda run: run["partition_key"])
    days = [str(first + timedelta(days=n)) for n in range((last - first).days + 1)]
    assert [run["partition_key"] for run in ended] == days
    return ended


def test_a_backfill_from_the_browser_in_parallel_and_backwards_equals_runs_in_order(site, tmp_path):
    add_study(site.root, "march", daily=True)
    in_order = shutil.copytree(
        site.root, tmp_path / "copy", ignore=lambda *_: [".brandlift", "store"]
    )
    with logged_in(site.airflow) as page:
        start_backfill(page, site.airflow.url, START, END)
    runs = finished_backfill(site.airflow, START, END)
    assert {run["state"] for run in runs} == {"success"}
    assert runs[-1]["start_date"] < runs[0]["start_date"]
    assert runs[-2]["start_date"] < runs[-1]["end_date"]

    assert brandlift("run", "-w", in_order, "--date", START, "--to", END).returncode == 0
    backfilled, expected = (
        read_results(Workspace(root).store, "lift", START, END).drop(columns="published_at")
        for root in (site.root, in_order)
    )
    assert backfilled["date"].nunique() == 7
    assert_same(backfilled, expected)


def test_two_runs_of_one_day_at_once_both_publish_the_same_whole_result(site):
    day = date(2026, 4, 7)
    add_study(site.root, "april", start=date(2026, 4, 1))
    runs = [site.airflow.trigger(day=day) for _ in range(2)]
    assert [site.airflow.finish(run) for run in runs] == ["success", "success"]
    history = read_results(Workspace(site.root).store, "lift", day, day, history=True)
    served, replaced = (
        history[history["current"] == flag].drop(columns=["current", "published_at"])
        for flag in (True, False)
    )
    assert_same(served.reset_index(drop=True), replaced.reset_index(drop=True))
    assert_same(served.reset_index(drop=True), figures(site.root, day))


def deliver_the_rows_and_clear(site, name, start, alert):
    add_study(site.root, name, start=start)
    run = unquote(re.search(r"Clear the whole run: \S+/runs/(\S+)", alert)[1])
    site.airflow.clear(run)
    assert site.airflow.finish(run) == "success"


def correct_the_share_and_trigger(site, name, start, alert):
    share = float(re.search(r"([\d.]+)% treated", alert)[1]) / 100
    edit_study(site.root, name, "treatment_share = 0.7", f"treatment_share = {share}")
    dag, day, study = re.search(
        r"Trigger (\S+) with day = (\S+) and studies = (\S+)", alert
    ).groups()
    assert site.airflow.finish(site.airflow.trigger(dag, day=day, studies=[study])) == "success"


def waive_and_run(site, name, start, alert):
    waiver = f'check = "sample_ratio", start = {start}, end = 2026-12-31, reason = "Known loss."'
    edit_study(site.root, name, "\nspend =", f"\nwaivers = [{{ {waiver} }}]\nspend =")
    assert brandlift(*shlex.split(re.search(r"Run: brandlift (.*)", alert)[1])).returncode == 0
    assert figures(site.root, studies=[name])["warnings"].str.contains("Known loss.").all()


@pytest.mark.parametrize(
    ("month", "recover"),
    [(5, deliver_the_rows_and_clear), (6, correct_the_share_and_trigger), (7, waive_and_run)],
)
def test_a_bad_study_sends_one_alert_whose_instructions_publish_it(site, month, recover):
    start, day, name = date(2026, month, 1), date(2026, month, 7), f"bad-{month}"
    add_study(site.root, name, start=start, tamper=lose_half_the_controls)
    for neighbour in "ab":
        add_study(site.root, f"good-{month}{neighbour}", start=start)

    def states():
        return list(status(Workspace(site.root), day)["state"])

    assert site.airflow.finish(site.airflow.trigger(day=day)) == "failed"
    assert states() == ["blocked", "published", "published"]
    (mail,) = wait_for(lambda: site.mails, "the e-mail")
    (alert,) = site.alerts
    for text in alert, mail.get_content():
        assert re.search(rf"{name}: blocked at the filter gate. sample_ratio: .* is 0\.1\d+,", text)
        assert "expected at most 0.01" in text
        assert "good-" not in text
    assert re.search(rf"Log: {site.airflow.url}/dags/{LIFT}/runs/\S+/tasks/verdict", alert)
    runbook, anchor = re.search(r"(\S+)#(sample_ratio)", alert).groups()
    assert f'id="{anchor}"' in site.airflow.http.get(runbook).text

    recover(site, name, start, alert)
    assert states() == ["published"] * 3
    assert not figures(site.root, day)["stale"].any()
    assert len(site.alerts) == len(site.mails) == 1


def test_a_failing_backfill_sends_one_alert_for_all_its_days(site):
    first, last = date(2026, 8, 1), date(2026, 8, 3)
    study = f'campaigns = ["none"]\nstart = {first}\nend = {last}\nquestions.q.positive = ["y"]'
    write_study(site.root, "no-rows", study)
    dates = {"from_date": f"{first}T00:00:00Z", "to_date": f"{last}T23:59:00Z"}
    site.airflow.api("POST", "backfills", {"dag_id": LIFT, "max_active_runs": 3, **dates})
    assert {run["state"] for run in finished_backfill(site.airflow, first, last)} == {"failed"}
    assert site.alerts == []
    settings = site.root / "brandlift.toml"
    settings.write_text(settings.read_text().replace('quiet = "1h"', 'quiet = "0s"'))
    for _ in range(2):
        run = site.airflow.trigger(FRESHNESS_DAG_ID)
        assert site.airflow.finish(run, FRESHNESS_DAG_ID) == "success"
    (alert,) = site.alerts
    assert "failed on 3 days" in alert
    assert "no-rows: blocked at the ingest gate. missing_table" in alert


def test_a_study_with_no_run_is_reported_late_and_stale_once(site):
    start = site.yesterday - timedelta(days=9)
    add_study(site.root, "neglected", start=start, days=10)
    mark_complete(site.root, start + timedelta(days=2))
    assert run_stages(site.root, start + timedelta(days=2), studies=["neglected"]) == {}
    for _ in range(2):
        run = site.airflow.trigger(FRESHNESS_DAG_ID)
        assert site.airflow.finish(run, FRESHNESS_DAG_ID) == "success"
    (site.root / "studies" / "neglected.toml").unlink()
    late, stale = site.alerts
    assert f"{LIFT} is late" in late
    assert "No outcome yet for: neglected." in late
    assert "results are stale for 1 study" in stale


def test_a_run_for_a_day_that_is_not_over_fails_and_pages_nobody(site):
    day = site.yesterday + timedelta(days=2)
    assert site.airflow.finish(site.airflow.trigger(day=day)) == "failed"
    assert read_outcomes(Workspace(site.root).store, day, day).empty
    assert site.alerts == []


@pytest.mark.parametrize(
    "path", ["", "runbook", "studies/current", "studies/current/lift.csv", "studies/unknown"]
)
def test_anonymous_requests_get_401(site, path):
    assert httpx.get(f"{site.airflow.url}/brandlift/{path}", trust_env=False).status_code == 401


def test_pages_show_markup_as_text_and_make_no_outside_request(site):
    tables = add_study(site.root, "marked-up", start=date(2026, 9, 1)).tables
    for rows in tables.values():
        if "gender" in rows:
            rows["gender"] = (rows["gender"] == rows["gender"].iloc[0]).map(
                {True: MARKUP, False: FORMULA}
            )
    land_whole(site.root, tables, "marked-up")
    assert run_stages(site.root, date(2026, 9, 7)) == {}
    requested = []
    with logged_in(site.airflow) as page:
        page.on("request", lambda request: requested.append(request.url))
        page.get_by_role("link", name="brandlift").first.click()
        frame = page.frame_locator("iframe")
        frame.get_by_role("link", name="current").first.wait_for()
        page.frames[1].goto(f"{site.airflow.url}/brandlift/studies/marked-up")
        assert MARKUP in frame.locator("body").inner_text()
        assert frame.locator("img[src=x]").count() == 0
        with page.expect_download() as download:
            frame.locator("a[href*='lift.csv']").first.click()
        rows = csv.DictReader(io.StringIO(download.value.path().read_text()))
    assert {row["level"] for row in rows if row["slice"] == "gender"} == {MARKUP, f"'{FORMULA}"}
    assert [url for url in requested if not url.startswith((site.airflow.url, "data:"))] == []


def test_it_listens_only_on_loopback_and_sigterm_leaves_nothing_running(site):
    family = psutil.Process(site.airflow.process.pid).children(recursive=True)
    pids = {process.pid for process in family}
    listening = [c for c in psutil.net_connections() if c.pid in pids and c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    site.airflow.process.send_signal(signal.SIGTERM)
    assert site.airflow.process.wait(60) == 0
    _, alive = psutil.wait_procs(family, timeout=5)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
