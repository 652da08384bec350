"""How often the gates block or warn on healthy studies of mixed size, effect, split and age."""

import sys
from collections import Counter
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.simulate.logs import Campaign
from brandlift_tasks.simulate.workspace import write_lift_studies
from brandlift_tasks.store.outcomes import read_details, read_outcomes
from tests.workspaces import FINAL, run_stages


def main(count: int = 1000) -> None:
    rng = np.random.default_rng(0)
    campaigns = [
        Campaign(
            f"study-{number}",
            users=int(np.exp(rng.uniform(np.log(1_000), np.log(40_000)))),
            effect=rng.choice([0, 0.1, 0.4]),
            start=FINAL - timedelta(days=int(rng.integers(0, 24))),
            treatment_share=rng.choice([0.5, 0.7, 0.9]),
            unserved_share=rng.choice([0, 0.08, 0.3]),
        )
        for number in range(count)
    ]
    with TemporaryDirectory() as folder:
        write_lift_studies(Path(folder), campaigns, "parquet")
        for problem in run_stages(Path(folder), FINAL).values():
            print(problem)
        store = Workspace(folder).store
        outcomes = read_outcomes(store)
        warned = Counter(
            check
            for detail in read_details(store, outcomes)
            for check in {f.check for f in detail.findings if f.result == "warned"}
        )
    print(f"States: {dict(Counter(outcomes['state']))}\nStudies warned, by check: {dict(warned)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
