"""`brandlift validate`: attribution estimates against experiments."""

from pathlib import Path
from typing import Annotated

import typer

from brandlift_tasks.cli.output import Format, FormatOption, emit


def validate(
    file: Annotated[
        Path,
        typer.Argument(
            help="Columns: study, experiment, experiment_se, and either one for each method's"
            " estimate, or method and incremental."
        ),
    ],
    experiment: Annotated[
        str | None, typer.Option(metavar="COL", help="The experiment's estimate.")
    ] = None,
    se: Annotated[
        str | None, typer.Option(metavar="COL", help="The experiment's standard error.")
    ] = None,
    form: FormatOption = Format.table,
) -> None:
    """Compare attribution estimates with experiments.

    Reports epsilon = (estimate - experiment) / experiment_se for each study and method, then each
    method's median and its share within +/-1.96.
    """
    from brandlift_tasks.attribution import validation
    from brandlift_tasks.ingest import read_table

    result = validation.validate(read_table(file), experiment=experiment, se=se)
    if form is Format.table:
        emit(result.studies, form)
        print()
        emit(result.methods, form)
    else:
        emit(result.studies.merge(result.methods, on="method"), form)
