"""Each method against simulated ghost-ad experiments, as in section 3.2 of the paper.

python -m benchmarks.attribution_experiments [EXPERIMENTS]
"""

import sys

import numpy as np
import pandas as pd

from brandlift_tasks.attribution import attribute
from brandlift_tasks.attribution.validation import CRITICAL, validate
from brandlift_tasks.simulate.ghost_ads import simulate_ghost_ads
from brandlift_tasks.simulate.paths import ChannelModel


def compare(experiments: int) -> pd.DataFrame:
    random, tables = np.random.default_rng(0), []
    for study in range(experiments):
        experiment = simulate_ghost_ads(
            users=int(10 ** random.uniform(3.7, 5)),
            seed=study,
            model=ChannelModel(auctions=2, win_rate=0.4, effect=max(0, random.uniform(-0.2, 1))),
            conversions=10 ** random.uniform(-1.5, -0.7),
        )
        # The controls of the observational methods come from the test arm alone.
        table = attribute(experiment.test_arm.events, seed=study).table
        z = (table["incremental"] - experiment.test_arm.truth["display"]) / table["se"]
        tables.append(
            table.assign(
                study=study, experiment=experiment.estimate, experiment_se=experiment.se, z=z
            )
        )
    results = pd.concat(tables)
    against_truth = results.groupby("method")["z"].agg(
        median_abs_z=lambda z: z.abs().median(), z_within=lambda z: (z.abs() < CRITICAL).mean()
    )
    return validate(results).methods.join(against_truth, on="method")


if __name__ == "__main__":
    print(compare(int(sys.argv[1]) if len(sys.argv) > 1 else 178).round(2).to_string(index=False))
