"""Redraw docs/images/attribution-scenarios.png, after Figure 2 of the near-impressions paper.

python -m benchmarks.attribution_figure [USERS]
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from brandlift_tasks.attribution import HEADLINE, attribute
from brandlift_tasks.simulate.dass import SCENARIOS, simulate_dass

IMAGE = Path(__file__).resolve().parents[1] / "docs" / "images" / "attribution-scenarios.png"
EFFECTS = (0, 0.25, 0.5, 0.75, 1)
# Label, colour and marker.
STYLES = {
    HEADLINE: ("udda_ni_weighted, 80% interval", "#0072b2", "o"),
    "udda_ni": ("udda_ni", "#e69f00", "s"),
    "udda": ("udda with censored users", "#009e73", "^"),
    "last_touch": ("last_touch", "#cc79a7", "D"),
}


def estimates(scenario, users: int) -> pd.DataFrame:
    tables = []
    for seed, effect in enumerate(EFFECTS):
        log = simulate_dass(scenario, effect=effect, users=users, seed=seed)
        table = attribute(log.events, censored_users=log.censored_users).table
        tables.append(table.assign(effect=effect, truth=log.truth))
    return pd.concat(tables)


def draw(users: int) -> None:
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True)
    for axes, (scenario, title) in zip(panels.flat, SCENARIOS.items(), strict=True):
        table = estimates(scenario, users)
        for method, (label, colour, marker) in STYLES.items():
            rows = table[table["method"] == method]
            axes.plot(EFFECTS, rows["incremental"], color=colour, marker=marker, ms=4, label=label)
            if method == HEADLINE:
                axes.fill_between(
                    EFFECTS, rows["lower"], rows["upper"], color=colour, alpha=0.2, lw=0
                )
        axes.plot(EFFECTS, rows["truth"], "k--", label="truth")
        axes.set(title=title, xticks=EFFECTS)
        axes.xaxis.set_major_formatter("{x:.0%}")
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
    figure.supxlabel(
        "Ad effect: rise in an exposed user's chance to search, visit or convert", size=10
    )
    figure.supylabel("Incremental conversions", size=10)
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside upper center",
        ncols=5,
        frameon=False,
        fontsize=9,
    )
    figure.savefig(IMAGE, dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    draw(int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000)
