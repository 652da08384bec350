import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brandlift_tasks.attribution import attribute, backoff, log, overlap, verdict
from brandlift_tasks.attribution.arrays import stable_order
from tests.attribution import reference
from tests.attribution.reference import Study, at, frame_of, random_paths, row

PERIODS = [{}, {"window": 3}, {"start": 3, "end": 8}, {"window": 2, "start": 4, "end": 9}]


def run(paths, period, **settings):
    settings |= {name: at(period[name]) for name in ("start", "end") if name in period}
    window = f"{period.get('window', 999)}h"
    frame = frame_of(paths).sample(frac=1, random_state=0)
    return attribute(frame, window=window, replicates=0, **settings)


def figures(result, method, channel=None):
    return row(result, method, channel)[["incremental", "incremental_value"]].to_numpy(float)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.integers(0, 10**6), st.integers(40, 200), st.integers(2, 9), st.sampled_from(PERIODS))
def test_udda_ni_and_last_touch_equal_plain_loops(seed, users, longest, period):
    paths = random_paths(seed, users, longest=longest)
    result = run(paths, period, methods=["udda_ni", "last_touch"])
    for answer in result.table.query("status == 'ok'").itertuples():
        expected = getattr(reference, answer.method)(paths, Study(answer.channel, **period))
        assert [answer.incremental, answer.incremental_value] == pytest.approx(expected)
    assert (result.table.query("method == 'udda_ni'").status == "ok").any()


@pytest.mark.parametrize("censored", [0, 70])
@pytest.mark.parametrize("period", PERIODS[:2])
def test_udda_equals_a_plain_loop(period, censored):
    paths = random_paths(1, 400)
    result = run(paths, period, censored_users=censored)
    for channel in "xy":
        expected = reference.udda(paths, Study(channel, **period), censored)
        assert figures(result, "udda", channel) == pytest.approx(expected)


@pytest.mark.parametrize("period", PERIODS)
def test_headline_equals_a_plain_loop(period, monkeypatch):
    monkeypatch.setattr(backoff, "MIN_CONTROLS", 0)
    monkeypatch.setattr(verdict, "MIN_MATCHED_SHARE", 0)
    monkeypatch.setattr(log, "BLOCK_EVENTS", 300)
    paths = random_paths(2, 1500, longest=8)
    result = run(paths, period)
    for channel in "xy":
        study = Study(channel, **period)
        for method, loop in (("udda_ni_weighted", "weighted"), ("udda_ni", "udda_ni")):
            expected = getattr(reference, loop)(paths, study)
            assert figures(result, method, channel) == pytest.approx(expected)


def test_headline_equals_the_paper_when_no_one_loses_then_wins():
    paths = ["AC"] * 30 + ["AAA"] * 70 + ["NC"] * 5 + ["NN"] * 20 + ["N"] * 25
    paths += ["VAC"] * 10 + ["VA"] * 10 + ["VNC"] * 4 + ["VN"] * 16
    result = run(paths, {})
    expected = 100 * (0.3 - 0.1) + 20 * (0.5 - 0.2)
    assert row(result).incremental == pytest.approx(expected)
    assert row(result, "udda_ni").incremental == pytest.approx(expected)


def test_a_control_who_loses_twice_stands_in_for_those_who_won_the_second_time():
    paths = ["A"] * 40 + ["NA"] * 20 + ["NNC"] * 5 + ["NN"] * 15 + ["N"] * 40
    # The first loss has odds 40/80 and weight (20 + 20)/20; the second has odds 20/20.
    assert row(run(paths, {})).incremental == pytest.approx(-5 * (0.5 * 2 + 1))


def test_sparse_paths_back_off_to_counts_then_to_earlier_losses():
    paths = ["A"] * 20 + ["NC"] * 2 + ["N"] * 18
    paths += ["VCAC"] * 6 + ["CVNC"] * 3 + ["CVN"] * 3 + ["VCN"] * 6
    paths += ["VVVAC"] * 4 + ["VVNC"] * 5 + ["VVVVN"] * 5
    result = run(paths, {})
    assert row(result).incremental == pytest.approx(-20 * 0.1 + 6 * 0.75 + 4 * 0.5)
    assert result.channels.exact_share[0] == pytest.approx(20 / 30)
    assert result.strata[["upstream", "exposed_users", "controls"]].to_numpy().tolist() == [
        ["(none)", 20, 20],
        ["1 × conversion, 1 × visit:display", 6, 12],
        ["0 earlier near impressions", 4, 10],
    ]


