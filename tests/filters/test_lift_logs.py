"""The filters, on logs small enough to work out by hand, and against a plain loop."""

from collections import defaultdict
from datetime import timedelta

import pandas as pd
import pytest

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.filters.lift_logs import LiftLogs, open_tables
from brandlift_tasks.stages.ingest import ingest
from brandlift_tasks.stages.reading import inventory_of
from tests.workspaces import FINAL, add_study, land_whole, write_study

STUDY = """campaigns = ["c", "d"]
start = 2026-03-01
end = 2026-03-07
{settings}
[questions.q]
positive = ["Acme"]
"""


def filtered(root, name="s"):
    workspace = Workspace(root)
    attempt = ingest(workspace, "lift", FINAL).split("/")[1]
    study = workspace.studies()[name]
    shares = inventory_of(workspace.store, attempt).shares(study, FINAL)
    connection = workspace.store.connect()
    open_tables(connection, workspace.store, [(study, shares)])
    return LiftLogs(connection, workspace, study, shares, FINAL)


def at(hours, seconds=0):
    return pd.Timestamp("2026-03-01") + timedelta(hours=hours, seconds=seconds)


def users_of(root, settings="", **tables):
    write_study(root, "s", STUDY.format(settings=settings))
    constants = {"campaign_id": "c", "question_id": "q", "arm": "treatment"}
    frames = {name: pd.DataFrame([constants | r for r in rows]) for name, rows in tables.items()}
    land_whole(root, frames, "s")
    logs = filtered(root)
    return logs.users("q", grouped=False).set_index("user_id"), logs


def test_covariates_are_as_of_the_first_impression(tmp_path):
    users, _ = users_of(
        tmp_path,
        'covariates = ["Device", "age"]',
        impressions=[
            {"user_id": "a", "time": at(9), "device": "tv"},
            {"user_id": "a", "time": at(5), "device": "phone", "campaign_id": "d"},
            {"user_id": "a", "time": at(-5), "device": "before the study"},
            {"user_id": "b", "time": at(5), "device": "tv"},
        ],
        users=[
            {"user_id": "a", "time": at(-9), "age": "old value"},
            {"user_id": "a", "time": at(4), "age": "25"},
            {"user_id": "a", "time": at(6), "age": "changed by the ad"},
        ],
    )
    assert users.loc["a", ["device", "age", "frequency", "campaign"]].tolist() == [
        *("phone", "25", 2, "d")
    ]
    assert pd.isna(users.loc["b", "age"])


def test_days_follow_the_workspaces_time_zone(tmp_path):
    (tmp_path / "brandlift.toml").write_text('timezone = "America/New_York"')
    times = {"early": "03-01T04:59Z", "in": "03-01T05:00Z", "last": "03-08T04:59Z"}
    rows = [{"user_id": k, "time": f"2026-{v}"} for k, v in (times | {"x": "03-08T05:00Z"}).items()]
    users, _ = users_of(tmp_path, impressions=rows)
    assert set(users.index) == {"in", "last"}


def test_without_solicitations_the_gap_rules_apply_to_the_answer(tmp_path):
    users, logs = users_of(
        tmp_path,
        impressions=[{"user_id": name, "time": at(0)} for name in "abcd"],
        responses=[
            {"user_id": "a", "time": at(0.5), "answer": "Acme"},
            {"user_id": "b", "time": at(2), "answer": " ACME"},
            {"user_id": "c", "time": at(169), "answer": "Acme"},
            {"user_id": "d", "time": at(2), "answer": "Other"},
            {"user_id": "d", "time": at(2), "answer": "Acme"},
        ],
    )
    assert users["outcome"].dropna().to_dict() == {"b": 1, "d": 1}
    funnel = logs.funnel.table("q", logs.not_applied("q"))
    assert set(funnel["step"][~funnel["applied"]]) == {"short_lived_cookie", "too_fast", "too_slow"}


