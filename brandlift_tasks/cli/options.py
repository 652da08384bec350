"""Options that several commands share."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from brandlift_tasks.errors import ConfigError


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a day. Write it as 2026-03-28.") from None


def day_option(name: str, description: str) -> typer.models.OptionInfo:
    return typer.Option(name, parser=_day, metavar="YYYY-MM-DD", help=description)


WorkspaceOption = Annotated[Path, typer.Option("--workspace", "-w", help="The workspace's folder.")]
DateOption = Annotated[date | None, day_option("--date", "The day; by default the latest.")]
ToOption = Annotated[date | None, day_option("--to", "The last day of a range from --date.")]
StudiesOption = Annotated[
    list[str] | None,
    typer.Option("--study", metavar="NAME", help="Only this study. May be repeated."),
]
HERE = Path()


def last_day(first: date | None, to: date | None) -> date | None:
    if first and to and to < first:
        raise ConfigError(f"--to {to} is before --date {first}. Swap them.")
    return to or first
