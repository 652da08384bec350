import inspect
import subprocess
import sys
from dataclasses import MISSING, fields

import numpy as np
import pandas as pd
import pytest

from brandlift_tasks import lift
from brandlift_tasks.lift.grouping import Codes, group, rank_numbers
from brandlift_tasks.lift.intervals import fieller
from brandlift_tasks.lift.models import Models
from brandlift_tasks.lift.resampling import batches
from brandlift_tasks.simulate.campaign import simulate_campaign
from tests.lift.helpers import analyse, assert_same, headline

SLICES = ["age", "frequency", "gap", "region", "gender:mutation"]


def through_bytes(frame, spec):
    """The four stages, each reading what the one before has stored."""
    stored = lift.group_users(frame, spec).to_bytes()
    fit = lift.fit_respondents(lift.Cells.from_bytes(stored)).to_bytes()
    points = lift.extrapolate(lift.Cells.from_bytes(stored), lift.RespondentFit.from_bytes(fit))
    points = lift.Extrapolation.from_bytes(points.to_bytes())
    return lift.bootstrap(lift.Cells.from_bytes(stored), points)


def test_stored_stages_equal_one_call():
    campaign = simulate_campaign(8000, failure_to_treat=0.2, cluster_size=10, weighted=True)
    settings = {"slices": SLICES, "look": lift.Look(3, 9), "spend": 100, "seed": 2**63}
    staged = through_bytes(campaign.frame, lift.LiftSpec(**campaign.settings | settings))
    direct = analyse(campaign, **settings)
    assert_same(staged, direct)
    pd.testing.assert_frame_equal(staged.contrasts, direct.contrasts)
    pd.testing.assert_frame_equal(staged.balance, direct.balance)
    assert (staged.notes, staged.diagnostics) == (direct.notes, direct.diagnostics)


@pytest.mark.parametrize("solicited", [0, 1, 10, 150])
@pytest.mark.parametrize(
    "options", [{}, {"cluster_size": 5, "failure_to_treat": 0.2}, {"family": "linear"}]
)
def test_too_few_respondents_is_a_result(solicited, options):
    campaign = simulate_campaign(3000, **options)
    frame = campaign.frame.copy()
    frame.loc[frame["solicited"].cumsum() > solicited, ["solicited", "outcome", "gap"]] = (
        False,
        None,
        None,
    )
    result = through_bytes(frame, lift.LiftSpec(**campaign.settings, slices=SLICES))
    assert set(result.table["status"]) == {"not_enough_data"}
    assert result.table[["treatment", "lift", "se", "relative_lower"]].isna().all(axis=None)
    assert headline(result)["users"] == 3000
    assert np.isfinite(list(result.diagnostics.values())).all()
    assert (result.diagnostics["converged"], result.diagnostics["incoherent_rows"]) == (1, 0)


def test_no_positives_yet_is_a_result_while_a_study_runs():
    campaign = simulate_campaign(3000, baseline=1e-9)
    assert headline(analyse(campaign, look=lift.Look(1, 28)))["status"] == "not_enough_data"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_small_odd_studies_stay_coherent(seed):
    rng = np.random.default_rng(seed)
    campaign = simulate_campaign(
        int(rng.integers(1500, 5000)),
        seed=seed,
        baseline=rng.choice([0.01, 0.3, 0.97]),
        family=rng.choice(["logistic", "logistic", "linear", "poisson"]),
        failure_to_treat=rng.choice([0, 0.005, 0.5]),
        solicited_share=rng.choice([0.3, 0.99999]),
        response_rate=rng.choice([0.4, 0.99999]),
        cluster_size=rng.choice([0, 10]),
        weighted=rng.random() < 0.5,
    )
    result = analyse(campaign, slices=SLICES, look=lift.Look(2, 5), replicates=40)
    assert result.diagnostics["converged"] == 1
    for name in ("predictions_out_of_range", "failed_replicate_share", "incoherent_rows"):
        assert result.diagnostics[name] == 0


def test_wild_extrapolation_is_counted():
    campaign = simulate_campaign(8000, family="poisson", baseline=2)
    frame = campaign.frame.copy()
    frame.loc[frame.index[~frame["solicited"]][:3], "other_ads"] = 10_000
    result = analyse(campaign, frame, covariates=["other_ads"])
    assert result.diagnostics["predictions_out_of_range"] > 0
    assert any("far beyond" in line for line in result.warnings)


@pytest.mark.parametrize("users", [2000, 30_000])
def test_replicates_fitted_together_equal_each_fitted_alone(users):
    campaign = simulate_campaign(users, baseline=0.1)
    cells = lift.group_users(campaign.frame, lift.LiftSpec(**campaign.settings, replicates=20))
    full = lift.extrapolate(cells, lift.fit_respondents(cells)).coefficients
    models, training = Models.of(cells), cells.through(1)
    weights = next(batches(cells, training.stop)).weights(training)
    together = models.refit(weights, full)
    for key, model in models.each(models.stages):
        sample = model.sample(weights, together)
        alone = [model.regression.fit(sample.replicates([b], float))[0] for b in range(20)]
        alone = np.hstack(alone)
        assert (np.abs(together[key] - alone).max(axis=1) < 0.05 * alone.std(axis=1)).all()


@pytest.mark.parametrize("size", [3, 1000, 10**6, 2**40])
def test_grouping_agrees_with_numpy(size):
    rng = np.random.default_rng(size)
    table = rng.integers(size, size=(500, 3))[rng.integers(500, size=2000)]
    ranks, rows = group(Codes(column, size) for column in table.T)
    distinct, expected = np.unique(table, axis=0, return_inverse=True)
    np.testing.assert_array_equal(ranks, expected)
    np.testing.assert_array_equal(table[rows], distinct)


def test_ranking_numbers_agrees_with_numpy():
    noise = np.random.default_rng(0).normal(size=1000)
    numbers = np.concatenate([noise, noise, 1e9 + noise, [0.0, -0.0, np.inf, -np.inf]])
    expected = np.unique(numbers, return_inverse=True)[1]
    np.testing.assert_array_equal(rank_numbers(numbers)[0], expected)


def test_fieller_limits_are_where_the_test_of_the_ratio_just_rejects():
    lift_, baseline, covariance = (
        np.array([0.03]),
        np.array([0.1]),
        np.array([[4], [-2], [3]]) * 1e-4,
    )
    for ratio in fieller(lift_, baseline, covariance, 1.3):
        variance = covariance[0] - 2 * ratio * covariance[1] + ratio**2 * covariance[2]
        assert np.abs(lift_ - ratio * baseline) == pytest.approx(1.3 * np.sqrt(variance))
    assert np.ravel(fieller(lift_, baseline / 10, covariance, 1.3)).tolist() == [-np.inf, np.inf]


def test_the_function_and_the_spec_take_the_same_keywords():
    _, *keywords = inspect.signature(lift.estimate_lift).parameters.values()
    defaults = {k.name: MISSING if k.default is k.empty else k.default for k in keywords}
    assert defaults == {field.name: field.default for field in fields(lift.LiftSpec)}


def test_the_spec_imports_nothing_heavy():
    code = "import sys; from brandlift_tasks.lift import LiftSpec; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
