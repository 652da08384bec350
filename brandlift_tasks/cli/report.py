"""`brandlift report`: a study's page as one file."""

from pathlib import Path
from typing import Annotated

import typer

from brandlift_tasks.cli.options import HERE, DateOption, WorkspaceOption
from brandlift_tasks.cli.output import note
from brandlift_tasks.errors import ConfigError, InputError


def _html_path(text: str) -> Path:
    """Refuse a path that cannot be written before the analysis, and not after it."""
    from brandlift_tasks.report import report_path

    try:
        return report_path(text)
    except ConfigError as error:
        raise typer.BadParameter(str(error)) from None


def _html_option(description: str, *names: str) -> typer.models.OptionInfo:
    return typer.Option(*names, parser=_html_path, metavar="FILE.html", help=description)


ReportOption = Annotated[Path | None, _html_option("Also write a report to send.", "--report")]


def report(
    study: Annotated[str, typer.Option(help="The study to report on.")],
    output: Annotated[Path, _html_option("The file to write.", "--output", "-o")],
    workspace: WorkspaceOption = HERE,
    day: DateOption = None,
) -> None:
    """Write a study's results as one HTML file for an advertiser."""
    from brandlift_tasks.config.workspace import Workspace
    from brandlift_tasks.report.render import write_study
    from brandlift_tasks.report.stored import read_page
    from brandlift_tasks.stages.status import status

    opened = Workspace(workspace)
    page = read_page(opened, study, day)
    if not page.attempts:
        days = page.published_days
        fix = f"Its latest result is for {days[-1]}." if days else "Run it with `brandlift run`."
        when = f"for {day}" if day else "yet"
        raise InputError(f"{study} has not been run {when}. {page.file_problem or fix}")
    write_study(page, output)
    note(f"Wrote {study} for {page.day} to {output}.")
    if stopped := page.stopped:
        consequence = "its figures are stale" if page.tables else "it has no figures"
        note(f"warning: {consequence}. {stopped.day} is {stopped.state}: {stopped.reason}")
    if page.final and status(opened, page.day, [study])["inputs_changed"].any():
        note(
            f"warning: its input files or study file have changed since. Run {page.day} again "
            "to restate it."
        )
    if not page.tables:
        raise typer.Exit(1)
