"""How often the headline answers, and how often its 80% interval then covers the truth.

python -m benchmarks.attribution_calibration [--runs N] [PART OF A SCENARIO'S NAME]
"""

import argparse

import pandas as pd

from brandlift_tasks.attribution import HEADLINE, attribute
from brandlift_tasks.simulate.paths import ChannelModel, simulate_paths


def scenario(auctions=2, win_rate=0.4, effect=0.5, users=10_000, **settings) -> dict:
    channels = {"display": ChannelModel(auctions, win_rate, effect)}
    defaults = {"activity_spread": 0, "scores": False, "window": "30d"}
    return {"users": users, "channels": channels, **defaults, **settings}


BIDS = {"scores": True, "bids_follow_value": 0.8}
SHORT_PATHS = {
    "No effect": scenario(effect=0),
    "An effect": scenario(),
    "Hidden activity, no effect": scenario(effect=0, activity_spread=0.7),
    "Hidden activity": scenario(activity_spread=0.7),
    "Bids follow value, no effect": scenario(effect=0, **BIDS),
    "Bids follow value": scenario(**BIDS),
    "7-day window": scenario(auctions=6, days=28, window="7d", activity_spread=0.5),
}
LARGE = {"200,000 users, bids follow value, no effect": scenario(effect=0, users=200_000, **BIDS)}
LONG_PATHS = {
    "10 auctions, 10% won": scenario(10, 0.1, users=5_000, activity_spread=0.5),
    "10 auctions, 40% won": scenario(10, users=5_000),
    "10 auctions, 40% won, hidden activity": scenario(10, users=5_000, activity_spread=0.5),
    "30 auctions, 10% won": scenario(30, 0.1, users=3_000, activity_spread=0.5),
    "30 auctions, 40% won": scenario(30, users=2_000),
    "30 auctions, 40% won, 1-day window": scenario(30, users=3_000, window="1d"),
    "100 auctions, 2% won": scenario(100, 0.02, users=1_500, activity_spread=0.5),
    "100 auctions, 40% won": scenario(100, users=1_000),
}


def calibrate(settings: dict, runs: int) -> dict:
    rows = []
    for seed in range(runs):
        log = simulate_paths(seed=seed, **settings)
        result = attribute(log.events, window=settings["window"], methods=[HEADLINE], seed=seed)
        rows.append({**result.table.iloc[0], "truth": log.truth["display"]})
    table = pd.DataFrame(rows)
    answered = table.query("status == 'ok'")
    error = answered["incremental"] - answered["truth"]
    return {
        "runs": runs,
        "answered": len(answered) / runs,
        "not_enough_data": (table["status"] == "not_enough_data").mean(),
        "covered": answered["truth"].between(answered["lower"], answered["upper"]).mean(),
        "too_high": (answered["lower"] > answered["truth"]).mean(),
        "mean_truth": table["truth"].mean(),
        "mean_error": error.mean(),
        "mean_error_se": error.sem(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="")
    parser.add_argument("--runs", type=int)
    options = parser.parse_args()
    for scenarios, runs in ((SHORT_PATHS, 500), (LARGE, 100), (LONG_PATHS, 200)):
        for name, settings in scenarios.items():
            if options.name in name:
                figures = calibrate(settings, options.runs or runs)
                print(f"{name:45}", *(f"{k} {v:.3g} " for k, v in figures.items()), flush=True)
