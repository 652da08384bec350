"""The same users give the same result however they are written down, or else a clear error."""

import numpy as np
import pandas as pd
import pytest

from brandlift_tasks.errors import ConfigError, InputError
from brandlift_tasks.lift import estimate_lift
from brandlift_tasks.simulate.campaign import simulate_campaign
from tests.lift.helpers import ROLES, analyse, assert_same, counted, headline

SLICES = ["age", "frequency", "region", "gap", "device:mutation"]


def shuffled(frame):
    return frame.sample(frac=1, random_state=1)


def as_text(frame):
    return frame.astype("str")


def as_objects(frame):
    return frame.astype(object)


def as_nullable(frame):
    return frame.convert_dtypes()


def as_arrow(frame):
    return as_text(frame).convert_dtypes(dtype_backend="pyarrow")


def as_categories_reversed_with_one_unused(frame):
    text = as_text(frame)
    return text.apply(lambda c: pd.Categorical(c, ["unused", *sorted(set(c.dropna()))[::-1]]))


def as_typed_by_hand(frame):
    messy = as_text(frame).fillna(" ")
    messy["solicited"] = np.where(frame["solicited"], " YES", "n")
    messy["outcome"] = frame["outcome"].map({1: "True", 0: "no "})
    messy["arm"] = messy["arm"].str.upper() + " "
    messy.loc[::2, "region"] = " " + messy["region"]
    return messy.rename(columns=lambda name: f" {name.title()}")


@pytest.mark.parametrize(
    "options", [{}, {"weighted": True, "cluster_size": 9, "failure_to_treat": 0.2}]
)
@pytest.mark.parametrize(
    "rewrite",
    [
        shuffled,
        as_text,
        as_objects,
        as_nullable,
        as_arrow,
        as_categories_reversed_with_one_unused,
        as_typed_by_hand,
    ],
)
def test_spelling_and_order_change_nothing(options, rewrite):
    campaign = simulate_campaign(5000, **options)
    campaign.frame["score"] = np.random.default_rng(0).normal(size=5000)
    settings = {"slices": SLICES, "strata": "device", "replicates": 20}
    settings["covariates"] = [*campaign.settings["covariates"], "score"]
    assert_same(
        analyse(campaign, rewrite(campaign.frame), **settings), analyse(campaign, **settings)
    )