def test_a_path_with_no_control_is_pooled_in_the_headline_and_earns_nothing_in_the_paper():
    result = run(["A"] * 20 + ["NC"] * 4 + ["N"] * 16 + ["VAC"] * 5, {})
    assert row(result).incremental == pytest.approx(5 - 25 * 0.2)
    assert row(result, "udda_ni").incremental == pytest.approx(-20 * 0.2)
    assert row(result, "udda_ni").matched_share == pytest.approx(0.8)


def test_users_exposed_in_the_lookback_are_compared_with_each_other():
    paths = ["AAC"] * 12 + ["AA"] * 8 + ["ANC"] * 10 + ["AN"] * 10
    paths += ["VAC"] * 4 + ["VA"] * 16 + ["VNC"] * 1 + ["VN"] * 19
    result = run(paths, {"start": 1})
    assert row(result).incremental == pytest.approx(2 + 3)
    assert result.channels.exposed_in_lookback[0] == 20
    forgetful = run(paths, {"start": 1}, lookback="0h")
    assert forgetful.channels.exposed_in_lookback[0] == 0


def test_the_top_score_decile_is_split_when_controls_allow():
    # No effect. The best 5% of auctions are mostly won, and their users convert anyway.
    paths = ["A", "AC", "N", "NC"] * 4500 + ["A"] * 300 + ["N"] * 700 + ["AC"] * 700 + ["NC"] * 300
    scores = np.repeat([1.0, 2.0, 3.0], [18_000, 1000, 1000])
    events = frame_of(paths)
    events["score"] = scores[events.user_id.str[1:].astype(int)]
    result = attribute(events, methods=["udda_ni_weighted"])
    assert row(result).incremental == pytest.approx(0, abs=1e-6)


def test_conversions_after_auctions_that_are_hard_to_lose_widen_the_interval(monkeypatch):
    # Every conversion follows one auction, but no control converts at the score that mostly wins.
    low = ["A"] * 180 + ["AC"] * 20 + ["N"] * 360 + ["NC"] * 40 + ["NA"] * 20
    events = frame_of(low + ["A"] * 180 + ["AC"] * 20 + ["N"] * 10)
    events["score"] = np.where(events.user_id.str[1:].astype(int) < len(low), 1.0, 2.0)
    monkeypatch.setattr(log, "BLOCK_EVENTS", 100)
    widened = row(attribute(events))
    monkeypatch.setattr(overlap, "_NEGLIGIBLE_LATER_WINS", 1)
    resampled = row(attribute(events))
    without_ads = 40 - widened.incremental
    assert widened.se == pytest.approx(np.hypot(resampled.se, 20 / 40 * without_ads))


def test_standard_errors_match_the_two_sample_formula():
    paths = ["AC"] * 900 + ["A"] * 2100 + ["NC"] * 200 + ["N"] * 1800
    result = attribute(frame_of(paths), replicates=2000)
    # The number of exposed users is random too, which adds the last term.
    variance = 3000 * 0.3 * 0.7 + 3000**2 * 0.1 * 0.9 / 2000 + 0.2**2 * 3000
    for method in ("udda_ni_weighted", "udda_ni"):
        assert row(result, method).se == pytest.approx(np.sqrt(variance), rel=0.08)
        assert row(result, method).value_se == pytest.approx(10 * row(result, method).se)


def test_cookie_paths(shared_data):
    events = pd.read_csv(shared_data / "cookie_paths.csv.gz")
    result = attribute(events, user="customer_id", event="interaction", value="conversion_value")
    assert result.table.query("method == 'last_touch'").incremental.sum() == 1600
    assert result.diagnostics["unattributed_conversions"] == 238
    assert result.table.groupby("method").status.agg(set).to_dict() == {
        "last_touch": {"ok"},
        "udda": {"ok"},
        "udda_ni": {"no_near_impressions"},
        "udda_ni_weighted": {"no_near_impressions"},
    }


@pytest.mark.parametrize("bits", [3, 33, 64])
def test_stable_order_is_a_stable_argsort(bits):
    keys = np.random.default_rng(0).integers(0, 2**bits, 2000, dtype=np.uint64)
    keys = np.concatenate([keys, keys ^ np.uint64(1), keys])
    assert (stable_order(keys) == np.argsort(keys, kind="stable")).all()
