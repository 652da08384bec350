import subprocess
import sys
from datetime import date, datetime, timedelta

import pytest

from brandlift_tasks.errors import InputError
from brandlift_tasks.ingest import ParseSettings, check_header, parse_file
from tests.ingest.forms import FORMS, TIME_FORMS, as_csv, save

HEADER = ["time", "user_id", "campaign_id", "arm", "served", "region", "spend", "visits"]
ROWS = [
    HEADER,
    *(
        [
            datetime(2026, 3, 20, 13, 5, 9) - timedelta(hours=11 * i),
            f"00{i}",
            101 + i % 2,
            "treatment" if i % 3 else "control",
            i % 3 == 1,
            ["Île, Nord", "Réunion", None][i % 3],
            1234.5 * i + 0.25,
            i,
        ]
        for i in range(40)
    ),
]
EVENTS = "time,user_id,event\n"


def test_a_clean_file_is_typed_sorted_and_counted(land):
    found = land(as_csv(ROWS), table="impressions")
    assert found.summary.columns == found.schema.names == [*HEADER, "row_hash"]
    assert found.rows[-1] | {"row_hash": 0} == {
        "time": datetime(2026, 3, 20, 2, 5, 9),
        "user_id": "001",
        "campaign_id": "102",
        "arm": "treatment",
        "served": True,
        "region": "Réunion",
        "spend": "1234.75",
        "visits": "1",
        "row_hash": 0,
    }
    order = [(row["campaign_id"], row["time"]) for row in found.rows]
    assert order == sorted(order)
    assert len(set(found.columns["row_hash"])) == found.summary.rows == 40
    assert {(c.key, c.day) for c in found.summary.counts} == {(k, t.date()) for k, t in order}


@pytest.mark.parametrize("name", FORMS | TIME_FORMS)
def test_every_form_gives_the_clean_rows_and_hashes(land, name):
    clean = land(as_csv(ROWS), table="impressions")
    found = land((FORMS | TIME_FORMS)[name](ROWS), name, table="impressions")
    assert found.rows == clean.rows
    assert (found.summary.counts, found.rejects) == (clean.summary.counts, [])


def test_days_are_counted_in_the_given_zone(land):
    log = EVENTS + "2026-03-01 18:14:59,a,x\n2026-03-01 18:15:00,b,x\n2026-03-01 19:00,0,x\n"
    counts = land(log, day_zone="Asia/Kathmandu").summary.counts
    assert [(c.key, c.day, c.rows, c.anonymous) for c in counts] == [
        ("", date(2026, 3, 1), 1, 0),
        ("", date(2026, 3, 2), 2, 1),
    ]


def test_a_table_without_times_has_one_undated_count(land):
    found = land("User ID,First Seen\n7,2026-01-02\n8,\n", table="users")
    assert found.columns["first_seen"] == [datetime(2026, 1, 2), None]
    assert [(c.day, c.rows) for c in found.summary.counts] == [(None, 2)]


def test_an_hour_with_no_rows_is_an_empty_file_of_the_right_columns(land):
    found = land(EVENTS)
    assert (found.rows, found.summary.rows) == ([], 0)
    assert found.schema.names == ["time", "user_id", "event", "row_hash"]


def test_columns_that_are_not_stored_still_tell_rows_apart(land):
    log = "time,user_id,event,a,b\n" + "".join(
        f"2026-03-01,u,x,{cells}\n" for cells in ("1,2", "2,1", "1,", ",1", "1,1", ",", "1,2")
    )
    found = land(log, keep="mapped")
    assert found.summary.columns == ["time", "user_id", "event", "row_hash"]
    assert len(set(found.columns["row_hash"])) == 6
    assert land(EVENTS + "2026-03-01,u,x\n").columns["row_hash"][0] in found.columns["row_hash"]


def test_an_event_id_alone_decides_the_hash(land):
    log = "time,user_id,event,event_id\n2026-03-01,a,x,1\n2026-03-02,b,y,1.0\n2026-03-03,a,x,\n"
    first, second, third = land(log).columns["row_hash"]
    assert first == second != third


@pytest.mark.parametrize("header", ["time,user_id,event,event_id", "time,event,x,user_id"])
def test_ids_made_of_a_date_and_a_counter_never_share_a_hash(land, header):
    ids = [f"202603{day:02}{number:08}" for day in range(1, 29) for number in range(100)]
    log = "\n".join([header, *(f"2026-03-01,a,b,{value}" for value in ids)]) + "\n"
    assert len(set(land(log).columns["row_hash"])) == len(ids)


def test_hashes_are_those_that_stores_already_hold(land):
    """If this fails, a row stored earlier and delivered again would count twice."""
    log = (
        "time,user_id,event,value,event_id\n2026-03-01,a-long-user-id,x,1.5,\n2026-03-02,a,x,,e1\n"
    )
    assert land(log).columns["row_hash"] == [18104650465687222162, 17025597740988186550]


@pytest.mark.parametrize("none", ["NA", "None", "0", "-"])
def test_a_stand_in_for_an_event_id_does_not_merge_rows(land, none):
    log = f"time,user_id,event,event_id\n2026-03-01,a,x,{none}\n2026-03-01,b,x,{none}\n"
    assert len(set(land(log).columns["row_hash"])) == 2


