"""Commands that drive the real DAGs: run and demo."""

from __future__ import annotations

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

    from brandlift_tasks.config.workspace import Workspace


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
    kinds = sorted({study.kind for study in workspace.studies(names).values()}, reverse=True)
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
    if outcomes.empty and succeeded:
        note("No study is live on those days. Check `start` and `end` in the study files.")
    note(f"Airflow's log: {log}")
    return outcomes, succeeded


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[WORKSPACE]")] = Path("demo"),
) -> None:
    """Simulate a workspace, run the real DAGs, and print the estimates beside the truth."""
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
        print("\nBrand lift, with 80% intervals. The headline is `all`.\n")
        shown = ["study", "question", "population", "truth", "lift", "lower", "upper", "status"]
        emit(lift, Format.table, shown)
    credit = read_results(workspace.store, "attribution", day, day, list(truth))
    if not credit.empty:
        pairs = zip(credit["study"], credit["channel"], strict=True)
        credit["truth"] = [truth[name].get(channel) for name, channel in pairs]
        print(
            "\nIncremental conversions, with 80% intervals. The headline is `udda_ni_weighted`.\n"
        )
        shown = ["study", "channel", "method", "truth", "incremental", "lower", "upper", "status"]
        emit(credit, Format.table, shown)
    raise typer.Exit(0 if succeeded else 1)
