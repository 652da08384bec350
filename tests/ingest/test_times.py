from datetime import datetime

import pyarrow as pa
import pytest

from brandlift_tasks.errors import InputError
from brandlift_tasks.ingest.times import TimeColumn

MOMENT = datetime(2026, 3, 14, 15, 9, 26)
LOCAL = [
    "2026-03-14 11:09:26",
    " 2026-03-14T11:09:26.000 ",
    "2026/03/14 11:09:26",
    "2026-3-14 11:09:26,0",
    "14.03.2026 11:09:26",
    "3/14/2026 11:09:26 AM",
    "3/14/26 11:09:26",
    "14-Mar-26 11:09:26",
    "March 14th, 2026, 11:09:26 a.m.",
    "20260314110926",
]
ANCHORED = [
    "2026-03-14T15:09:26Z",
    "2026-03-14 15:09:26 UTC",
    "2026-03-14T20:39:26+05:30",
    "2026-03-14 08:09:26 -0700",
    "2026-03-14 16:09:26+01",
    "2026-03-14 3:09:26 PM GMT",
    "Sat, 14 Mar 2026 08:09:26 PDT",
    "20260314T150926Z",
    "1773500966",
    "1773500966.0",
    "1773500966000",
    "1773500966000000",
    "1773500966000000000",
]


def read(cells, zone="UTC", **settings):
    values = pa.array(cells, pa.string())
    return TimeColumn("log: time", lambda: [values], zone, **settings)(values).values.to_pylist()


@pytest.mark.parametrize("cell", LOCAL + ANCHORED)
def test_a_spelling_reads_the_same_alone_and_among_others(cell):
    assert read([cell], "America/New_York") == [MOMENT]
    assert read([cell, "soon", None], "America/New_York") == [MOMENT, None, None]


def test_fractions_and_midnight():
    cells = ["2018/01/16 19:07:53.021", "1516129673.5", "1516129673000007", "1/16/2018 12:00 AM"]
    assert [(time.hour, time.microsecond) for time in read(cells)] == [
        (19, 21_000),
        (19, 500_000),
        (19, 7),
        (0, 0),
    ]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-02-30", "2026-03-14 25:00", "2026-03-14 13:00 PM", "2026-03-14 10:0", "2026-03"),
        *(
            "2026-03-14 10:00 CST",
            "0001-01-01",
            "0",
            "-5",
            "46095.5",
            "1.77E+15",
            "9" * 25,
            "10:00",
        ),
    ],
)
def test_what_is_not_a_time_is_not_read(cell):
    assert read([cell]) == [None]


@pytest.mark.parametrize(
    "cells", [["01/02/2026"], ["13/01/2026", "01/13/2026", "01/02/2026"], ["26-03-14"]]
)
def test_an_unclear_order_is_refused_with_the_setting(cells):
    with pytest.raises(InputError, match=r"log: time has dates such as .*`day_first`"):
        read(cells)


def test_other_dates_or_the_setting_settle_the_order():
    assert read(["01/02/2026", "13/02/2026"])[0] == datetime(2026, 2, 1)
    assert read(["01/02/2026", "01/13/2026"])[0] == datetime(2026, 1, 2)
    assert read(["01/02/2026", "01/13/2026"], day_first=True) == [datetime(2026, 2, 1), None]
    assert read(["01/02/2026"], day_first=False) == [datetime(2026, 1, 2)]


def test_the_date_that_settles_the_order_may_come_in_a_later_batch():
    batches = [pa.array(["01/02/2026"]), pa.array(["28/02/2026"])]
    column = TimeColumn("time", lambda: batches, "UTC")
    assert column(batches[0]).values.to_pylist() == [datetime(2026, 2, 1)]


def test_time_formats():
    assert read(["26|14|03 15h09"], time_format="%y|%d|%m %Hh%M") == [MOMENT.replace(second=0)]
    assert read(["46095.631550926"], time_format="excel") == [MOMENT]
    assert read(["90"], "Asia/Tokyo", time_format="epoch") == [datetime(1970, 1, 1, 0, 1, 30)]
    assert read(["2026031415"], time_format="%Y%m%d%H") == [datetime(2026, 3, 14, 15)]
    with pytest.raises(InputError, match="date and hour or epoch"):
        read(["2026031415"])


@pytest.mark.parametrize(
    ("cell", "pattern"),
    [
        ("2026-03-14T15:09:26Z", "%Y-%m-%dT%H:%M:%SZ"),
        ("14/03/2026 15:09:26 UTC", "%d/%m/%Y %H:%M:%S %Z"),
        ("14/03/2026 16:09:26 +0100", "%d/%m/%Y %H:%M:%S %z"),
    ],
)
def test_a_zone_in_the_cell_outranks_the_setting_under_a_pattern_too(cell, pattern):
    assert read([cell], "Asia/Tokyo", time_format=pattern) == [MOMENT]


def test_clock_changes():
    cells = ["2026-11-01 01:30", "2026-03-08 02:30"]
    assert read(cells, "America/New_York") == [
        datetime(2026, 11, 1, 5, 30),
        datetime(2026, 3, 8, 7),
    ]
