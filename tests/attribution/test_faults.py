import numpy as np
import pandas as pd
import pytest

from brandlift_tasks.attribution import AttributionSpec, attribute, summarise_log
from brandlift_tasks.simulate.paths import ChannelModel, simulate_paths
from tests.attribution.reference import at, frame_of, row


@pytest.fixture(scope="module")
def events():
    return simulate_paths(users=20_000, seed=0).events


def attributed_only(events):
    first = events[events.event == "impression"].groupby("user_id").time.min()
    follows = events.time.to_numpy() > first.reindex(events.user_id).to_numpy()
    return events[(events.event != "conversion") | follows]


def test_summary_counts():
    summary = summarise_log(frame_of(["CAC", "NC", "NNA", "V"]), AttributionSpec())
    assert summary.pop("attributed_only_p") > 0.5
    assert summary == {
        "events": 9,
        "users": 4,
        "impressions": 2,
        "near_impressions": 3,
        "conversions": 3,
        "channels_without_near_impressions": 0,
        "longest_path": 3,
        "bot_event_share": 0,
        "conversions_after_impression": 1,
        "conversions_without_impression": 2,
    }
    assert summarise_log(frame_of(["AC"])[:0], AttributionSpec())["events"] == 0


def test_a_channel_without_near_impressions_leaves_the_rest_alone(events):
    events = events[(events.event != "near_impression") | (events.channel != "video")]
    assert summarise_log(events, AttributionSpec())["channels_without_near_impressions"] == 1
    table = attribute(events).table
    withheld = table[table.status != "ok"]
    assert set(withheld.status) == {"no_near_impressions"}
    assert withheld.channel.tolist() == ["video", "video"]
    assert withheld.incremental.isna().all()


def test_an_attributed_only_feed_gives_only_last_touch(events):
    feed = attributed_only(events)
    assert summarise_log(feed, AttributionSpec())["attributed_only_p"] < 1e-6
    result = attribute(feed)
    assert set(result.table.dropna(subset="incremental").method) == {"last_touch"}
    assert "all conversions" in result.warnings[0]


def test_a_small_attributed_only_feed_still_has_no_headline():
    feed = attributed_only(simulate_paths(users=500, seed=1).events)
    assert set(attribute(feed, methods=["udda_ni_weighted"]).table.status) == {"not_enough_data"}


@pytest.mark.parametrize(
    "model", [ChannelModel(effect=9), ChannelModel(30, 0.9, 3), ChannelModel(0.2, 0.02, 0)]
)
def test_complete_feeds_raise_no_alarm(model):
    events = simulate_paths(users=5000, seed=2, channels={"display": model}).events
    assert summarise_log(events, AttributionSpec())["attributed_only_p"] > 0.01


@pytest.mark.parametrize("path", ["N" * 300, "NC" * 60, "AC" * 3000])
def test_bots_are_left_out(events, path):
    bots = frame_of([path] * 3)
    dirty = pd.concat([events, bots.assign(user_id="bot" + bots.user_id)])
    summary = summarise_log(dirty, AttributionSpec())
    assert summary["longest_path"] == len(path)
    assert summary["bot_event_share"] == pytest.approx(len(bots) / len(dirty))
    result = attribute(dirty)
    pd.testing.assert_frame_equal(result.table, attribute(events).table)
    assert "3 users as bots" in result.warnings[0]


def test_long_paths_are_not_bots_where_they_are_usual():
    events = simulate_paths(users=200, seed=0, channels={"display": ChannelModel(600)}).events
    assert summarise_log(events, AttributionSpec())["bot_event_share"] == 0


def test_poor_overlap_withholds_the_headline_until_the_window_is_short():
    channels = {"display": ChannelModel(auctions=30)}
    events = simulate_paths(users=6000, seed=0, channels=channels, scores=False).events
    result = attribute(events)
    assert row(result).status == "not_enough_data"
    assert np.isnan(row(result).incremental)
    assert result.diagnostics["poor_overlap_channels"] == 1
    assert "shorter window" in result.warnings[0]
    assert row(attribute(events, window="1d")).status == "ok"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("scale", "replicates"), [(1e303, 100), (1e200, 100), (1e305, 0)])
def test_values_that_overflow_are_reported(events, scale, replicates):
    clean = attribute(events, replicates=replicates)
    assert clean.diagnostics["incoherent_rows"] == 0
    result = attribute(events.assign(value=events.value * scale), replicates=replicates)
    assert result.diagnostics["incoherent_rows"] == len(result.table)
    assert result.table.filter(like="value").isna().all(axis=None)
    assert "values are too large" in result.warnings[0]
    assert result.table.incremental.equals(clean.table.incremental)


def test_udda_without_censored_users_carries_a_caution(events):
    assert "far too low" in " ".join(attribute(events).notes)
    assert "far too low" not in " ".join(attribute(events, censored_users=900).notes)


def test_a_log_with_no_values_is_coherent(events):
    result = attribute(events.drop(columns="value"))
    assert (result.diagnostics["incoherent_rows"], result.warnings) == (0, [])


def test_a_huge_value_that_earns_no_credit_changes_no_figure(events):
    stray = frame_of(["C"] * 20).assign(value=2.0**63, user_id=lambda rows: "x" + rows.user_id)
    clean, dirty = attribute(events), attribute(pd.concat([events, stray]))
    for method in ("udda_ni_weighted", "udda_ni", "last_touch"):
        expected = row(clean, method).incremental_value
        assert row(dirty, method).incremental_value == pytest.approx(expected)


def test_no_table_or_message_holds_a_user_id(events):
    result = attribute(events.assign(user_id="secret" + events.user_id), start=at(48))
    shown = [part.to_csv() if hasattr(part, "to_csv") else part for part in vars(result).values()]
    assert "secret" not in str(shown)
    assert len(result.strata) == 20
