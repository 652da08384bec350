import itertools

import pyarrow as pa
import pytest

from brandlift_tasks.ingest import cells, numbers
from tests.ingest.forms import as_csv


def column(land, name, values, separator=",", **settings):
    """The cells as stored, with "rejected" for those of rows that were set aside."""
    rows = [["time", "event", "user_id", name][: 4 - (name == "user_id")]]
    for i, value in enumerate(values):
        rows.append([f"2026-03-01 10:00:{i:02}", "x", *["u"] * (name != "user_id"), value])
    found = land(as_csv(rows, separator), **settings)
    stored, bad = iter(found.columns[name]), {row["line"] - 2 for row in found.rejects}
    return ["rejected" if i in bad else next(stored) for i in range(len(values))]


def test_ids_stay_text(land):
    ids = {
        "007": "007",
        " 123.0 ": "123",
        "18446744073709551615": "18446744073709551615",
        "-9223372036854775807": "-9223372036854775807",
        "12e45678": "12e45678",
        "1234567890.1500000000": "1234567890.1500000000",
        '="0042"': "0042",
        "1e+05": "100000",
        "AbC": "AbC",
        "1.23457E+18": "rejected",
        "1,23457E+18": "rejected",
        "9007199254740993.0": "rejected",
    }
    ids |= dict.fromkeys(["", "0", "0.0", "-1", "NULL", "00000000-0000-0000-0000-000000000000"])
    assert column(land, "user_id", ids) == list(ids.values())


@pytest.mark.parametrize(
    ("written", "settings", "read"),
    [
        (["1,234", "2.5", "1e3", "$1,000.50", "-3"], {}, [1234, 2.5, 1000, 1000.5, -3]),
        (["1,234", "2,5", "1.234", "1 234,5", "１２"], {}, [1.234, 2.5, 1234, 1234.5, 12]),
        (["1,234", "7"], {}, ["rejected", 7]),
        (["2.000", "0,5"], {}, [2000, 0.5]),
        (["1,234", "7"], {"decimal": ","}, [1.234, 7]),
        (["1,234", "7"], {"decimal": "."}, [1234, 7]),
        (["1,234", "1.234", "2,5", "2.5"], {}, ["rejected", "rejected", 2.5, 2.5]),
        (["1.234", "2.5"], {"decimal": ","}, ["rejected", 2.5]),
        (["1.234", "0,123"], {"separator": ";"}, [1234, 0.123]),
        (["1.234", "850"], {"separator": ";"}, ["rejected", 850]),
        (["1.234", "850"], {}, [1.234, 850]),
        (["1", "NaN", "n/a", "inf", "1e999", "1,2,3"], {}, [1, None, None, *["rejected"] * 3]),
    ],
)
def test_numbers_are_read_or_set_aside_but_never_guessed(land, written, settings, read):
    assert column(land, "value", written, **settings) == read


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["3.0", "2,50", "NA", "\\N"], ["3", "2.50", None, None]),
        (["NA", "EU", "None"], ["NA", "EU", "None"]),
        (["TRUE", "False", "NA"], ["true", "false", None]),
        (["1,234", "1,2,3", "007", "10.10"], ["1,234", "1,2,3", "007", "10.10"]),
        (["10.200.100.250", "10.0.0.1"], ["10.200.100.250", "10.0.0.1"]),
        (["2.000", "1.234,5", "１２"], ["2000", "1234.5", "12"]),
        (["1,234", "7"], ["1,234", "7"]),
        (["North\xa0East", "North East"], ["North East", "North East"]),
    ],
)
def test_covariates_stay_text_in_one_spelling(land, written, read):
    assert column(land, "extra", written) == read


@pytest.mark.parametrize("name", ["value", "extra"])
@pytest.mark.parametrize(
    ("beside", "separator", "read"),
    [
        ("1.234,5", ",", 2368),
        ("1,234.5", ";", 2.368),
        ("1,2", ",", 2.368),
        ("917,6", ",", None),
        ("7", ";", None),
    ],
)
def test_other_columns_settle_a_lone_point_or_put_it_in_doubt(land, name, beside, separator, read):
    rows = [["time", "user_id", "event", name, "other"]]
    rows += [[10**9, "u", "x", "2.368", beside], [10**9 + 1, "u", "x", "7", ""]]
    found = land(as_csv(rows, separator))
    assert list(map(float, found.columns[name])) == ([read, 7] if read else [7])
    assert found.summary.rejected == (read is None)


def test_doubt_in_a_column_that_is_not_stored_costs_no_row(land):
    assert land("time;user_id;event;n\n2026-03-01;u;x;2.368\n", keep="mapped").summary.rows == 1


def test_an_empty_cell_can_be_given_a_value(land):
    log = "time,user_id,event\n2026-03-01,u,x\n2026-03-02,u,\n"
    assert land(log, values={"event": {"": "conversion"}}).columns["event"] == ["x", "conversion"]


def test_event_names(land):
    names = ["Near Impression", "near-impression", "CONVERSION", "Page View"]
    expected = ["near_impression", "near_impression", "conversion", "page view"]
    found = land(
        as_csv([["time", "user_id", "event"], *([10**9 + i, "u", n] for i, n in enumerate(names))])
    )
    assert found.columns["event"] == expected


def test_values_that_skip_cleaning_would_not_have_changed():
    pieces = ["", *"01.,-+ eEé\t'", "000", "123", "na", "NULL", "True", "9" * 16]
    samples = pa.array({"".join(parts) for parts in itertools.product(pieces, repeat=3)})
    column = numbers.NumberColumn(lambda: [pa.array(["1"])], numbers.NumberStyle(None, ","))
    for clean, odd, kind in [
        (cells.identifier, cells.ODD_ID, pa.string()),
        (cells.user_id, cells.ODD_USER_ID, pa.string()),
        (column.covariate, column.odd_covariates, pa.string()),
        (column.number, column.odd_numbers, pa.float64()),
    ]:
        some, every = (cells.Cleaner(clean, pattern, kind)(samples) for pattern in (odd, None))
        pairs = zip(samples.to_pylist(), some.values, every.values, strict=True)
        assert [cell for cell, a, b in pairs if a != b] == [], clean
