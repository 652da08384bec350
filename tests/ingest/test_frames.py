import pandas as pd
import pytest

from brandlift_tasks.errors import ConfigError, InputError
from brandlift_tasks.ingest import read_table
from tests.ingest.forms import FORMS, as_csv, save

ROWS = [
    ["id", "home_town", "spend", "visits", "seen"],
    *([f"0{i}", ["Réunion", "A, B", None][i % 3], 999.25 * i, i, i % 2 == 0] for i in range(12)),
]


@pytest.fixture
def read(tmp_path):
    return lambda content, **options: read_table(save(tmp_path, "t.csv", content), **options)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_frame(tmp_path, name):
    frame = read_table(save(tmp_path, name, FORMS[name](ROWS)), columns=ROWS[0])
    pd.testing.assert_frame_equal(frame, pd.DataFrame(ROWS[1:], columns=ROWS[0]))


@pytest.mark.parametrize("name", ["title.csv", "empty-rows.csv", "trailing-separators.csv"])
def test_the_header_is_found_with_no_names_to_go_by(read, name):
    pd.testing.assert_frame_equal(read(FORMS[name](ROWS)), read(as_csv(ROWS)))


def test_ids_and_text_columns_are_not_typed(read):
    frame = read("a,b,c,d\n1.0,18446744073709551615,NA,NA\n2,1,3,EU\n", text=["A"])
    assert frame["a"].tolist() == ["1", "2"]
    assert frame["b"].tolist() == ["18446744073709551615", "1"]
    assert frame["c"].isna().tolist() == [True, False]
    assert frame["d"].tolist() == ["NA", "EU"]


def test_sql_sees_every_column_under_any_spelling(read):
    frame = read(
        as_csv([["Id", "Home Town", "Spend ($)", "Visits", "Seen"], *ROWS[1:]]),
        columns=["visits"],
        where="home_town = 'A, B' AND \"Spend ($)\" > 1000",
        computed={"odd": "NOT seen", "half": "visits * 0.5"},
    )
    assert frame.to_dict("list") == {
        "visits": [4, 7, 10],
        "odd": [False, True, False],
        "half": [2, 3.5, 5],
    }


def test_sql_ignores_letter_case_and_compares_codes_with_numbers(read):
    log = "arm,device\n0,Mobile\n1,MOBILE\n2,mobile\n1,tv\n"
    frame = read(log, columns=["arm"], text=["arm"], where="arm < 2 AND device = 'mobile'")
    assert frame["arm"].tolist() == ["0", "1"]
    with pytest.raises(InputError, match=r"No row of .* meets"):
        read(log, where="arm > 2")


def test_an_unclear_number_is_refused_in_a_column_that_nobody_named(read):
    log = "study;udda\na;2.368\nb;950\n"
    with pytest.raises(InputError, match=r"line 2: udda is 2\.368"):
        read(log)
    assert read(log, decimal=",")["udda"].tolist() == [2368, 950]


@pytest.mark.parametrize(
    "where",
    [
        "strptime(home_town, '%Y') IS NULL",
        "visits >",
        "vists > 1",
        "home_town > 1",
        "sum(visits) > 1",
        "true; SELECT 1",
    ],
)
def test_bad_sql_is_a_config_error_that_shows_no_cell(read, where):
    with pytest.raises(ConfigError, match="Cannot use the SQL") as refusal:
        read(as_csv(ROWS), where=where)
    assert "Réunion" not in str(refusal.value)


def test_sql_cannot_read_files(read, tmp_path):
    other = save(tmp_path, "other.csv", "a\n1\n")
    with pytest.raises(ConfigError, match="disabled"):
        read(as_csv(ROWS), where=f"visits IN (FROM read_csv('{other}'))")


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("x,1,2\n", "line 12: more cells"),
        ('x,"1,234"\n', "line 12: n is 1,234, which could have"),
        ("x,about 7\n", "line 12: n is not a number"),
        ("x,#DIV/0!\nx,inf\n", "line 12: n is not a number"),
        ("Total,45\n", "line 12 is a row of totals"),
    ],
)
def test_an_unreadable_row_is_named(read, last, cause):
    with pytest.raises(InputError, match=cause):
        read("arm,n\n" + "".join(f"x,{i}\n" for i in range(10)) + last, columns=["arm", "n"])


def test_json_keys_spelled_two_ways_are_one_column_unless_a_line_has_both(read):
    log = '{"id": 1, "_id": 5, "top_answer": 1}\n{"id": 2, "topAnswer": 0}\n'
    frame = read(log, columns=["id", "top_answer"])
    assert frame.to_dict("list") == {"id": [1, 2], "top_answer": [1, 0]}


def test_codes_that_are_not_all_numbers_are_text(read):
    assert read("n\n" + "1\n2\n3+\n" * 9, columns=["n"])["n"].tolist()[:3] == ["1", "2", "3+"]


def test_files_joined_end_to_end_lose_only_their_headers(read):
    assert read("a,b\nx,1\na,b\ny,2\n")["b"].tolist() == [1, 2]


def test_missing_things_are_named(read, tmp_path):
    with pytest.raises(InputError, match=r"no column 'vists'. Did you mean 'visits'"):
        read(as_csv(ROWS), columns=["vists"])
    with pytest.raises(InputError, match="no rows"):
        read("a,b\n")
    with pytest.raises(InputError, match=r"Cannot open .*gone.csv"):
        read_table(tmp_path / "gone.csv")


def test_survey_exports_lose_their_extra_header_rows(shared_data):
    assert len(read_table(shared_data / "qualtrics_export.csv")) == 10
    films = read_table(shared_data / "surveymonkey_export.csv")
    assert (len(films), (films.iloc[:, 1] == "Yes").sum()) == (1186, 936)
