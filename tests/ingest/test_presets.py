from collections import Counter
from datetime import datetime

import pytest
from pydantic import ValidationError

from brandlift_tasks.errors import InputError
from brandlift_tasks.ingest import ParseSettings, is_data_file, superseded
from brandlift_tasks.ingest.presets import PRESETS
from brandlift_tasks.ingest.settings import CHOICE_SEPARATOR
from tests.ingest.forms import as_csv, as_json_lines, as_workbook

ZONE = '{"ImportId":"endDate","timeZone":"America/Denver"}'
QUALTRICS = [
    ["EndDate", "Duration (in seconds)", "ResponseId", "RecipientEmail", "ExternalReference", "Q1"],
    ["End Date", "Duration (in seconds)", "Response ID", "Recipient Email", "Reference", "Seen?"],
    [ZONE, *['{"ImportId":"x"}'] * 5],
    ["2026-03-01 10:00:00", 31, "R_1", "a@example.com", "007", "1,2,3"],
    ["2026-03-01 11:00:00", 12, "R_2", "b@example.com", "008", "Yes, often,$24,999"],
    ["2026-03-01 12:00:00", 5, "R_3", "c@example.com", "009", "-99"],
    ["unknown", 5, "R_4", "d@example.com", "010", "1"],
]


def choices(found):
    return [
        (r["user_id"], r["question_id"], r["answer"].split(CHOICE_SEPARATOR)) for r in found.rows
    ]


def test_campaign_manager(land):
    header = "Event Time,User ID,Advertiser ID,Event Type,"
    views = header + "Active View: Viewable Impressions,Active_View_Measurable_Impressions\n"
    views += "1772359200000000,a,9,VIEW,1,1\n1772359200000001,b,9,VIEW,0,1\n"
    views += "1772359200000002,0,9,VIEW,0,0\n1772359200000003,c,9,CLICK,0,1\n"
    found = land(views, preset="campaign_manager")
    assert found.columns["event"] == ["impression", "near_impression", "impression", "click"]
    assert found.columns["time"][0] == datetime(2026, 3, 1, 10)
    assert found.summary.anonymous == 1

    sales = header + "Activity ID,Total Revenue\n"
    sales += "1772359200000000,a,9,CONVERSION,4,12.5\n1772359200000001,b,9,,4,\n"
    found = land(sales, preset="campaign_manager")
    assert (found.columns["event"], found.columns["value"]) == (["conversion"] * 2, [12.5, None])


def test_the_latest_generation_of_an_hour_wins():
    old, new, other_hour, clicks = paths = [
        "a/dcm_account1234_impression_2016022601_20160225_234912_918211994.csv.gz",
        "b/dcm_account1234_impression_2016022601_20160226_010203_218211995.csv.gz",
        "a/dcm_account1234_impression_2016022602_20160225_234912_218211996.csv.gz",
        "a/dcm_account1234_click_2016022601_20160225_234912_218211997.csv.gz",
    ]
    settings = ParseSettings(preset="campaign_manager")
    assert superseded([clicks, new, "notes.csv", other_hour, old], settings) == {old}
    assert superseded(paths, ParseSettings(table="events")) == set()


def test_beeswax(land):
    wins = "auction_adgroup_id,user_id,campaign_id,bid_time,bid_time_utc\n"
    wins += "a.1,,5,2018/01/16 14:07:53.021,2018/01/16 19:07:53.021\n"
    (win,) = land(wins, preset="beeswax_wins").rows
    losses = (
        "auction_adgroup_id,user_id,bid_time,bid_price_micros_usd,minimum_bid_to_win,bid_time\n"
    )
    for auction, price in ("a.1", ""), ("a.2", 1200), ("a.3", 900), ("a.4", "AUDIT"):
        losses += f"{auction},u,2018/01/16 14:07:53.021,1000,{price},2018/01/16 14:07:53.021\n"
    found = land(losses, preset="beeswax_losses")
    lost = {row["event_id"]: row for row in found.rows}
    assert {key: row["winning_score"] for key, row in lost.items()} == {
        "a.1": None,
        "a.2": 1200,
        "a.4": None,
    }
    assert found.summary.skipped == 1
    assert win["time"] == lost["a.1"]["time"] == datetime(2018, 1, 16, 19, 7, 53, 21_000)
    assert win["row_hash"] == lost["a.1"]["row_hash"]

    sales = "conversion_id,user_id,value,rx_timestamp_utc\nk,u,9.5,2018/01/16 19:07:53.021\n"
    (sale,) = land(sales, preset="beeswax_conversions").rows
    assert (sale["event"], sale["value"], sale["time"]) == ("conversion", 9.5, win["time"])