@pytest.mark.parametrize("seed", range(4))
def test_counted_rows_equal_the_expanded_frame(seed):
    campaign = simulate_campaign(
        8000, seed=seed, failure_to_treat=0.1, cluster_size=20 * (seed % 2)
    )
    frame = campaign.frame.assign(weight=1.0 + campaign.frame["other_ads"] % 2 * (seed // 2))
    frame = frame.drop(columns=["other_ads", "gender"])
    grouped = frame.value_counts(dropna=False).reset_index()
    settings = {"covariates": ["age", "device", "frequency"], "slices": SLICES, "weight": "weight"}
    assert (grouped["count"] > 1).any()
    assert_same(
        analyse(campaign, grouped, count="count", **settings), analyse(campaign, frame, **settings)
    )


def test_the_scale_of_weights_and_the_names_of_levels_do_not_matter():
    campaign = simulate_campaign(5000, weighted=True)
    frame, expected = campaign.frame, analyse(campaign)
    assert_same(analyse(campaign, frame.assign(weight=frame["weight"] * 1000)), expected)
    renamed = analyse(campaign, frame.assign(device=frame["device"].str[::-1]))
    np.testing.assert_allclose(renamed.table["lift"], expected.table["lift"], atol=1e-9)


def test_a_covariate_is_used_only_where_it_is_known():
    campaign = simulate_campaign(5000)
    frame = campaign.frame.assign(
        age=campaign.frame["age"].where(campaign.frame["outcome"].notna())
    )
    result = analyse(campaign, frame, covariates=["age", "gap"], solicited_covariates=())
    scopes = {"covariates": (), "solicited_covariates": "gap", "respondent_covariates": "age"}
    assert_same(result, analyse(campaign, frame, **scopes))
    assert any("known only for respondents" in line for line in result.notes)


def test_the_seed_changes_only_the_draws():
    campaign = simulate_campaign(3000)
    first, second = (headline(analyse(campaign, seed=seed)) for seed in (2**64 - 1, -5))
    assert first["lift"] == second["lift"]
    assert first["se"] != second["se"]


def test_positive_choices_and_multi_select_answers():
    answers = ["Acme", "zeta; ACME ", "Acme Plus", "Bolt, Inc.|Zeta", "None", "NA", None]
    frame = pd.DataFrame({"arm": ["treatment"] * 700 + ["control"] * 700, "outcome": answers * 200})
    result = estimate_lift(frame, **ROLES, positive=["acme", "Bolt, Inc.", "Acne"])
    assert headline(result)[["treatment", "n_treatment"]].tolist() == pytest.approx([0.6, 500])
    assert result.warnings == ["No answer matches the positive 'Acne'."]


def test_other_arms_and_rows_without_an_arm_are_reported():
    rows = [("treatment", 100, 0.5), ("control", 100, 0.4), ("other", 30, 0.5), (None, 8, 0.5)]
    result = estimate_lift(counted(*rows), **ROLES, control="Control", count="count")
    assert headline(result)[["lift", "users"]].tolist() == pytest.approx([0.1, 200])
    assert result.warnings == ["8 users have no arm and are left out."]
    assert "30 users in other arms are left out." in result.notes


def first_row(value):
    return lambda name: lambda frame: frame[name].astype(object).mask(frame.index == 0, value)


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({}, {"outcome": "outcom"}, "no column 'outcom'. Did you mean 'outcome'"),
        ({}, {"treated": "exposed"}, "treatment arm is empty.*'control', 'treatment'"),
        ({"arm": "treatment"}, {}, "control arm is empty"),
        ({"arm": first_row("third")("arm")}, {}, "--control"),
        ({"outcome": lambda f: f["outcome"] * 0}, {}, "never varies"),
        ({"outcome": lambda f: f["outcome"] * 3}, {}, "'3'.*poisson or linear"),
        ({"outcome": lambda f: -f["outcome"]}, {"family": "poisson"}, "negative values"),
        ({"outcome": lambda f: f["outcome"].map(lambda y: [y])}, {}, "holds lists"),
        ({"w": -1.0}, {"weight": "w"}, "'w' is negative"),
        ({"w": np.nan}, {"weight": "w"}, "'w' is empty"),
        ({"n": 1.5}, {"count": "n"}, "not a whole number"),
        ({"c": None}, {"cluster": "c"}, "'c' is empty"),
        ({"seen": False}, {"exposed": "seen"}, "No treatment user"),
        ({"solicited": "maybe"}, {}, "yes/no.*'maybe'"),
        ({"solicited": False}, {}, "have an outcome but are not marked"),
        ({"other_ads": first_row("many")("other_ads")}, {"covariates": ["other_ads"]}, "'many'"),
        ({"x": lambda f: f.index.map("{},5".format)}, {"covariates": ["x"]}, "plain numbers"),
        ({"x": np.inf}, {"covariates": ["x"]}, "plain numbers"),
        ({}, {"covariates": ["log(other_ads)"]}, "needs values above 0"),
        ({}, {"covariates": ["log(device)"]}, "plain numbers"),
        (
            {"x": lambda f: f["frequency"].where(f["arm"] == "treatment")},
            {"covariates": ["x"]},
            "varies only in the treatment arm",
        ),
        (
            {"x": lambda f: f.index},
            {"covariates": ["x"], "categorical": ["x"], "min_level_respondents": 1},
            "columns, and the limit is 1,000",
        ),
    ],
)
def test_bad_data_names_the_cause(columns, settings, message):
    campaign = simulate_campaign(5000)
    with pytest.raises(InputError, match=message):
        analyse(campaign, campaign.frame.assign(**columns), **settings)


def test_an_empty_frame_names_the_cause():
    campaign = simulate_campaign(100)
    with pytest.raises(InputError, match="arm is empty"):
        analyse(campaign, campaign.frame[:0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slices": ["region:mutation"]}, "mutation slice needs 'region' in the model"),
        ({"slices": ["region:residul"]}, "Did you mean 'residual'"),
        ({"slices": ["Arm"]}, "is the arm column"),
        ({"family": "logit"}, "Unknown family"),
        ({"confidence": 80}, "between 0 and 1"),
        ({"replicates": 10**6}, "from 10 to 10,000"),
        ({"buckets": {"x": [2, 1]}}, "rising lower edges"),
        ({"covariates": ["log(x)"], "categorical": ["x"]}, "is categorical"),
        ({"spend": -1}, "zero or more"),
    ],
)
def test_bad_settings_name_the_cause(settings, message):
    with pytest.raises(ConfigError, match=message):
        estimate_lift(pd.DataFrame(), **ROLES, **settings)