def test_one_response_id_covers_several_questions(land):
    log = "time,user_id,campaign_id,question_id,answer,event_id\n"
    log += "2026-03-01,u,c,q1,Yes,r\n2026-03-01,u,c,q2,,r\n"
    found = land(log, table="responses")
    assert len(set(found.columns["row_hash"])) == 2
    assert set(found.columns["answer"]) == {"Yes", None}


def test_columns_values_and_constants_map_any_source(land):
    found = land(
        "When,Cookie,Is Control,arm,Yrs\n2026-03-01,a,1,left,30\n2026-03-02,b,0.0,right,?\n",
        table="impressions",
        columns={"time": "when", "user_id": "COOKIE", "arm": "is_control", "age": "yrs"},
        values={"arm": {"1": "control", "0": "treatment"}, "age": {"?": ""}},
        constants={"campaign_id": 7},
    )
    assert found.columns["arm"] == ["control", "treatment"]
    assert found.columns["campaign_id"] == ["7", "7"]
    assert found.columns["age"] == ["30", None]
    assert found.columns["source_arm"] == ["left", "right"]


def test_sql_in_a_header_stays_text(land):
    found = land(
        'time,user_id,event,"x""); DROP TABLE t; --",select,row_hash\n2026-03-01,u,x,1,2,3\n'
    )
    assert found.summary.columns[3:] == ["x_drop_table_t", "select", "source_row_hash", "row_hash"]


def test_a_repeated_header_must_agree_with_itself(land):
    assert land("time,user_id,event,time\n2026-03-01,u,x,2026-03-01\n").summary.rows == 1
    with pytest.raises(InputError, match="2 columns that could be time"):
        land("time,user_id,event,time\n2026-03-01,u,x,2026-03-02\n")


@pytest.mark.parametrize(
    "settings",
    [
        {"columns": {"channel": "medium"}},
        {"keep": ["medium"]},
        {"only": {"medium": "a"}},
        {"values": {"medium": {"a": "b"}}},
        {"rules": [{"when": {"medium": "a"}, "then": {"event": "b"}}]},
    ],
)
def test_a_setting_that_names_no_column_is_refused(land, settings):
    with pytest.raises(InputError, match=r"log\.csv has no column 'medium'"):
        land(EVENTS + "2026-03-01,u,x\n", **settings)


@pytest.mark.parametrize("user", ["cookie-81723", "CAESEKxq"])
def test_a_file_with_no_header_is_refused_without_showing_its_ids(land, user):
    with pytest.raises(InputError, match=r"no column 'time'.*looks like data") as refusal:
        land(f"2026-03-01,{user},impression\n" * 3)
    assert user not in str(refusal.value)


def test_check_header_agrees_with_parsing(land, tmp_path):
    stored = land(as_csv(ROWS), table="impressions").summary.columns
    path = tmp_path / "log.csv"
    assert check_header(path, ParseSettings(table="impressions"), name="log") == stored
    with pytest.raises(InputError, match="log has no column 'event'"):
        check_header(path, ParseSettings(table="events"), name="log")


def test_unreadable_rows_are_set_aside_with_their_lines(land):
    lines = [
        "A title",
        "time,user_id,event,value,note",
        '2026-03-01,a,x,1,"two',
        'lines"',
        "",
        "2026-02-30,b,x,1,",
        "2026-03-01,c,x",
        "2026-03-01,d,x,1,2,3",
        "2026-03-01,1.23457E+18,x,1,",
        "2026-03-01,e,,lots,",
        "2026-03-01,f,,1,",
        "2026-03-01,g,x,n/a,",
    ]
    found = land("\n".join(lines) + "\n")
    assert [(row["line"], row["reason"]) for row in found.rejects] == [
        (6, "time is not a date and time"),
        (7, "fewer cells than the header"),
        (8, "more cells than the header"),
        (9, "user_id lost digits on its way through a float or a spreadsheet"),
        (10, "value is not a number"),
        (11, "event is empty"),
    ]
    assert all(row["text"] == lines[row["line"] - 1] for row in found.rejects)
    assert (found.summary.rows, found.summary.rejected) == (2, 6)


def test_a_csv_of_rejects_holds_no_formula(tmp_path):
    source = save(tmp_path, "log.csv", EVENTS + "=1+1,u,x\n2026-03-01,u,x\n")
    rejects = tmp_path / "rejects.csv"
    parse_file(source, ParseSettings(table="events"), tmp_path / "out", rejects, name="log")
    assert rejects.read_text().splitlines()[1].endswith('"\'=1+1,u,x"')


def test_a_file_with_no_readable_row_names_the_setting_and_leaves_nothing(land, tmp_path):
    with pytest.raises(InputError, match=r"neither treatment nor control \(line 2\).*values.arm"):
        land("time,user_id,campaign_id,arm\n2026-03-01,u,c,A\n", table="impressions")
    assert list(tmp_path.rglob("*.parquet")) == []


def test_the_settings_load_no_heavy_library():
    script = "import sys, brandlift_tasks.ingest; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
