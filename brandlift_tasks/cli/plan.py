"""`brandlift plan`: the responses that a study needs."""

from typing import Annotated

import typer

from brandlift_tasks.cli.output import Format, FormatOption, emit
from brandlift_tasks.lift.planning import responses_needed


def plan(
    lift: Annotated[
        list[float] | None,
        typer.Option(help="The lift to detect; 0.02 is 2 points. Default: 4, 3, 2 and 1 points."),
    ] = None,
    baseline: Annotated[float, typer.Option(help="The positive rate without the ad.")] = 0.5,
    treatment_share: Annotated[
        list[float] | None,
        typer.Option(help="The treatment arm's share of users. Default: both 0.7 and 0.5."),
    ] = None,
    confidence: Annotated[float, typer.Option(help="Of the study's intervals.")] = 0.8,
    power: Annotated[float, typer.Option(help="The chance of detecting the lift.")] = 0.8,
    form: FormatOption = Format.table,
) -> None:
    """Print the responses needed to detect a lift. They count both arms together."""
    import pandas as pd

    rows = []
    for share in treatment_share or (0.7, 0.5):
        for size in lift or (0.04, 0.03, 0.02, 0.01):
            study = {
                "baseline": baseline,
                "treatment_share": share,
                "confidence": confidence,
                "power": power,
            }
            needed = responses_needed(size, **study)
            # Two digits are as many as a plan can promise, and are how vendors publish it.
            about = round(needed, 2 - len(str(needed)))
            rows.append({"lift": size, **study, "responses_needed": needed, "about": about})
    emit(pd.DataFrame(rows), form)
