"""Commands that drive the real DAGs: run and demo."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brandlift_tasks.cli.options import (
    HERE,
    StudiesOption,
    ToOption,
    WorkspaceOption,
    day_option,
    last_day,
)
from brandlift_tasks.cli.output import Format, emit, note
from brandlift_tasks.errors import ConfigError

if TYPE_CHECKING:
    import pandas as pd

    from brandlift_tasks.config.studies import Study
    from brandlift_tasks.config.workspace import BrokenStudy, Workspace

_MAX_NAMED = 3
_LIFT_HEADING = """
Brand lift, with 80% intervals: one in five should miss the truth. A lift of 0.05 is 5 points.
The headline is `all`. The rows above it correct for less, and `raw` for nothing.
"""
_ATTRIBUTION_HEADING = """
Incremental conversions, with 80% intervals. The headline is `udda_ni_weighted`.
The other methods are there to compare with, and are biased on these logs.
"""


def run(
    day: Annotated[date, day_option("--date", "The day to analyse, or the first of a range.")],
    workspace: WorkspaceOption = HERE,
    to: ToOption = None,
    study: StudiesOption = None,
) -> None:
    """Run the daily DAGs on an embedded Airflow, with no scheduler."""
    from brandlift_tasks.config.workspace import Workspace

    outcomes, succeeded = _run_days(
        Workspace(workspace), day, last_day(day, to) or day, study or []
    )
    if not outcomes.empty:
        emit(outcomes, Format.table, ["study", "date", "state", "stage"])
    raise typer.Exit(0 if succeeded else 1)


def _run_days(
    workspace: Workspace, first: date, last: date, names: list[str]
) -> tuple[pd.DataFrame, bool]:
    """The outcomes of these runs, and whether every run succeeded. Problems are printed."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    from brandlift_tasks.orchestration.embedded import run_dags
    from brandlift_tasks.store.files import new_id
    from brandlift_tasks.store.outcomes import read_outcomes

    workspace.require_over(last)
    studies = workspace.studies(names)
    kinds = sorted({study.kind for study in studies.values()}, reverse=True)
    if not kinds:
        raise ConfigError(f"{workspace.root} has no studies. Add one as studies/NAME.toml.")
    days = [first + timedelta(days=number) for number in range((last - first).days + 1)]
    runs = [(kind, day) for day in days for kind in kinds]
    log = workspace.root / ".brandlift" / "logs" / f"{new_id()}.log"
    console = Console(stderr=True)
    states = {}
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        progress = bar.add_task("Starting Airflow", total=len(runs))
        for event in run_dags(workspace, runs, names, log):
            text = f"{event.dag_id} {event.day}: {event.state or event.task}"
            bar.update(progress, description=text, advance=bool(event.state))
            if event.state or not console.is_terminal:
                note(text)
            if event.state:
                states[event.run_id] = event.state

    outcomes = read_outcomes(workspace.store, first, last)
    outcomes = outcomes[outcomes["run_id"].isin(states)]
    for row in outcomes.itertuples():
        for warning in row.warnings:
            note(f"warning: {row.study} {row.date}: {warning}")
        if row.state != "published":
            note(f"{row.state}: {row.study} {row.date} at {row.stage}: {row.reason}")
    succeeded = set(states.values()) == {"success"}
    _note_left_out(studies, days)
    note(f"Airflow's log: {log}")
    return outcomes, succeeded


def _note_left_out(studies: Mapping[str, Study | BrokenStudy], days: list[date]) -> None:
    """Name the studies that are live on none of the days, and the days to run in their place."""
    from brandlift_tasks.config.workspace import BrokenStudy

    left_out = [
        (name, study)
        for name, study in studies.items()
        if not isinstance(study, BrokenStudy) and not any(map(study.is_live, days))
    ]
    left_out.sort(key=lambda pair: pair[1].start, reverse=True)
    for name, study in left_out[:_MAX_NAMED]:
        final = f" and is final on {study.final_day}" if study.final_day else ""
        note(f"not run: {name} is not live on those days. It starts on {study.start}{final}.")
    if len(left_out) > _MAX_NAMED:
        note(f"not run: {len(left_out) - _MAX_NAMED:,} more that are not live on those days.")


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[WORKSPACE]")] = Path("demo"),
) -> None:
    """Run the real DAGs on simulated logs, and show the truth too."""
    from brandlift_tasks.cli.setup import simulate
    from brandlift_tasks.config.workspace import BrokenStudy, Workspace
    from brandlift_tasks.simulate.workspace import TRUTH_FILE, read_truth
    from brandlift_tasks.store.results import read_results

    if not (folder / TRUTH_FILE).exists():
        simulate(folder)
    workspace, truth = Workspace(folder), read_truth(folder)
    studies = [s for s in workspace.studies().values() if not isinstance(s, BrokenStudy)]
    day = min([workspace.yesterday(), *(study.final_day for study in studies if study.final_day)])
    _, succeeded = _run_days(workspace, day, day, [])

    lift = read_results(workspace.store, "lift", day, day, list(truth))
    if not lift.empty:
        lift = lift[lift["slice"] == "overall"]
        wanted = zip(lift["study"], lift["question"], lift["population"], strict=True)
        # The raw difference stands in for no population of its own, so it is held to the audience.
        lift["truth"] = [truth[s][q].get(p, truth[s][q]["all"]) for s, q, p in wanted]
        print(_LIFT_HEADING)
        shown = ["study", "question", "population", "truth", "lift", "lower", "upper", "status"]
        emit(lift, Format.table, shown)
    credit = read_results(workspace.store, "attribution", day, day, list(truth))
    if not credit.empty:
        pairs = zip(credit["study"], credit["channel"], strict=True)
        credit["truth"] = [truth[name].get(channel) for name, channel in pairs]
        print(_ATTRIBUTION_HEADING)
        shown = ["study", "channel", "method", "truth", "incremental", "lower", "upper", "status"]
        emit(credit, Format.table, shown)
    note(f"\nTo see these as pages with charts: brandlift up -w {shlex.quote(str(folder))}")
    raise typer.Exit(0 if succeeded else 1)
