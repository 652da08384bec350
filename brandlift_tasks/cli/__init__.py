"""The `brandlift` command. Command modules import heavy libraries inside their functions."""

import sys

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


def main() -> None:
    try:
        app()
    except (BrandliftError, OSError) as error:
        note(f"error: {error}")
        sys.exit(2)
