"""Faults planted in the logs are caught by the check that names them."""

import pandas as pd
import pytest

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.stages.status import status
from tests.workspaces import END, START, add_study, edit_study, figures, run_stages


def treated(tables, rows):
    shown = tables["impressions"]
    return rows["user_id"].isin(shown["user_id"][shown["arm"] == "treatment"])


def both_arms(tables):
    shown = tables["impressions"]
    tables["impressions"] = pd.concat([shown, shown[::10].assign(arm="control", served=False)])


def exposed_controls(tables):
    tables["impressions"]["served"] |= tables["impressions"]["user_id"] % 10 == 0


def filter_rates(tables):
    users = tables["users"]
    users.loc[treated(tables, users) & (users["user_id"] % 5 == 0), "first_seen"] = pd.Timestamp(
        END
    )


def response_rates(tables):
    answers = tables["responses"]
    tables["responses"] = answers[treated(tables, answers) | (answers["user_id"] % 3 == 0)]


def covariate_balance(tables):
    users = tables["users"]
    users.loc[treated(tables, users) & (users["user_id"] % 2 == 0), "gender"] = "male"


def unmatched_answers(tables):
    tables["responses"]["answer"] = tables["responses"]["answer"].replace("Acme", "Acme Inc")


def joined_answers(tables):
    tables["responses"].loc[::4, "answer"] = "Acme, Cobalt"


def lost_answers(tables):
    tables["responses"]["time"] += pd.Timedelta(hours=5)


def anonymous_share(tables):
    tables["responses"].loc[tables["responses"].index % 4 > 0, "user_id"] = 0


def reused_event_ids(tables):
    tables["impressions"]["event_id"] = tables["impressions"].index % 1000


def study_volume(tables):
    tables["impressions"] = tables["impressions"].query(f"time < '{END}'")


def no_controls(tables):
    tables["impressions"] = tables["impressions"].query("arm == 'treatment'")


def constant_outcome(tables):
    tables["responses"]["answer"] = "Acme"


BLOCKING = [
    *(both_arms, exposed_controls, filter_rates, response_rates, covariate_balance),
    *(unmatched_answers, joined_answers, lost_answers, anonymous_share, reused_event_ids),
]
WAIVER = f'waivers = [{{check = "both_arms", start = {START}, end = {END}, reason = "Known bug"}}]'


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("checks")
    for fault in (*BLOCKING, study_volume, no_controls):
        add_study(root, fault.__name__, tamper=fault)
    add_study(root, "constant_outcome", tamper=constant_outcome, users=20_000)
    add_study(
        root,
        "waived",
        tamper=exposed_controls,
        settings=WAIVER.replace("both_arms", "exposed_controls"),
    )
    add_study(root, "expired", tamper=both_arms, settings=WAIVER.replace(str(END), str(START)))
    add_study(
        root, "lenient", tamper=exposed_controls, settings="thresholds.exposed_controls = 0.2"
    )
    add_study(root, "observed", tamper=covariate_balance, settings='design = "observational"')
    add_study(root, "tiny", users=200)
    run_stages(root, END)
    return root


@pytest.fixture(scope="module")
def outcome(root):
    return status(Workspace(root)).set_index("study").to_dict("index")


@pytest.mark.parametrize("check", [fault.__name__ for fault in BLOCKING])
def test_the_check_blocks(outcome, check):
    assert outcome[check]["state"] == "blocked"
    assert check in outcome[check]["reason"]


def test_an_empty_arm_and_a_constant_outcome_are_named(outcome):
    assert "control" in outcome["no_controls"]["reason"]
    assert "never varies" in outcome["constant_outcome"]["reason"]


def test_one_studys_fall_in_volume_only_warns(outcome):
    assert outcome["study_volume"]["state"] == "published"
    assert f"0 rows on {END}" in outcome["study_volume"]["warnings"]


def test_a_study_file_can_waive_or_loosen_a_check(root, outcome):
    assert "Waived: Known bug" in figures(root, studies=["waived"])["warnings"][0]
    assert outcome["expired"]["state"] == "blocked"
    assert outcome["lenient"]["state"] == outcome["observed"]["state"] == "published"


def test_too_few_responses_is_a_result(root):
    assert set(figures(root, studies=["tiny"])["status"]) == {"not_enough_data"}


def test_a_collapse_of_the_whole_table_blocks_but_not_once_the_ads_have_ended(tmp_path):
    add_study(tmp_path, "acme", tamper=study_volume)
    assert "volume_collapse" in run_stages(tmp_path, END)["acme"].reason
    edit_study(tmp_path, "acme", f"end = {END}", "end = 2026-03-06")
    assert run_stages(tmp_path, END) == {}


def test_rejected_rows_warn_when_few_and_block_when_many(tmp_path):
    shown = add_study(tmp_path, "acme").tables["impressions"][:1000].astype({"arm": str})
    path = tmp_path / "landing/impressions/extra.csv"
    shown.assign(arm=shown["arm"].where(shown.index != 5, "?")).to_csv(path, index=False)
    assert run_stages(tmp_path, END) == {}
    assert "1 in landing/impressions/extra.csv" in figures(tmp_path)["warnings"][0]
    shown.assign(arm=shown["arm"].where(shown.index % 5 > 0, "?")).to_csv(path, index=False)
    assert "rejected_share" in run_stages(tmp_path, END)["acme"].reason
