import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from brandlift_tasks.attribution import AttributionSpec, attribute, log, summarise_log
from brandlift_tasks.errors import ConfigError, InputError
from brandlift_tasks.simulate.paths import simulate_paths
from tests.attribution.reference import at, frame_of, row

PLAIN = ["AC"] * 30 + ["A"] * 70 + ["NC"] * 5 + ["N"] * 45


@pytest.fixture(scope="module")
def events():
    frame = simulate_paths(users=3000, seed=0).events
    # Whole hours make ties, whose order must not follow the rows'.
    return frame.assign(time=frame.time.dt.floor("h"), user_id=frame.user_id.str[1:])


@pytest.fixture(scope="module")
def expected(events):
    return attribute(events).table


FORMS = {
    "shuffled": lambda f: f.sample(frac=1, random_state=1),
    "integer ids": lambda f: f.astype({"user_id": int}),
    "float ids": lambda f: f.astype({"user_id": float}),
    "objects": lambda f: f.astype(object),
    "categories": lambda f: f.astype(dict.fromkeys(["user_id", "event", "channel"], "category")),
    "text": lambda f: f.astype({"time": "str", "value": "str", "score": "str"}),
    "zoned": lambda f: f.assign(time=f.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "epoch seconds": lambda f: f.assign(time=f.time.dt.as_unit("s").astype("int64")),
    "epoch nanoseconds": lambda f: f.assign(time=f.time.dt.as_unit("ns").astype("int64")),
    "headers": lambda f: f.rename(columns=lambda name: name.replace("_", " ").title()),
    "event names": lambda f: f.assign(event=f.event.str.replace("_", " ").str.title()),
    "channel names": lambda f: f.assign(
        channel=f.channel.where(f.index % 9 > 0, f.channel.str.upper())
    ),
    "channel on conversions": lambda f: f.fillna({"channel": "video"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_frame_does_not_matter(events, expected, form):
    pd.testing.assert_frame_equal(attribute(FORMS[form](events)).table, expected)


def test_parquet_and_many_blocks_give_the_same(events, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "BLOCK_EVENTS", 200)
    events.to_parquet(tmp_path / "it's.parquet")
    pd.testing.assert_frame_equal(attribute(tmp_path / "it's.parquet").table, expected)


def test_events_from_as_of_on_are_not_seen(events):
    as_of = datetime(2026, 3, 9)
    later = events.assign(event=events.event.where(events.time < as_of, "click"))
    pd.testing.assert_frame_equal(
        attribute(later, as_of=as_of).table, attribute(events[events.time < as_of]).table
    )


def test_the_seed_moves_only_the_intervals(events, expected):
    table = attribute(events, seed=2**64 - 1).table
    pd.testing.assert_series_equal(table.incremental, expected.incremental)
    assert (table.se != expected.se).all()


def test_rows_without_a_user_or_time_are_left_out_and_counted(events, expected):
    extra = [events[:50].assign(user_id=None), events[:50].assign(user_id=" ")]
    result = attribute(pd.concat([events, *extra, events[:7].assign(time=pd.NaT)]))
    pd.testing.assert_frame_equal(result.table, expected)
    assert any("107 rows" in warning for warning in result.warnings)


def test_ids_that_differ_only_in_every_eighth_byte_stay_apart():
    ids = [f"cookie-{chr(48 + a)}1234567{chr(48 + b)}" for a in range(70) for b in range(70)]
    frame = pd.DataFrame({"user_id": ids, "time": at(0), "event": "impression"})
    assert summarise_log(frame, AttributionSpec())["users"] == 4900


def test_optional_columns_may_be_absent_or_empty():
    frame = frame_of(PLAIN)
    for bare in (frame.drop(columns=["channel", "value"]), frame.assign(channel=None, value=None)):
        result = attribute(bare.assign(score=np.nan), thresholds=[0.5])
        assert (row(result).channel, row(result).incremental) == ("all", pytest.approx(20))
        assert result.table.incremental_value.isna().all()
        assert result.thresholds.empty
        assert any("unrelated to user value" in note for note in result.notes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.drop(columns="time"), "no column 'time'"),
        (lambda f: f.replace({"conversion": "purchase"}), "'conversion'.*'purchase'"),
        (lambda f: f.replace({"impression": "view"}), "'impression'.*'view'"),
        (lambda f: f.assign(time="03/04/2026"), "to_datetime"),
        (lambda f: f.assign(value="$5"), "plain numbers"),
        (lambda f: f.assign(value=np.inf), "infinite"),
        (lambda f: f.assign(user_id=2.0**60), "as text"),
        (lambda f: f.rename(columns={"time": "Time"}).assign(TIME=1), "could each be"),
        (lambda f: pd.concat([f, f.time], axis=1), "could each be"),
        (lambda f: f[:0], "no event with"),
        (lambda f: f.assign(user_id=None), "no event with"),
        (lambda f: f.iloc[np.arange(100_001) % 2], "limit is 100,000"),
        (lambda f: "events.csv", "DataFrame"),
    ],
)
def test_bad_input_is_explained(change, message):
    with pytest.raises(InputError, match=message):
        attribute(change(frame_of(PLAIN)))


def test_an_unreadable_file_is_explained(tmp_path):
    (tmp_path / "events.parquet").write_text("user_id,time,event")
    with pytest.raises(InputError, match="Cannot read"):
        attribute(tmp_path / "events.parquet")


@pytest.mark.parametrize(
    "settings",
    [
        {"window": "0d"},
        {"window": 30},
        {"nearness": 80},
        {"thresholds": [np.nan]},
        {"nearness_margin": -1},
        {"replicates": 1},
        {"replicates": 10**6},
        {"confidence": 80},
        {"methods": ["first_touch"]},
        {"methods": []},
        {"spend": {"display": -1}},
        {"start": "2026-03-02", "end": "2026-03-01"},
        {"start": "March"},
        {"censored_users": 1.5},
        {"windows": "7d"},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ConfigError):
        attribute(frame_of(PLAIN), **settings)


def test_a_study_under_way_may_have_no_conversions_or_impressions_yet():
    result = attribute(frame_of(["A", "N"] * 20), as_of=at(24), thresholds=[0.5])
    assert row(result).status == "not_enough_data"
    assert result.diagnostics["poor_overlap_channels"] == 0
    assert attribute(frame_of(["C", "N"] * 20), as_of=at(24)).table.empty
    assert attribute(frame_of(PLAIN), start=at(5)).table.empty


def test_the_spec_loads_no_heavy_library():
    code = "import sys, brandlift_tasks.attribution.spec; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
