import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from statsmodels.stats.multitest import multipletests

from brandlift_tasks.lift import estimate_lift
from brandlift_tasks.lift.intervals import holm
from brandlift_tasks.simulate.campaign import simulate_campaign
from tests.lift.helpers import ROLES, analyse, counted, headline, levels
from tests.lift.reference import ThreeModels


@pytest.fixture(scope="module")
def age_drives_lift():
    """The young have a lift of 0.1 and the old none. 80% of men are young, and 20% of women."""
    rows = [
        (arm, age, gender, 40_000 if (age == "young") == (gender == "male") else 10_000, rate)
        for gender in ("female", "male")
        for age in ("old", "young")
        for arm, rate in (("control", 0.3), ("treatment", 0.4 if age == "young" else 0.3))
    ]
    return counted(*rows, columns=["age", "gender"])


def test_subset_shows_a_gender_difference_and_mutation_none(age_drives_lift):
    settings = {"covariates": ["age", "gender"], "slices": ["gender", "gender:mutation"]}
    result = estimate_lift(age_drives_lift, **ROLES, count="count", **settings)
    subset, mutation = (levels(result, "gender", method=m)["lift"] for m in ("subset", "mutation"))
    assert subset.tolist() == pytest.approx([0.02, 0.08], abs=1e-4)
    assert mutation.tolist() == pytest.approx([0.05, 0.05], abs=1e-4)
    contrasts = result.contrasts.query("population == 'all'").set_index("method")
    assert contrasts.loc["subset", ["level", "versus"]].tolist() == ["male", "female"]
    assert contrasts.loc["subset", "se"] == pytest.approx(np.sqrt(4 * 0.215 / 50_000), rel=0.2)
    assert contrasts.loc["subset", "p_value"] < 1e-6
    assert contrasts.loc["mutation", "p_value"] > 0.9


def test_residual_recovers_a_slice_that_the_model_leaves_out(age_drives_lift):
    result = estimate_lift(
        age_drives_lift, **ROLES, count="count", covariates=["gender"], slices=["age"]
    )
    assert levels(result, "age", method="residual")["lift"].tolist() == pytest.approx([0, 0.1])


def test_residual_and_mutation_slices_follow_equations_14_and_16():
    campaign = simulate_campaign(8000, weighted=True)
    frame, models = campaign.frame, ThreeModels(campaign.frame, campaign.settings)
    result = analyse(campaign, slices=["region", "age:mutation"], min_slice_respondents=10)
    east, first = (frame["region"] == "east").to_numpy(), models.models[0]
    residuals = models.y[first.users, None] - models.predictions(models.weight)[0]
    control, treated = (
        np.average(residuals[:, z], weights=(models.weight * east * (models.z == z))[first.users])
        for z in (0, 1)
    )
    expected = np.diff(models.rates(models.weight, east)[-1])[0] + treated - control
    assert levels(result, "region").loc["east", "lift"] == pytest.approx(expected, abs=1e-6)

    total = 0
    for model in models.models:
        mutated = model.x.copy()
        mutated[:, 1:8] = np.eye(7)[1]
        total += models.weight[model.users] @ np.diff(expit(mutated @ model.beta))[:, 0]
    expected = total / models.weight.sum()
    assert levels(result, "age").loc["25-34", "lift"] == pytest.approx(expected, abs=1e-6)


def test_a_sliced_number_can_jump_between_buckets():
    rows = [
        (arm, frequency, 20_000, 0.3 + (arm == "treatment") * (0.015 if frequency == 1 else 0.083))
        for arm in ("control", "treatment")
        for frequency in range(1, 9)
    ]
    result = estimate_lift(
        counted(*rows, columns=["frequency"]),
        **ROLES,
        count="count",
        covariates=["log1p(frequency)"],
        slices=["frequency", "frequency:mutation"],
        buckets={"frequency": [1, 2]},
    )
    for method in ("subset", "mutation"):
        lifts = levels(result, "frequency", method=method)["lift"].to_dict()
        assert lifts == pytest.approx({"1": 0.015, "2+": 0.083}, abs=5e-4)


