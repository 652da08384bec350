"""The calibration scenarios, run briefly by the tests and in full by the benchmark."""

import zlib

import numpy as np
import pandas as pd

from brandlift_tasks.lift import estimate_lift
from brandlift_tasks.simulate.campaign import simulate_campaign

USERS = 20_000
SCENARIOS = {
    "no_effect": {"effect": 0},
    "survey_bias": {"survey_bias": 1.3, "effect": 0.4},
    "rare_outcome": {"baseline": 0.02, "users": 55_000, "solicited_share": 0.5},
    "clusters": {"cluster_size": 40},
    "weights": {"weighted": True},
    "linear": {"family": "linear", "baseline": 5, "effect": 0.4},
    "poisson": {"family": "poisson", "baseline": 1.5, "effect": 0.15},
    "unexposed_at_random": {"failure_to_treat": 0.3},
    "unexposed_hard_to_survey": {"failure_to_treat": 0.3, "unexposed": "hard_to_survey"},
    "frequency_cap": {"effect": 0, "frequency_cap": 1},
}
SLICES = ["frequency", "device", "region"]


def true_values(options, users):
    """Lift and baseline of each slice, in an audience so large that it stands for all."""
    campaign = simulate_campaign(**options | {"users": users})
    frame = campaign.frame
    truth = {("overall", "overall"): campaign.truth()}
    truth["frequency", "1"] = campaign.truth(frame["frequency"] == 1)
    truth["frequency", "2+"] = campaign.truth(frame["frequency"] > 1)
    for name in SLICES[1:]:
        truth |= {(name, v): campaign.truth(frame[name] == v) for v in frame[name].cat.categories}
    return truth


def run_scenario(name, campaigns, truth_users=2_000_000):
    """For each campaign and quantity: whether its interval covers, and its error over its SE."""
    options = {"users": USERS} | SCENARIOS[name]
    truth, errors = true_values(options, truth_users), []
    for seed in zlib.crc32(name.encode()) + np.arange(campaigns):
        campaign = simulate_campaign(**options, seed=seed)
        table = estimate_lift(campaign.frame, **campaign.settings, slices=SLICES, seed=seed).table
        for row in table.itertuples():
            if row.population not in ("raw", "all") or row.flag or np.isnan(row.lift):
                continue
            lift, baseline = truth[row.slice, row.level]
            quantity = "lift" if row.slice == "overall" else f"{row.slice} {row.level}"
            quantity = "raw difference" if row.population == "raw" else quantity
            errors.append((quantity, row.lower <= lift <= row.upper, (row.lift - lift) / row.se))
            if quantity == "lift":
                ratio, se = lift / baseline, (row.relative_upper - row.relative_lower) / 2 / 1.29
                covered = row.relative_lower <= ratio <= row.relative_upper
                errors.append(("relative lift", covered, (row.relative_lift - ratio) / se))
    return pd.DataFrame(errors, columns=["quantity", "covered", "error"])


def summarize(errors):
    return errors.groupby("quantity", sort=False, as_index=False).agg(
        campaigns=("covered", "size"), coverage=("covered", "mean"), bias=("error", "median")
    )
