"""Point estimates and standard errors, against the paper, statsmodels and published data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize

from brandlift_tasks.lift import estimate_lift
from brandlift_tasks.simulate.campaign import simulate_campaign
from tests.lift.helpers import ROLES, analyse, counted, headline, levels
from tests.lift.reference import ThreeModels, covariate_matrix, dummy_rows


def test_the_toy_example_of_section_2_3_2():
    rows = []
    for arm, lifts in (("control", (0, 0)), ("treatment", (0.04, 0.06))):
        rows += [
            (arm, True, "0", 900_000, 0.3 + lifts[0]),
            (arm, True, "1", 100_000, 0.3 + lifts[1]),
        ]
        rows += [(arm, True, "0", 600_000, None), (arm, True, "1", 400_000, None)]
        rows += [(arm, False, None, 3_000_000, None)]
    frame = counted(*rows, columns=["solicited", "x"])
    result = estimate_lift(
        frame, **ROLES, count="count", solicited="solicited", solicited_covariates=["x"]
    )
    respondents, solicited, everyone = result.table["lift"][1:]
    assert respondents == pytest.approx(0.042, abs=1e-5)
    assert 2 * solicited - respondents == pytest.approx(0.048, abs=1e-5)
    assert (5 * everyone - 2 * solicited) / 3 == pytest.approx(0.045, abs=1e-5)
    assert everyone == pytest.approx(0.045, abs=1e-5)


def rich_campaign(seed, **options):
    """All three kinds of covariate, one of them continuous, skewed and partly missing."""
    campaign = simulate_campaign(6000, seed=seed, **options)
    frame, rng = campaign.frame, np.random.default_rng(seed)
    frame["income"] = np.where(rng.random(6000) < 0.1, np.nan, rng.lognormal(10, 0.7, 6000))
    frame["seconds"] = np.where(frame["outcome"].notna(), rng.uniform(2, 30, 6000), np.nan)
    campaign.settings["covariates"] += ("income",)
    campaign.settings["respondent_covariates"] = ["log(seconds)"]
    return campaign


@pytest.mark.parametrize(("seed", "weighted"), [(0, False), (1, False), (2, True)])
@pytest.mark.parametrize("average", ["both", "treatment"])
def test_agrees_with_statsmodels_on_dummy_rows(seed, weighted, average):
    campaign = rich_campaign(seed, weighted=weighted)
    result = analyse(campaign, slices=["gender"], average=average, replicates=20)
    models = ThreeModels(campaign.frame, campaign.settings)
    averaged = models.z | (average == "both")
    ours = result.table[["baseline", "treatment"]][1:4]
    np.testing.assert_allclose(ours, models.rates(models.weight, averaged), atol=1e-7)
    male = models.rates(models.weight, averaged & (campaign.frame["gender"] == "male").to_numpy())
    ours = levels(result, "gender").loc["male", ["baseline", "treatment"]].astype(float)
    np.testing.assert_allclose(ours, male[-1], atol=1e-6)


def test_standard_errors_agree_with_resampling_users_one_replicate_at_a_time():
    campaign = rich_campaign(3)
    models, rng = ThreeModels(campaign.frame, campaign.settings), np.random.default_rng(0)
    models.rates(models.weight)
    lifts = [np.diff(models.rates(rng.multinomial(6000, [1 / 6000] * 6000))) for _ in range(200)]
    ours = analyse(campaign, replicates=1000).table["se"][1:]
    np.testing.assert_allclose(ours, np.std(lifts, axis=0)[:, 0], rtol=0.15)


@pytest.mark.parametrize("family", ["linear", "poisson"])
def test_other_families_maximize_the_penalized_likelihood(family):
    frame = simulate_campaign(3000, family=family, baseline=2).frame.dropna(subset="outcome")
    covariates, everyone = ["device", "log1p(other_ads)"], np.ones(len(frame), bool)
    x = covariate_matrix(frame, covariates, everyone, everyone * 1.0)
    design = np.hstack([x, x * (frame["arm"] == "treatment").to_numpy()[:, None]])
    v, y = dummy_rows(design, None).sum(axis=0), frame["outcome"].to_numpy()
    unit, mean = (y.std(), np.positive) if family == "linear" else (1, np.exp)

    def loss(beta):
        eta = design @ beta
        fit = (eta - y / unit) ** 2 / 2 if family == "linear" else np.exp(eta) - y * eta
        return fit.sum() + 4 * np.log(2 * np.cosh(v * beta / 2)).sum()

    control, extra = minimize(loss, np.zeros(len(v)), jac="3-point").x.reshape(2, -1)
    expected = unit * np.mean(mean(x @ (control + extra)) - mean(x @ control))
    result = estimate_lift(frame, **ROLES, covariates=covariates, family=family)
    assert headline(result)["lift"] == pytest.approx(expected, abs=1e-5)


def test_units_of_a_linear_outcome_do_not_matter():
    campaign = simulate_campaign(5000, family="linear")
    cents = campaign.frame.assign(outcome=campaign.frame["outcome"] * 100 + 1e7)
    columns = ["lift", "se"]
    np.testing.assert_allclose(
        analyse(campaign, cents).table[columns], analyse(campaign).table[columns] * 100, rtol=1e-4
    )


def test_equation_4_the_treatment_average_is_the_observed_rate():
    result = analyse(simulate_campaign(5000), design="observational")
    assert headline(result, "respondents")["treatment"] == pytest.approx(
        headline(result, "raw")["treatment"], abs=1e-9
    )


def test_cluster_and_weight_errors_agree_with_the_sandwich():
    campaign = simulate_campaign(20_000, cluster_size=100, weighted=True)
    answered = campaign.frame.dropna(subset="outcome")
    design = sm.add_constant((answered["arm"] == "treatment") * 1.0)
    model = sm.WLS(answered["outcome"], design, weights=answered["weight"])
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": answered["cluster"]})
    raw = headline(analyse(campaign, replicates=1000, covariates=()), "raw")
    assert raw["lift"] == pytest.approx(fit.params["arm"])
    assert raw["se"] == pytest.approx(fit.bse["arm"], rel=0.08)


def test_strata_remove_the_variance_between_them():
    rows = [(arm, arm + s, 500, rate) for arm in ("control", "treatment") for s, rate in STRATA]
    settings = ROLES | {"count": "count", "replicates": 2000}
    frame = counted(*rows, columns=["stratum"])
    within, pooled = (
        headline(estimate_lift(frame, **settings, strata=strata))["se"]
        for strata in ("stratum", None)
    )
    assert within == pytest.approx(np.sqrt(2 * 0.09 / 1000), rel=0.06)
    assert pooled == pytest.approx(np.sqrt(2 * 0.25 / 1000), rel=0.06)


STRATA = [("low", 0.1), ("high", 0.9)]


def test_strata_of_one_user_keep_the_variance():
    campaign = simulate_campaign(5000)
    alone = analyse(campaign, campaign.frame.assign(s=np.arange(5000)), strata="s", replicates=400)
    expected = headline(analyse(campaign, replicates=400))["se"]
    assert headline(alone)["se"] == pytest.approx(expected, rel=0.15)


def test_equation_18_truncates_the_baseline():
    rows = [("treatment", True, 200, 0.2), ("treatment", False, 800, 0.2)]
    frame = counted(*rows, ("control", False, 1000, 0.1), columns=["seen"])
    row = headline(estimate_lift(frame, **ROLES, count="count", exposed="seen"))
    assert row[["itt_lift", "exposed_share"]].tolist() == pytest.approx([0.1, 0.2])
    assert row[["treatment", "baseline", "lift"]].tolist() == pytest.approx([0.2, 0, 0.2])
    assert (row["flag"], row["relative_upper"]) == ("truncated", np.inf)


def test_exposure_is_learnt_from_respondents():
    campaign = simulate_campaign(600_000, failure_to_treat=0.3, unexposed="hard_to_survey")
    result = analyse(campaign, replicates=40)
    row, truth = headline(result), campaign.truth()
    assert row["lift"] == pytest.approx(truth.lift, abs=3 * row["se"])
    assert row["itt_lift"] / 0.7 > truth.lift + 3 * row["se"]
    assert any("70% of the treatment arm was exposed" in line for line in result.warnings)


def test_advertisers_metrics():
    rows = [("treatment", True, 800, 0.3), ("treatment", False, 200, 0.2)]
    rows += [("treatment", True, 3200, None), ("treatment", False, 800, None)]
    frame = counted(*rows, ("control", False, 1000, 0.2), columns=["seen"])
    row = headline(estimate_lift(frame, **ROLES, count="count", exposed="seen", spend=1000))
    names = ["lift", "relative_lift", "headroom_lift", "lifted_users", "cost_per_lifted_user"]
    assert row[names].tolist() == pytest.approx([0.1, 0.5, 0.125, 400, 2.5])
    assert row[["n_treatment", "n_control", "users"]].tolist() == [1000, 1000, 6000]


def test_an_arm_with_no_positives_has_an_unbounded_relative_lift():
    campaign = simulate_campaign(5000)
    frame = campaign.frame
    result = analyse(campaign, frame.assign(outcome=frame["outcome"] * (frame["arm"] != "control")))
    row = headline(result)
    assert row["baseline"] == pytest.approx(0, abs=1e-6)
    assert (row["relative_upper"], row["flag"]) == (np.inf, "few_positives")
    assert result.diagnostics["converged"] == 1
    assert (
        result.diagnostics["failed_replicate_share"] == result.diagnostics["incoherent_rows"] == 0
    )


@pytest.mark.parametrize(
    ("name", "settings", "itt", "lift", "se"),
    [
        (
            "vitamin_a",
            ("vitaminA_assigned", "survived", "vitaminA_received", None),
            0.002582,
            0.003228,
            0.0012,
        ),
        ("guan_green_2006", ("treat2", "turnout", "contact", "dormid"), 0.13193, 0.14894, 0.0263),
        ("guan_green_2006", ("treat2", "turnout", "contact", None), 0.13193, 0.14894, 0.0170),
    ],
)
def test_published_failure_to_treat(shared_data, name, settings, itt, lift, se):
    roles = dict(zip(("arm", "outcome", "exposed", "cluster"), settings, strict=True))
    frame = pd.read_csv(shared_data / f"{name}.csv")
    row = headline(estimate_lift(frame, treated=1, replicates=2000, **roles))
    assert row[["itt_lift", "lift"]].tolist() == pytest.approx([itt, lift], abs=1e-6)
    assert row["se"] == pytest.approx(se, rel=0.1)
