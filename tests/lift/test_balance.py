import numpy as np
import pytest

from brandlift_tasks.lift import LiftSpec, group_users
from brandlift_tasks.simulate.campaign import simulate_campaign
from tests.lift.helpers import ROLES, analyse, counted, headline, levels


def test_a_frequency_cap_on_the_treatment_arm_finds_no_lift():
    scores = []
    for seed in range(16):
        campaign = simulate_campaign(100_000, seed=seed, effect=0, frequency_cap=1)
        result = analyse(campaign, slices=["frequency"], replicates=40)
        misled = analyse(campaign, only_if_balanced=(), replicates=40)
        scores.append([headline(r)["lift"] / headline(r)["se"] for r in (result, misled)])
    by_default, if_adjusted = np.mean(scores, axis=0)
    assert abs(by_default) < 0.6
    assert if_adjusted > 2
    assert misled.diagnostics["balance_p"] < 1e-6
    assert any("arms differ in 'frequency'" in line for line in result.warnings)
    assert result.diagnostics["balance_p"] > 0.001
    slices = levels(result, "frequency")
    assert slices["lift"].isna().all()
    assert set(slices["flag"]) == {"unbalanced"}


def test_a_slice_outside_the_model_is_checked_too():
    campaign = simulate_campaign(40_000, frequency_cap=2)
    settings = {"covariates": (), "slices": ["frequency"], "buckets": {"frequency": [1, 2, 3]}}
    assert levels(analyse(campaign, **settings), "frequency")["lift"].isna().all()
    warnings = analyse(campaign, **settings, only_if_balanced=()).warnings
    assert any("compare unlike users" in line for line in warnings)


def test_the_test_is_the_usual_one_for_two_proportions():
    rows = [("treatment", "a", 420, 0.5), ("treatment", "b", 280, 0.5)]
    frame = counted(*rows, ("control", "a", 150, 0.5), ("control", "b", 150, 0.5), columns=["x"])
    row = group_users(frame, LiftSpec(**ROLES, count="count", covariates=["x"])).balance.iloc[0]
    assert row[["treatment", "control"]].tolist() == pytest.approx([0.6, 0.5])
    assert row["std_difference"] == pytest.approx(0.1 / np.sqrt(0.245))
    assert row["p_value"] == pytest.approx(0.0034, rel=0.15)


@pytest.mark.parametrize("options", [{}, {"cluster_size": 50}, {"weighted": True}])
def test_false_alarms_are_rare(options):
    """The covariate `town` is shared within a cluster, which a test by user would take for bias."""
    p_values = []
    for seed in range(60):
        campaign = simulate_campaign(5000, seed=seed, **options)
        frame = campaign.frame.assign(town=campaign.frame.get("cluster", campaign.frame.index) % 9)
        spec = LiftSpec(**campaign.settings | {"covariates": ["age", "town", "other_ads"]})
        p_values.append(group_users(frame, spec).diagnostics["balance_p"])
    assert np.mean(np.array(p_values) < 0.05) <= 0.1
    assert min(p_values) > 1e-4
