"""A brand-lift experiment as one row a user, with each user's true rates beside it."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from brandlift_tasks.lift.spec import FamilyName

AGES = ("18-24", "25-34", "35-44", "45-54", "55-64", "65+", "unknown")
GENDERS = ("female", "male", "unknown")
DEVICES = ("desktop", "mobile", "tablet")
REGIONS = ("east", "north", "south", "west")
COVARIATES = ("age", "gender", "device", "log1p(frequency)", "log1p(other_ads)")


class Truth(NamedTuple):
    lift: float
    baseline: float


@dataclass(frozen=True)
class Campaign:
    """`frame` is what an analyst has, and `settings` are the keywords that analyse it.

    `hidden` has each user's expected outcome without the ad and with it, and whether the ad
    would reach them.
    """

    frame: pd.DataFrame
    hidden: pd.DataFrame
    settings: dict[str, Any]

    def truth(self, rows: Any = True) -> Truth:
        """The ad's effect on those users among `rows` whom it would reach."""
        weight = (self.hidden["reachable"] & rows) * self.frame.get("weight", 1.0)
        without, with_ad = np.average(self.hidden[["without", "with_ad"]], axis=0, weights=weight)
        return Truth(float(with_ad - without), float(without))


def simulate_campaign(
    users: int = 20_000,
    *,
    seed: int = 0,
    baseline: float = 0.3,
    effect: float = 0.25,
    family: FamilyName = "logistic",
    solicited_share: float = 0.3,
    response_rate: float = 0.4,
    survey_bias: float = 1.0,
    treatment_share: float = 0.7,
    failure_to_treat: float = 0.0,
    unexposed: Literal["random", "hard_to_survey"] = "random",
    cluster_size: int | None = None,
    weighted: bool = False,
    frequency_cap: int | None = None,
) -> Campaign:
    """Younger, more often reached and more recently reached users have more lift.

    `effect` is a typical user's, on the scale of the family's link. `survey_bias` is how strongly
    active users are solicited more, and younger and recently reached users answer more; the two
    survey rates are approximate. Region changes the lift too, and is left out of the model.
    """
    rng = np.random.default_rng(seed)

    def chance(probability: Any) -> np.ndarray:
        return rng.random(users) < probability

    def pick(*shares: float) -> np.ndarray:
        return np.searchsorted(np.cumsum(shares)[:-1], rng.random(users)).astype(np.int8)

    age, region = pick(0.2, 0.22, 0.18, 0.14, 0.1, 0.08, 0.08), pick(0.25, 0.25, 0.25, 0.25)
    gender, device = pick(0.45, 0.45, 0.1), pick(0.3, 0.6, 0.1)
    activity = rng.standard_normal(users)
    other_ads = rng.poisson(np.exp(1.5 + 0.6 * activity))
    frequency = 1 + rng.poisson(np.exp(-0.3 + 0.5 * activity))
    gap = rng.integers(1, 8, users)
    older = np.array([-1, -0.6, -0.2, 0.2, 0.6, 1, 0])[age]
    busy, often, late = np.log1p(other_ads) - 1.7, np.log1p(frequency) - 1, np.log1p(gap) - 1.5

    level = 0.3 * older + 0.4 * busy + 0.5 * often + 0.15 * (device == 0)
    strength = 0.6 - 0.6 * older + 0.8 * (frequency > 1) - 0.5 * late + 0.4 * (region == 0)
    columns: dict[str, Any] = {}
    treated = chance(treatment_share)
    if cluster_size:
        clusters = max(users // cluster_size, 1)
        columns["cluster"] = cluster = rng.integers(clusters, size=users)
        treated = (rng.random(clusters) < treatment_share)[cluster]
        level += rng.normal(0, 0.5, clusters)[cluster]
    if weighted:
        # Keen users are oversampled four to one, and nothing but the weight says who they are.
        keen = chance(0.5)
        columns["weight"] = np.where(keen, 0.4, 1.6) * rng.uniform(0.7, 1.3, users)
        strength *= np.where(keen, 2.0, 0.75)
    without, with_ad = (_mean(family, baseline, level + z * effect * strength) for z in (0, 1))

    reachable = ~chance(failure_to_treat)
    ease = np.where(reachable | (unexposed == "random"), 1, 0.35)
    solicited = chance(expit(logit(solicited_share) + survey_bias * (0.8 * busy + often)))
    responded = solicited & chance(
        ease * expit(logit(response_rate) + survey_bias * (-older - late))
    )
    mean = np.where(treated & reachable, with_ad, without)[responded]
    outcome = np.full(users, np.nan)
    outcome[responded] = _draw(family, mean, rng)
    if failure_to_treat:
        columns["exposed"] = treated & reachable
    if frequency_cap:
        frequency = np.where(treated, np.minimum(frequency, frequency_cap), frequency)

    frame = pd.DataFrame(
        {
            "arm": pd.Categorical.from_codes(treated.astype(np.int8), ["control", "treatment"]),
            "solicited": solicited,
            "outcome": outcome,
            "age": pd.Categorical.from_codes(age, AGES),
            "gender": pd.Categorical.from_codes(gender, GENDERS),
            "device": pd.Categorical.from_codes(device, DEVICES),
            "region": pd.Categorical.from_codes(region, REGIONS),
            "frequency": frequency,
            "other_ads": other_ads,
            "gap": np.where(solicited, gap, np.nan),
            **columns,
        }
    )
    settings = {
        "arm": "arm",
        "treated": "treatment",
        "outcome": "outcome",
        "solicited": "solicited",
        "covariates": COVARIATES,
        "solicited_covariates": ("log1p(gap)",),
        "only_if_balanced": ("frequency", "gap"),
        "buckets": {"frequency": (1, 2)},
        "family": family,
        **{role: role for role in columns},
    }
    hidden = pd.DataFrame({"without": without, "with_ad": with_ad, "reachable": reachable})
    return Campaign(frame, hidden, settings)


def _mean(family: FamilyName, baseline: float, shift: np.ndarray) -> np.ndarray:
    if family == "logistic":
        return expit(logit(baseline) + shift)
    return baseline * np.exp(shift) if family == "poisson" else baseline + shift


def _draw(family: FamilyName, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if family == "logistic":
        return rng.random(len(mean)) < mean
    if family == "poisson":
        # Real counts are overdispersed, which the intervals must not assume away.
        return rng.poisson(mean * rng.gamma(2, 0.5, len(mean)))
    return mean + rng.normal(0, 2, len(mean))