def test_a_whole_surveys_duration_has_no_upper_limit(tmp_path):
    users, _ = users_of(
        tmp_path,
        impressions=[{"user_id": name, "time": at(0)} for name in "ab"],
        responses=[
            {"user_id": "a", "time": at(2), "answer": "Acme", "survey_seconds": 600},
            {"user_id": "b", "time": at(2), "answer": "Acme", "survey_seconds": 1},
        ],
    )
    assert users["outcome"].dropna().index.tolist() == ["a"]


def test_an_ad_served_only_after_the_survey_is_no_exposure(tmp_path):
    users, _ = users_of(
        tmp_path,
        impressions=[
            {"user_id": name, "time": at(hour), "served": hour > 0}
            for name in "ab"
            for hour in (0, 9)
        ],
        solicitations=[{"user_id": "a", "time": at(3)}],
    )
    assert users["exposed"].to_dict() == {"a": False, "b": True}


def by_plain_loop(tables, question):
    """Each audience member's (arm, frequency, solicited, outcome), from the written rules."""
    rows = {name: defaultdict(list) for name in ("impressions", "solicitations", "responses")}
    for name, by_user in rows.items():
        table = tables[name].drop_duplicates().sort_values("time")
        for row in table[table["time"] < "2026-03-18"].itertuples():
            if getattr(row, "question_id", question) == question:
                by_user[row.user_id].append(row)
    expected = {}
    for user in tables["users"].itertuples():
        shown = rows["impressions"][user.user_id]
        if len({row.arm for row in shown}) > 1 or shown[0].time - user.first_seen < timedelta(1):
            continue
        offers = [
            offer.time
            for offer in rows["solicitations"][user.user_id]
            if offer.time - shown[0].time >= timedelta(hours=1)
            and offer.time - max(r.time for r in shown if r.time <= offer.time) <= timedelta(7)
        ]
        answers = [row for row in rows["responses"][user.user_id] if pd.notna(row.answer)]
        outcome = -1
        if offers and len(answers) == 1 and 2 <= (answers[0].time - offers[0]).seconds <= 30:
            outcome = answers[0].answer == "Acme"
        expected[str(user.user_id)] = (shown[0].arm, len(shown), bool(offers), outcome)
    return expected


@pytest.mark.parametrize("seed", range(3))
def test_the_filters_agree_with_a_plain_loop_and_their_counts_add_up(tmp_path, seed):
    tables = add_study(tmp_path, "s", users=3_000, dirt=0.06, seed=seed).tables
    logs = filtered(tmp_path)
    users = logs.users("awareness", grouped=False).set_index("user_id").fillna({"outcome": -1})
    found = users[["arm", "frequency", "solicited", "outcome"]].itertuples(name=None)
    assert {user: tuple(rest) for user, *rest in found} == by_plain_loop(tables, "awareness")

    funnel = logs.funnel.table("awareness", []).set_index(["table", "step"])
    totals = funnel[["treatment", "control", "unknown"]].sum(axis="columns")
    assert totals["impressions", "input"] == len(tables["impressions"])
    assert totals["users", "input"] == len(tables["users"])
    for name in ("solicitations", "responses"):
        delivered = tables[name].query("question_id == 'awareness' and time < '2026-03-18'")
        assert totals[name, "input"] == len(delivered)
    never = {"further_solicitation", "further_choice", "not_a_number"}
    assert {step for (_, step), count in totals.items() if not count} == never


def test_choices_that_share_an_event_id_are_one_answer(tmp_path):
    answers = [("a", 2, "Abacus"), ("a", 2, "Acme"), ("b", 2, "Other"), ("b", 3, "Acme")]
    users, _ = users_of(
        tmp_path,
        impressions=[{"user_id": name, "time": at(0)} for name in "ab"],
        responses=[
            {"user_id": user, "event_id": user, "time": at(hour), "answer": answer}
            for user, hour, answer in answers
        ],
    )
    assert users["outcome"].to_dict() == {"a": 1, "b": 0}
