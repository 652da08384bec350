"""The `brandlift` command. Command modules import heavy libraries inside their functions."""

import sys
from typing import Annotated

import typer

from brandlift_tasks.cli import attribute, lift, plan, report, results, run, setup, up, validate
from brandlift_tasks.cli.output import note
from brandlift_tasks.errors import BrandliftError

app = typer.Typer(
    help="Measure what online ads cause.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    *(setup.init, setup.simulate, run.demo, setup.check, run.run, up.up),
    *(results.results, results.status, report.report, results.extract, setup.forget),
    *(lift.lift, plan.plan, attribute.attribute, validate.validate),
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"brandlift {version('brandlift')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except (BrandliftError, OSError) as error:
        if isinstance(error, OSError) and error.filename and error.strerror:
            note(f"error: {error.filename}: {error.strerror}.")
        else:
            note(f"error: {error}")
        sys.exit(2)
