"""Results go to standard output; everything else goes to standard error."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import pandas as pd


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="csv and json carry every column.")]
_CONVERSIONS = ("truth", "incremental", "se", "lower", "upper")


def printable(text: str) -> str:
    """Users' text must not carry escape sequences to a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


def emit(table: pd.DataFrame, form: Format, columns: Sequence[str] | None = None) -> None:
    """Print a result. The table for people shows only `columns`."""
    from brandlift_tasks import export

    if form is Format.csv:
        print(export.to_csv(table), end="")
    elif form is Format.json:
        print(export.to_json(table))
    elif table.empty:
        note("Nothing to show.")
    else:
        shown = table[list(columns or table.columns)]
        counts = dict.fromkeys(_CONVERSIONS if "channel" in shown else (), _count)
        text = shown.to_string(index=False, na_rep="", float_format=_figure, formatters=counts)
        print(printable(text))


def _count(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2f}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4f}"
