import numpy as np
import pytest
from scipy.special import stdtr

from brandlift_tasks.lift import Look, estimate_lift, responses_needed
from brandlift_tasks.lift.sequential import status
from tests.lift.helpers import ROLES, counted, headline


def daily_calls(final_z, days=28, studies=10_000, df=99):
    """Studies by days: whether that day's look says `lift_detected`."""
    rng, day = np.random.default_rng(0), np.arange(1, days + 1)
    z = rng.normal(final_z / np.sqrt(days), size=(studies, days)).cumsum(axis=1) / np.sqrt(day)
    # Each day's standard error is itself estimated, from 100 replicates.
    p_values = stdtr(df, -z / np.sqrt(rng.chisquare(df, z.shape) / df))
    return (
        np.stack([status(p_values[:, k - 1], Look(k, days), 0.8) for k in day], 1)
        == "lift_detected"
    )


def test_no_effect_is_called_at_most_11_percent_of_the_time():
    assert 0.09 < daily_calls(0).any(axis=1).mean() <= 0.11


def test_a_large_effect_is_called_by_day_14():
    assert daily_calls(6)[:, :14].any(axis=1).mean() >= 0.85


@pytest.mark.parametrize("days", [2, 7, 28, 90])
def test_early_looks_spend_a_quarter_of_the_level(days):
    assert daily_calls(0, days, df=1e6)[:, :-1].any(axis=1).mean() < 0.028


@pytest.mark.parametrize(
    ("rate", "look", "expected"),
    [
        (0.54, None, "lift_detected"),
        (0.54, Look(28, 28), "lift_detected"),
        (0.54, Look(7, 28), "in_progress"),
        (0.65, Look(7, 28), "lift_detected"),
        (0.40, Look(30, 28), "no_lift_detected"),
    ],
)
def test_statuses(rate, look, expected):
    frame = counted(("treatment", 1000, rate), ("control", 1000, 0.5))
    row = headline(estimate_lift(frame, **ROLES, count="count", look=look))
    assert row["status"] == expected
    if look == Look(7, 28):
        assert row["responses_needed"] == responses_needed(0.02, treatment_share=0.5) - 2000
    else:
        assert np.isnan(row["responses_needed"])


def test_the_responses_needed_give_80_percent_power():
    total, rng = responses_needed(0.03, baseline=0.1), np.random.default_rng(0)
    sizes = np.array([0.7, 0.3]) * total
    rates = rng.binomial(sizes.astype(int), [0.13, 0.1], (20_000, 2)) / sizes
    pooled = rates @ [0.7, 0.3]
    z = (rates[:, 0] - rates[:, 1]) / np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
    assert np.mean(z > 1.2816) == pytest.approx(0.8, abs=0.015)
