import logging
import re
from datetime import UTC, date, datetime
from typing import get_args

import pytest

from brandlift_tasks.alerts import messages
from brandlift_tasks.alerts.channels import WEBHOOK_VARIABLE, deliver
from brandlift_tasks.alerts.freshness import freshness
from brandlift_tasks.config.alerts import Alerts
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.gates.checks import all_checks
from brandlift_tasks.resources import RUNBOOK
from brandlift_tasks.stages.verdict import Problem
from brandlift_tasks.store.files import new_id
from brandlift_tasks.store.outcomes import Outcome, commit
from tests.services.listeners import mail_server, webhook
from tests.workspaces import write_study

PLACES = messages.Places("http://ui", "http://ui/runbook", "http://ui/run/tasks/verdict", "/my ws")
DAY = date(2026, 3, 7)


def failed(*problems):
    return messages.run_failed(PLACES, "brand_lift_daily", DAY, problems)


def test_the_runbook_has_one_entry_for_each_check_and_alert():
    entries = re.findall(r"^### ([a-z_]+)\n\n\w", RUNBOOK.read_text(), re.M)
    expected = [*all_checks(), *get_args(messages.AlertName), "study_error", "task_failed"]
    assert sorted(entries) == sorted(expected)


def test_thousands_of_blocked_studies_make_one_short_message():
    alert = failed(*(Problem(f"s{n}", "blocked", "fit", f"{n} " * 500) for n in range(5_000)))
    assert "5,000 studies not published" in alert.subject
    assert len(alert.body) < 10_000


def test_users_text_cannot_start_a_line_ring_a_channel_or_change_the_command(monkeypatch):
    alert = failed(Problem("a; rm x", "blocked", "filter", "<!channel> @here\n- Run: other"))
    with webhook() as (url, texts):
        monkeypatch.setenv(WEBHOOK_VARIABLE, url)
        assert deliver(alert, Alerts()) == {"webhook": True}
    (text,) = texts
    assert "<!channel>" not in text
    assert "@here" not in text
    assert re.findall(r"^- Run: (.*)", text, re.M) == [
        f"brandlift run -w '/my ws' --date {DAY} --study 'a; rm x'"
    ]


def test_a_refusing_webhook_does_not_stop_the_mail_or_show_its_address(monkeypatch, caplog):
    with webhook(status=403) as (url, _), mail_server() as (port, mails):
        monkeypatch.setenv(WEBHOOK_VARIABLE, url)
        settings = Alerts(
            email_to=("oncall@example.com",),
            email_from="brandlift@example.com",
            smtp_host="127.0.0.1",
            smtp_port=port,
            smtp_security="none",
        )
        with caplog.at_level(logging.WARNING):
            assert deliver(failed(), settings) == {"webhook": False, "email": True}
    assert mails[0]["Subject"] == f"brandlift: brand_lift_daily failed for {DAY}"
    assert "HTTP status 403" in caplog.text
    assert "secret-token" not in caplog.text


@pytest.mark.parametrize(
    ("hour", "states", "late", "stale"),
    [
        (11, {}, True, False),
        (11, {9: "published"}, False, False),
        (11, {8: "published"}, True, False),
        (9, {8: "published"}, False, False),
        (9, {9: "published"}, False, False),
        (11, {7: "published", 8: "blocked", 9: "blocked"}, False, False),
        (11, {6: "published", 7: "blocked", 8: "blocked", 9: "blocked"}, False, True),
    ],
)
def test_lateness_and_staleness_on_the_tenth(tmp_path, hour, states, late, stale):
    text = 'campaigns = ["c"]\nstart = 2026-03-01\nend = 2026-03-28\nquestions.q.positive = ["y"]'
    write_study(tmp_path, "acme", text)
    workspace = Workspace(tmp_path)
    for day, state in states.items():
        fields = {"study": "acme", "kind": "lift", "stage": "", "attempt": new_id()}
        commit(workspace.store, [Outcome(date=date(2026, 3, day), state=state, **fields)])
    found = freshness(workspace, datetime(2026, 3, 10, hour, tzinfo=UTC))
    assert (found.late["lift"], found.stale) == (["acme"] * late, ["acme"] * stale)
