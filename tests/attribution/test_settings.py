import numpy as np
import pandas as pd
import pytest

from brandlift_tasks.attribution import DEFAULT_THRESHOLDS, attribute
from brandlift_tasks.simulate.paths import simulate_paths
from tests.attribution.reference import frame_of, row


def groups(**columns_and_paths):
    """Each keyword names a group of users: (their columns, their paths)."""
    frames = []
    for name, (columns, paths) in columns_and_paths.items():
        frame = frame_of(paths).assign(**columns)
        frames.append(frame.assign(user_id=name + frame.user_id))
    return pd.concat(frames)


def test_nearness_is_relative_or_within_a_margin():
    events = groups(
        won=({"score": 0.72, "winning_score": 0.72}, ["AC"] * 50 + ["A"] * 50),
        close=({"score": 0.72, "winning_score": 0.9}, ["NC"] * 8 + ["N"] * 12),
        far=({"score": 0.72, "winning_score": 1.2}, ["NC"] * 2 + ["N"] * 18),
    )
    result = attribute(events, thresholds=[0.9, 0.5, 0.8])
    assert row(result).incremental == pytest.approx(10)
    curve = result.thresholds
    assert curve.nearness.tolist() == [0.5, 0.8, 0.9]
    assert curve.incremental.tolist() == pytest.approx([25, 10, np.nan], nan_ok=True)
    assert curve.status[2] == "no_near_impressions"
    assert row(attribute(events, nearness_margin=0.48)).incremental == pytest.approx(25)
    assert row(attribute(events, nearness=1, nearness_margin=0.2)).incremental == pytest.approx(10)


def test_each_point_of_the_curve_is_the_headline_at_that_threshold():
    events = simulate_paths(users=5000, seed=3).events
    curve = attribute(events, thresholds=DEFAULT_THRESHOLDS).thresholds.query("nearness == 0.7")
    alone = attribute(events, nearness=0.7).table.query("method == 'udda_ni_weighted'")
    assert curve[["incremental", "se"]].to_numpy() == pytest.approx(
        alone[["incremental", "se"]].to_numpy()
    )


def test_match_on_and_scores_remove_a_difference_between_groups():
    # No effect in either group, but the one that converts more also wins more.
    events = groups(
        keen=({"Campaign ID": 1, "bid": 9.0}, ["AC", "A"] * 40 + ["NC", "N"] * 10),
        cool=({"Campaign ID": 2, "bid": 1.0}, ["AC"] * 2 + ["A"] * 18 + ["NC"] * 8 + ["N"] * 72),
    )
    assert row(attribute(events)).incremental == pytest.approx(24)
    matched = attribute(events, match_on="campaign_id")
    assert row(matched).incremental == pytest.approx(0, abs=1e-9)
    assert row(matched, "udda_ni").incremental == pytest.approx(0, abs=1e-9)
    assert matched.strata.within.tolist() == ["campaign_id=1", "campaign_id=2"]
    scored = attribute(events.rename(columns={"bid": "score"}))
    assert row(scored).incremental == pytest.approx(0, abs=1e-9)
    assert row(scored, "udda_ni").incremental == pytest.approx(24)


def test_scores_on_losses_alone_set_nearness_but_are_not_matched():
    events = groups(
        won=({}, ["AC"] * 50 + ["A"] * 50),
        lost=({"score": 0.9, "winning_score": 1.0}, ["NC"] * 8 + ["N"] * 12),
    )
    result = attribute(events)
    assert row(result).incremental == pytest.approx(10)
    assert not result.channels.matched_on_score[0]


def test_a_group_with_no_controls_withholds_the_headline():
    events = groups(
        both=({"campaign": "a"}, ["AC", "A", "NC", "N"] * 20), wins=({"campaign": "b"}, ["AC"] * 20)
    )
    result = attribute(events, match_on=["campaign"])
    assert row(result).status == "not_enough_data"
    assert result.diagnostics["poor_overlap_channels"] == 1


def test_cost_needs_spend_by_channel_unless_there_is_only_one():
    paths = ["AC"] * 30 + ["A"] * 70 + ["NC"] * 5 + ["N"] * 45
    assert row(attribute(frame_of(paths), spend=100)).cost_per_incremental == pytest.approx(5)
    events = groups(a=({"channel": "Online Video"}, paths), b=({"channel": "tv"}, paths))
    assert attribute(events, spend=100).table.cost_per_incremental.isna().all()
    result = attribute(events, spend={"online_video": 60, "radio": 5})
    assert row(result, channel="Online Video").cost_per_incremental == pytest.approx(3)
    assert np.isnan(row(result, channel="tv").cost_per_incremental)
    assert any("radio" in warning for warning in result.warnings)
    useless = frame_of(["A"] * 20 + ["NC", "N"] * 10)
    assert row(attribute(useless, spend=100)).cost_per_incremental == np.inf