def test_only_outbid_openrtb_losses_are_near(land):
    log = "timestamp,user_id,loss_code,bid_price,min_to_win\n"
    log += "".join(f"1772359200,u,{code},1.5,AUDIT\n" for code in (0, 100, 101, 102, 103, 204))
    found = land(log, preset="openrtb_losses")
    assert [(row["event"], row["score"]) for row in found.rows] == [("near_impression", 1.5)]
    assert (found.summary.skipped, found.summary.rejected) == (5, 0)


@pytest.mark.parametrize(("form", "hour"), [(as_csv, 17), (as_workbook, 10)])
def test_qualtrics_stores_no_address(land, form, hour):
    rows = QUALTRICS if form is as_csv else QUALTRICS[:2] + QUALTRICS[3:]
    found = land(
        form(rows), preset="qualtrics", constants={"campaign_id": 1}, questions={"q": "Q1"}
    )
    assert choices(found) == [
        ("007", "q", ["1", "2", "3"]),
        ("008", "q", ["Yes, often", "$24,999"]),
    ]
    assert found.columns["survey_seconds"] == [31, 12]
    assert found.columns["time"][0] == datetime(2026, 3, 1, hour)
    assert (found.summary.skipped, found.summary.rejected) == (1, 1)
    assert "@" not in str(found.rows) + str(found.rejects)


def test_the_legacy_qualtrics_header(land):
    log = "V1,V6,V9,Q1\nResponseID,ExternalDataReference,EndDate,Seen?\nR_1,u,2026-03-01 10:00,2\n"
    found = land(log, preset="qualtrics", constants={"campaign_id": 1}, questions={"q": "Q1"})
    assert choices(found) == [("u", "q", ["2"])]


def survey(land, preset, rows, question):
    settings = {"constants": {"campaign_id": 1}, "questions": {"q": question}}
    return [labels for _, _, labels in choices(land(as_csv(rows), preset=preset, **settings))]


def test_three_digit_codes_are_choices_and_not_one_number(land):
    rows = [*QUALTRICS[:3], [*QUALTRICS[3][:-1], "101,102"]]
    assert survey(land, "qualtrics", rows, "Q1") == [["101", "102"]]


@pytest.mark.parametrize("dash", ["-", " - "])
def test_a_choice_keeps_a_dash_of_its_own(land, dash):
    brands = [f"Coca{dash}Cola", "Pepsi"]
    rows = [["EndDate", "user_id", "Q2_1", "Q2_2"]]
    rows += [["End Date", "user_id", *(f"Seen?{dash}{brand}" for brand in brands)], [ZONE] * 4]
    assert survey(land, "qualtrics", [*rows, ["2026-03-01", "u", 1, 1]], "Q2") == [brands]


@pytest.mark.parametrize("ticks", [["Acme Inc", "Bolt Ltd"], [1, 2]])
def test_a_tick_may_be_the_exports_label_or_the_choices_number(land, ticks):
    rows = [
        ["Respondent ID", "End Date", "user_id", "Seen?", ""],
        [*[""] * 3, "Acme Inc", "Bolt Ltd"],
    ]
    rows.append([1, "2026-03-01", "u", *ticks])
    assert survey(land, "surveymonkey", rows, "Seen?") == [["Acme Inc", "Bolt Ltd"]]
    named = {"Acme": "Seen? - Acme Inc", "Bolt": "Seen? - Bolt Ltd"}
    assert survey(land, "surveymonkey", rows, named) == [["Acme", "Bolt"]]


def test_answers_are_numbers_once_the_decimal_mark_is_given(land):
    log = "time;user_id;campaign_id;question_id;answer\n"
    log += "".join(f"2026-03-0{i};u;c;q;{a}\n" for i, a in enumerate(["7,5", "1.200", "No"], 1))
    assert land(log, table="responses", decimal=",").columns["answer"] == ["7.5", "1200", "No"]