@pytest.mark.parametrize(
    ("values", "edges", "labels"),
    [
        (range(1, 9), None, ["1-2", "3-4", "5-6", "7+"]),
        ([1, 2, 5], None, ["1", "2", "5"]),
        ([0, 1, 2, 3, 9, None], [1, 2, 5], ["<1", "1", "2-4", "5+", "missing"]),
        ([0.5, 1.5, 2.5], [0, 1.5], ["0 to <1.5", "1.5+"]),
    ],
)
def test_bucket_labels(values, edges, labels):
    rows = [(arm, x, 100, 0.5) for arm in ("control", "treatment") for x in values]
    buckets = {"x": edges} if edges else None
    frame = counted(*rows, columns=["x"])
    result = estimate_lift(frame, **ROLES, count="count", slices=["x"], buckets=buckets)
    assert levels(result, "x").index.tolist() == labels


def test_rare_levels_merge_and_small_slices_are_withheld_but_counted():
    sizes = {
        "big": (500, 0.5),
        "low": (100, 0.05),
        "small": (40, 0.5),
        "a": (4, 0.5),
        "b": (4, 0.5),
    }
    rows = [(arm, x, *size) for arm in ("control", "treatment") for x, size in sizes.items()]
    frame = counted(*rows, ("control", "silent", 104, None), columns=["x"])
    result = estimate_lift(frame, **ROLES, count="count", covariates=["x"], slices=["x"])
    slices = levels(result, "x")
    assert slices["users"].to_dict() == {"big": 1000, "low": 200, "small": 80, "other": 120}
    assert slices["flag"].tolist() == ["", "few_positives", "", ""]
    withheld = slices.loc[["small", "other"]]
    assert set(withheld["status"]) == {"not_enough_data"}
    assert withheld[["treatment", "lift", "se", "p_value", "lifted_users"]].isna().all(axis=None)
    assert headline(result)["n_control"] == 648
    assert result.diagnostics["outside_share"] == pytest.approx(104 / 1400)


def test_a_slice_exists_where_its_variable_is_known():
    campaign = simulate_campaign(8000)
    frame = campaign.frame.assign(
        mood=campaign.frame["region"].where(campaign.frame["outcome"].notna()),
        site=campaign.frame["region"].where(campaign.frame["solicited"]),
    )
    table = analyse(campaign, frame, slices=["mood", "site", "gap", "region"]).table
    assert table.groupby("slice")["population"].unique().map(list).to_dict() == {
        "overall": ["raw", "respondents", "solicited", "all"],
        "mood": ["respondents"],
        "site": ["respondents", "solicited"],
        "gap": ["respondents", "solicited"],
        "region": ["respondents", "solicited", "all"],
    }


@pytest.mark.parametrize("for_controls", [None, 0])
def test_a_treatment_only_variable_gives_descriptive_slices(for_controls):
    rows = [("treatment", 5, 500, 0.3), ("treatment", 30, 500, 0.5)]
    frame = counted(*rows, ("control", for_controls, 1000, 0.2), columns=["watched"])
    result = estimate_lift(frame, **ROLES, count="count", slices=["watched"])
    slices = levels(result, "watched", "respondents")
    assert slices["lift"].to_dict() == pytest.approx({"5": 0.1, "30": 0.3})
    assert set(slices["method"]) == set(slices["flag"]) == {"descriptive"}
    assert levels(result, "watched").empty


@pytest.mark.parametrize("modelled", [True, False])
def test_failure_to_treat_within_slices(modelled):
    rows = []
    for x, exposed in (("a", 90_000), ("b", 50_000)):
        rows += [
            ("treatment", x, True, exposed, 0.4),
            ("treatment", x, False, 100_000 - exposed, 0.3),
        ]
        rows += [("control", x, False, 100_000, 0.3)]
    settings = {"exposed": "seen", "slices": ["x"], "covariates": ["x"] * modelled}
    result = estimate_lift(
        counted(*rows, columns=["x", "seen"]), **ROLES, count="count", **settings
    )
    expected = pd.DataFrame({"lift": 0.1, "baseline": 0.3, "exposed_share": [0.9, 0.5]})
    np.testing.assert_allclose(levels(result, "x")[expected.columns], expected, atol=2e-4)


def test_a_slice_within_one_cluster_has_no_figures():
    campaign = simulate_campaign(20_000, cluster_size=500, treatment_share=0.5)
    frame = campaign.frame.assign(town=campaign.frame["cluster"] // 10)
    result = analyse(campaign, frame, slices=["town"])
    assert headline(result)["se"] > 0
    assert set(levels(result, "town")["status"]) == {"not_enough_data"}


def test_holm_agrees_with_statsmodels():
    p_values = np.random.default_rng(0).random(20) ** 4
    np.testing.assert_allclose(holm(p_values), multipletests(p_values, method="holm")[1])
