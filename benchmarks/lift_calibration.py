"""Do 80% intervals cover the truth 80% of the time? Simulated campaigns, scenario by scenario.

    python -m benchmarks.lift_calibration [--campaigns 2000] [--cache FOLDER] [SCENARIO ...]

With a cache, finished scenarios are read back, and those named on the command line are rerun.
"""

import argparse
from pathlib import Path

import pandas as pd

from tests.lift.calibration import SCENARIOS, run_scenario, summarize


def measure(campaigns: int = 2000, cache: Path | None = None, rerun: tuple = ()) -> pd.DataFrame:
    """A row for each scenario and quantity: coverage, and median bias in standard errors."""
    summaries = []
    for name in SCENARIOS:
        saved = cache / f"{name}-{campaigns}.parquet" if cache else None
        if saved and saved.exists() and name not in rerun:
            errors = pd.read_parquet(saved)
        elif rerun and name not in rerun:
            continue
        else:
            errors = run_scenario(name, campaigns)
            if saved:
                saved.parent.mkdir(parents=True, exist_ok=True)
                errors.to_parquet(saved)
        summaries.append(summarize(errors).assign(scenario=name))
    return pd.concat(summaries).set_index("scenario").reset_index()


def overview(summary: pd.DataFrame) -> pd.DataFrame:
    """A row a scenario, as in docs/lift-methods.md. Slices show their range and worst bias."""

    def cell(rows: pd.DataFrame) -> str:
        low, high = (f"{100 * share:.1f}" for share in rows["coverage"].agg(["min", "max"]))
        worst = max(rows["bias"], key=abs)
        return f"{low if low == high else f'{low}-{high}'} ({worst:+.2f})"

    sliced = ~summary["quantity"].isin(["lift", "relative lift", "raw difference"])
    kind = summary["quantity"].mask(sliced, "slices")
    cells = summary.groupby(["scenario", kind], sort=False).apply(cell, include_groups=False)
    return cells.unstack(sort=False).reset_index()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=", ".join(SCENARIOS))
    parser.add_argument("--campaigns", type=int, default=2000)
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    table = measure(arguments.campaigns, arguments.cache, tuple(arguments.scenarios))
    print(table.to_string(index=False, float_format="{:.3f}".format), end="\n\n")
    print(overview(table).to_string(index=False))
