"""A Qualtrics export, as it is downloaded, goes through the real DAG to a result."""

import csv

import pytest

from tests.workspaces import FINAL, add_study, brandlift, figures

SETTINGS = """
[sources.survey]
preset = "qualtrics"
timezone = "America/Denver"
columns = { user_id = "ExternalReference" }
constants = { campaign_id = "c-acme" }
questions = { ad_recall = "Q1" }
"""
HEADERS = [
    ["EndDate", "Duration (in seconds)", "ResponseId", "RecipientEmail", "ExternalReference", "Q1"],
    ["End Date", "Duration (in seconds)", "Response ID", "Email", "Reference", "Which ads?"],
    [f'{{"ImportId":"{name}"}}' for name in ("endDate", "duration", "_recordId", "e", "x", "QID1")],
]


def test_the_export_gives_the_raw_lift_of_its_answers_and_no_address_is_stored(tmp_path):
    held = {}

    def hold_back_the_survey(tables):
        held["answers"] = tables.pop("responses").query("question_id == 'ad_recall'")
        del tables["solicitations"]

    study = add_study(tmp_path, "acme", tamper=hold_back_the_survey, dirt=0, unserved_share=0)
    answers = held["answers"]
    local = answers["time"].dt.tz_localize("UTC").dt.tz_convert("America/Denver")
    (tmp_path / "landing/survey").mkdir()
    with (tmp_path / "landing/survey/Acme_March 17, 2026.csv").open("w", newline="") as file:
        csv.writer(file).writerows(HEADERS)
        csv.writer(file).writerows(
            (f"{time:%Y-%m-%d %H:%M:%S}", 95, f"R_{user}", f"u{user}@example.com", user, answer)
            for time, user, answer in zip(local, answers["user_id"], answers["answer"], strict=True)
        )
    (tmp_path / "brandlift.toml").write_text(SETTINGS)

    process = brandlift("run", "-w", tmp_path, "--date", FINAL)
    assert process.returncode == 0, process.stderr
    raw = figures(tmp_path).query("question == 'ad_recall' and population == 'raw'").iloc[0]
    arms = study.tables["impressions"].groupby("user_id")["arm"].first()
    rates = (answers["answer"] == "Acme").groupby(answers["user_id"].map(arms)).mean()
    assert raw["n_treatment"] + raw["n_control"] == len(answers)
    assert raw["lift"] == pytest.approx(rates["treatment"] - rates["control"])
    stored = b"".join(p.read_bytes() for p in (tmp_path / "store").rglob("*") if p.is_file())
    assert b"example.com" not in stored
