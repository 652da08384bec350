"""Against simulated truth. benchmarks/attribution_calibration.py is the full study."""

import numpy as np
import pytest

from brandlift_tasks.attribution import attribute
from brandlift_tasks.simulate.dass import SCENARIOS, simulate_dass
from brandlift_tasks.simulate.ghost_ads import simulate_ghost_ads
from brandlift_tasks.simulate.paths import ChannelModel, simulate_paths
from tests.attribution.reference import at, row


def z(result, truth, method="udda_ni_weighted", channel=None):
    answer = row(result, method, channel)
    return (answer.incremental - truth) / answer.se


def test_intervals_cover_the_truth_with_hidden_activity_and_bids_that_follow_value():
    errors = []
    for seed in range(40):
        log = simulate_paths(users=8000, seed=seed, bids_follow_value=0.7)
        result = attribute(log.events, methods=["udda_ni_weighted"], seed=seed)
        errors += [z(result, truth, channel=channel) for channel, truth in log.truth.items()]
    assert 0.68 < np.mean(np.abs(errors) < 1.29) < 0.92
    assert abs(np.median(errors)) < 0.5


def test_with_no_effect_only_the_headline_finds_none():
    channels = {"display": ChannelModel(effect=0)}
    events = simulate_paths(users=100_000, seed=0, channels=channels, bids_follow_value=0.8).events
    result = attribute(events)
    assert abs(z(result, 0)) < 2.5
    assert z(result, 0, "udda_ni") > 5
    assert z(attribute(events.drop(columns="score")), 0) > 5


def test_a_window_is_estimated_against_its_own_truth():
    log = simulate_paths(users=100_000, seed=1, window="3d")
    result = attribute(log.events, window="3d")
    assert all(abs(z(result, log.truth[name], channel=name)) < 2.5 for name in log.truth)


def test_a_rolling_study_finds_no_effect_where_there_is_none():
    channels = {"display": ChannelModel(auctions=6, effect=0)}
    events = simulate_paths(users=60_000, seed=2, days=28, channels=channels).events
    result = attribute(events, start=at(24 * 10), end=at(24 * 17), window="5d", lookback="7d")
    assert abs(z(result, 0)) < 2.5


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_papers_scenarios(scenario):
    log = simulate_dass(scenario, effect=3, users=500_000, seed=0, one_draw_a_user=True)
    result = attribute(log.events, censored_users=log.censored_users)
    assert log.truth > 8 * row(result).se
    assert abs(z(result, log.truth)) < 3
    assert abs(z(result, log.truth, "udda_ni")) < 3


def test_dass_users_convert_at_the_chains_rate_without_ads():
    log = simulate_dass("browsing", effect=0, users=500_000, seed=0)
    assert log.truth == pytest.approx(0)
    assert (log.events.event == "conversion").sum() / 500_000 == pytest.approx(0.00175, rel=0.1)


def test_a_ghost_ad_experiment_finds_the_simulators_truth():
    experiment = simulate_ghost_ads(users=100_000, seed=0, model=ChannelModel(effect=1))
    truth = experiment.test_arm.truth["display"]
    assert truth > 20 * experiment.se
    assert abs(experiment.estimate - truth) < 3 * experiment.se


def test_a_win_rate_that_falls_over_time_is_not_taken_for_an_effect():
    channels = {"display": ChannelModel(auctions=1, effect=0)}
    events = simulate_paths(users=100_000, seed=4, channels=channels, scores=False).events
    assert not attribute(events).channels.matched_on_time[0]
    lose = np.random.default_rng(0).random(len(events)) < (events.time - at(0)).dt.days / 16
    events.loc[lose & (events.event == "impression"), "event"] = "near_impression"
    result = attribute(events)
    assert result.channels.matched_on_time[0]
    assert abs(z(result, 0)) < 2.5
