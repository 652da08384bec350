"""Commands that make or inspect a workspace: init, simulate, check and forget."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from brandlift_tasks.cli.options import HERE, WorkspaceOption, day_option
from brandlift_tasks.cli.output import note
from brandlift_tasks.errors import ConfigError

STARTER = Path(__file__).parent / "starter"
FolderArgument = Annotated[Path, typer.Argument(metavar="WORKSPACE")]


def _lay_out(folder: Path) -> None:
    """Add what a workspace lacks, and overwrite nothing."""
    from brandlift_tasks.config.sources import TABLES

    for table in TABLES:
        (folder / "landing" / table).mkdir(parents=True, exist_ok=True)
    (folder / "studies").mkdir(exist_ok=True)
    for template in STARTER.iterdir():
        target = folder / ("studies" if template.suffix == ".example" else "") / template.name
        if not target.exists():
            target.write_bytes(template.read_bytes())


def init(folder: FolderArgument) -> None:
    """Make a workspace, with example settings."""
    _lay_out(folder)
    note(
        f"Made {folder}. Put your files in landing/TABLE, copy an example in studies/ to "
        "NAME.toml, then run `brandlift check`."
    )


def simulate(
    folder: FolderArgument,
    studies: Annotated[int, typer.Option(min=0, max=100_000, help="Lift studies.")] = 3,
    users: Annotated[int, typer.Option(min=100, max=50_000_000, help="Users a study.")] = 100_000,
    start: Annotated[date | None, day_option("--start", "The first day [2026-03-01].")] = None,
    days: Annotated[int, typer.Option(min=1, max=366, help="Days of ads.")] = 14,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    attribution: Annotated[bool, typer.Option(help="Add an attribution study.")] = True,
) -> None:
    """Write a workspace of simulated logs. The true effects go in truth.json."""
    from brandlift_tasks.simulate import workspace as simulated
    from brandlift_tasks.simulate.logs import Campaign

    if any(path.is_file() for path in (folder / "landing").rglob("*")) or any(
        folder.glob("studies/*.toml")
    ):
        raise ConfigError(f"{folder} already has studies or files. Simulate into a new folder.")
    start = start or Campaign.start
    _lay_out(folder)
    truth = simulated.write_lift_studies(
        folder, simulated.demo_campaigns(studies, users, start, days, seed)
    )
    if attribution:
        truth |= simulated.write_attribution_study(folder, users, start, days, seed)
    simulated.write_truth(folder, truth)
    note(f"Simulated {len(truth)} studies from {start} in {folder}.")


def check(workspace: WorkspaceOption = HERE) -> None:
    """Validate the settings, study files and files' headers. Rows are read only by a run."""
    from brandlift_tasks.config.workspace import Workspace
    from brandlift_tasks.stages.preflight import problems

    opened = Workspace(workspace)
    found = list(problems(opened))
    for problem in found:
        note(f"error: {problem}")
    if found:
        raise typer.Exit(2)
    print(f"No problems found. Studies: {len(opened.studies())}.")


def forget(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Present or gone.")],
    workspace: WorkspaceOption = HERE,
    undo: Annotated[bool, typer.Option("--undo", help="Count the files again.")] = False,
) -> None:
    """Leave landing files out of later runs. The files themselves are not touched."""
    from brandlift_tasks.config.workspace import Workspace
    from brandlift_tasks.stages.forget import forget

    for name in forget(Workspace(workspace), files, undo=undo):
        note(f"{'Restored' if undo else 'Forgot'} {name}.")
    note("Published results stay as they are until their days are run again.")
