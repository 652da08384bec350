"""Commands that read the store: results, status and extract."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from brandlift_tasks.cli.options import (
    HERE,
    DateOption,
    StudiesOption,
    ToOption,
    WorkspaceOption,
    last_day,
)
from brandlift_tasks.cli.output import Format, FormatOption, emit, note, printable

TableName = Literal[
    "lift", "contrasts", "balance", "funnel", "attribution", "thresholds", "strata", "channels"
]
_SHOWN = {
    "lift": "question population slice level lift lower upper n_treatment n_control status",
    "attribution": "channel method incremental lower upper exposed_users matched_share status",
}
_OUTPUT_HELP = "A .parquet or .csv file to write."


def results(
    workspace: WorkspaceOption = HERE,
    kind: Annotated[TableName, typer.Option(help="The table to show.")] = "lift",
    day: DateOption = None,
    to: ToOption = None,
    study: StudiesOption = None,
    history: Annotated[bool, typer.Option("--history", help="Add restated results.")] = False,
    form: FormatOption = Format.table,
    output: Annotated[Path | None, typer.Option("--output", "-o", help=_OUTPUT_HELP)] = None,
) -> None:
    """Print or export published results."""
    from brandlift_tasks.config.workspace import Workspace
    from brandlift_tasks.export import write_table
    from brandlift_tasks.store.results import RUN_COLUMNS, read_results

    opened = Workspace(workspace)
    table = read_results(opened.store, kind, day, last_day(day, to), study or [], history=history)
    # A study whose file has been removed keeps its results; any other unknown name is a typo.
    if unanswered := set(study or []) - set(table["study"]):
        opened.studies(list(unanswered))
    if output:
        write_table(table, output)
        note(f"Wrote {len(table):,} rows to {output}.")
        return
    if table.empty and form is Format.table:
        other = " For an attribution study, add `--kind attribution`." if kind == "lift" else ""
        when = " for those days" if day or to else ""
        note(f"No {kind} table is published{when}: see `brandlift status`.{other}")
        return
    own = [name for name in table.columns[2:] if name not in (*RUN_COLUMNS, "current")]
    marks = ["final", "stale", *(["published_at", "current"] if history else [])]
    emit(table, form, ["study", "date", *(_SHOWN.get(kind, "").split() or own), *marks])
    if form is Format.table:
        for row in table.drop_duplicates(["study", "warnings"]).itertuples():
            if row.warnings:
                note(f"warning: {row.study} {row.date}: {row.warnings}")


def status(
    workspace: WorkspaceOption = HERE,
    day: DateOption = None,
    study: StudiesOption = None,
    form: FormatOption = Format.table,
) -> None:
    """Show whether each study was published, and if not, why."""
    from brandlift_tasks.config.workspace import Workspace
    from brandlift_tasks.stages.status import status

    table = status(Workspace(workspace), day, study or [])
    if form is Format.table and not table.empty:
        # Padding a column of sentences would wrap every line, so the reason comes last, as it is.
        table["warnings"] = [len(text.split(" | ")) if text else 0 for text in table["warnings"]]
        short = table[["study", "date", "state", "stage", "final", "warnings"]].to_string(
            index=False
        )
        for line, reason in zip(short.splitlines(), ["reason", *table["reason"]], strict=True):
            print(printable(f"{line}  {reason}".rstrip()))
    else:
        emit(table, form)


def extract(
    study: Annotated[str, typer.Option(help="A lift study with a published result.")],
    output: Annotated[Path, typer.Option("--output", "-o", help=_OUTPUT_HELP)],
    workspace: WorkspaceOption = HERE,
    day: DateOption = None,
    question: Annotated[str | None, typer.Option(help="By default the study's first.")] = None,
) -> None:
    """Write one row a user, as the estimator saw them. `brandlift lift` reads the file."""
    from brandlift_tasks.config.workspace import Workspace
    from brandlift_tasks.export import write_table
    from brandlift_tasks.stages.extract import extract

    question, users = extract(Workspace(workspace), study, day, question)
    write_table(users, output)
    exposed = " --exposed exposed" if "exposed" in users else ""
    note(
        f"Wrote {len(users):,} users for the question {question}. The file holds user ids. Try:\n"
        f"  brandlift lift {shlex.quote(str(output))} --arm arm --treated treatment "
        f"--outcome outcome --solicited solicited{exposed}"
    )