def test_a_column_a_choice(land):
    log = "time,user_id,campaign_id,a,b,aware\n"
    for i, cells in enumerate(["1,1,Yes", ",x,", ",,No", "0,0,", ",,", "NA,NA,NA"]):
        log += f"2026-03-0{i + 1},u{i},c,{cells}\n"
    questions = {"recall": {"Acme": "a", "Bolt": "b"}, "aware": "aware"}
    found = land(log, table="responses", questions=questions)
    assert sorted(choices(found)) == [
        ("u0", "aware", ["Yes"]),
        ("u0", "recall", ["Acme", "Bolt"]),
        ("u1", "recall", ["Bolt"]),
        ("u2", "aware", ["No"]),
        ("u3", "recall", ["(none)"]),
    ]
    assert len(set(found.columns["row_hash"])) == 5
    with pytest.raises(InputError, match=r"no column 'question_id'.*`questions`"):
        land(log, table="responses")


def test_joined_answers_are_split_only_when_asked(land):
    rows = [["time", "user_id", "campaign_id", "question_id", "answer"], [10**9, "u", "c", "q"]]
    joined, listed = [rows[0], [*rows[1], "1,2"]], [rows[0], [*rows[1], [1, 2]]]
    assert choices(land(as_csv(joined), table="responses"))[0][2] == ["1,2"]
    split = land(as_csv(joined), table="responses", answer_separator=",")
    assert choices(split)[0][2] == ["1", "2"]
    assert land(as_json_lines(listed), table="responses").rows == split.rows


def test_the_real_qualtrics_export(land, shared_data):
    found = land(
        (shared_data / "qualtrics_export.csv").read_bytes(),
        preset="qualtrics",
        columns={"user_id": "ResponseID"},
        constants={"campaign_id": "fruit"},
        questions={"favourite": "q2_favorite", "eat": "q3_volunteer"},
    )
    assert len(set(found.columns["user_id"])) == 10
    assert ("R_1KZoMuQosaLODnD", "eat", ["Cantaloupe", "Pomegranate"]) in choices(found)


def test_the_real_surveymonkey_export(land, shared_data):
    found = land(
        (shared_data / "surveymonkey_export.csv").read_bytes(),
        preset="surveymonkey",
        columns={"user_id": "RespondentID"},
        constants={"campaign_id": "films", "time": "2014-06-03"},
        questions={
            "any": "Have you seen any of the 6 films in the Star Wars franchise?",
            "which": "Which of the following Star Wars films have you seen? "
            "Please select all that apply.",
        },
    )
    counts = Counter(
        (question, label) for _, question, labels in choices(found) for label in labels
    )
    assert len(set(found.columns["user_id"])) == 1186
    assert counts["any", "Yes"] == 936
    assert len([label for question, label in counts if question == "which"]) == 6


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_only_settings_and_survives_json(name):
    settings = ParseSettings(preset=name)
    assert settings.model_copy(update={"preset": None}) == ParseSettings(**PRESETS[name])
    assert ParseSettings.model_validate_json(settings.model_dump_json()) == settings


def test_the_users_keys_override_a_presets():
    settings = ParseSettings(preset="beeswax_wins", timezone="UTC", columns={"event": "kind"})
    assert (settings.timezone, settings.constants) == ("UTC", {})
    assert settings.columns.keys() == {"time", "event_id", "event"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"preset": "qualtrix"}, "Did you mean 'qualtrics'"),
        ({"timezone": "Mars/Olympus"}, "not a time zone"),
        ({"time_format": "DD/MM/YYYY"}, "pattern such as"),
        ({"encoding": "klingon"}, "not an encoding"),
        ({"values": {"arm": {"treatment": "T"}}}, "maps the file's value to ours"),
        ({"questions": {"q": "Q1"}}, "only for the responses table"),
        ({"reissues": "("}, "not a regular expression"),
    ],
)
def test_wrong_settings_are_refused(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        ParseSettings(table="events", **settings)


def test_only_markers_and_unfinished_files_are_not_data():
    names = ["a/.DS_Store", "_SUCCESS", "a.csv.part", "a.TMP", "~$a.xlsx", "_a.csv", "notes.docx"]
    assert list(filter(is_data_file, names)) == ["_a.csv", "notes.docx"]
