"""`brandlift lift`: brand lift from one file, with no Airflow."""

from pathlib import Path
from typing import Annotated, Any

import typer

from brandlift_tasks.cli.output import Format, FormatOption, emit, note
from brandlift_tasks.cli.report import ReportOption
from brandlift_tasks.errors import ConfigError
from brandlift_tasks.lift.spec import Average, FamilyName, LiftSpec, StudyDesign

# The column that holds the value of --responded.
_RESPONDED = "--responded"
_SHOWN = ["population", "treatment", "baseline", "lift", "se", "lower", "upper"]
_SHOWN += ["relative_lift", "n_treatment", "n_control", "status"]


def _column(text: str, *names: str) -> Any:
    return typer.Option(*names, metavar="COL", help=text)


def _value(text: str) -> Any:
    return typer.Option(metavar="VALUE", help=text)


Columns = list[str] | None


def lift(
    file: Annotated[Path, typer.Argument(help="One row a user, respondent or not.")],
    arm: Annotated[str, _column("Holds each user's arm.")],
    treated: Annotated[str, _value("The treatment arm's value.")],
    outcome: Annotated[str, _column("The answer; empty for a non-respondent.")],
    control: Annotated[str | None, _value("The control arm, if there are several.")] = None,
    positive: Annotated[Columns, _value("An answer that counts as positive. Repeatable.")] = None,
    responded: Annotated[
        str | None, typer.Option(metavar="SQL", help="True for respondents, as in 'yes + no > 0'.")
    ] = None,
    solicited: Annotated[str | None, _column("Yes for users offered the survey.")] = None,
    exposed: Annotated[str | None, _column("Yes for users who really saw the ad.")] = None,
    weight: Annotated[str | None, _column("Sampling weights.")] = None,
    cluster: Annotated[str | None, _column("The unit randomized, if not the user.")] = None,
    strata: Annotated[str | None, _column("Resample within these.")] = None,
    count: Annotated[str | None, _column("How many identical users a row stands for.")] = None,
    where: Annotated[str | None, typer.Option(metavar="SQL", help="Rows to keep.")] = None,
    categorical: Annotated[Columns, _column("Numbers to read as levels. Repeatable.")] = None,
    covariate: Annotated[
        Columns, _column("Known for everyone; also log(COL) or log1p(COL). Repeatable.")
    ] = None,
    solicited_covariate: Annotated[Columns, _column("Known for the solicited.")] = None,
    respondent_covariate: Annotated[Columns, _column("Known for respondents.")] = None,
    only_if_balanced: Annotated[
        Columns, _column("A variable the ad can affect: dropped if the arms differ in it.")
    ] = None,
    slices: Annotated[
        Columns, _column("Lift by level; add :subset, :residual or :mutation to choose.", "--slice")
    ] = None,
    buckets: Annotated[
        Columns,
        typer.Option(metavar="COL=EDGES", help="A sliced number's lower edges: frequency=1,2."),
    ] = None,
    family: Annotated[
        FamilyName, typer.Option(help="For yes/no outcomes, amounts or counts.")
    ] = LiftSpec.family,
    average: Annotated[Average, typer.Option(help="The arms to average over.")] = LiftSpec.average,
    design: Annotated[
        StudyDesign | None,
        typer.Option(help="Randomized by default, but a report claims a cause only if you say so."),
    ] = None,
    spend: Annotated[float | None, typer.Option(help="For the cost per lifted user.")] = None,
    replicates: Annotated[int, typer.Option(help="Bootstrap replicates.")] = LiftSpec.replicates,
    confidence: Annotated[float, typer.Option(help="Of the intervals.")] = LiftSpec.confidence,
    seed: Annotated[int, typer.Option(help="Of the bootstrap.")] = LiftSpec.seed,
    contrasts: Annotated[
        bool, typer.Option("--contrasts", help="Print the differences between slice levels.")
    ] = False,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="'.' or ',', if the file leaves it in doubt.")
    ] = None,
    form: FormatOption = Format.table,
    report: ReportOption = None,
) -> None:
    """Estimate brand lift from one file."""
    spec = LiftSpec(
        arm=arm,
        treated=treated,
        outcome=outcome,
        control=control,
        positive=positive or (),
        responded=_RESPONDED if responded else None,
        solicited=solicited,
        exposed=exposed,
        weight=weight,
        cluster=cluster,
        strata=strata,
        count=count,
        covariates=covariate or (),
        solicited_covariates=solicited_covariate or (),
        respondent_covariates=respondent_covariate or (),
        categorical=categorical or (),
        only_if_balanced=only_if_balanced or (),
        slices=slices or (),
        buckets=dict(map(_parse_buckets, buckets or ())),
        family=family,
        average=average,
        design=design or LiftSpec.design,
        replicates=replicates,
        confidence=confidence,
        seed=seed,
        spend=spend,
    )
    from brandlift_tasks.ingest import read_table
    from brandlift_tasks.lift.api import analyse

    text = [arm, cluster, strata, outcome if positive else None, *(categorical or ())]
    frame = read_table(
        file,
        columns=[name for name in spec.columns if name != _RESPONDED],
        text=[name for name in text if name],
        where=where,
        computed={_RESPONDED: responded} if responded else None,
        decimal=decimal,
    )
    result = analyse(frame, spec)
    for line in result.notes:
        note(line)
    for line in result.warnings:
        note(f"warning: {line}")
    if report:
        from brandlift_tasks.report import write_report

        write_report(result, report, design=design)
        note(f"Wrote the report to {report}.")
    if contrasts:
        emit(result.contrasts, form)
        return
    asked = {
        **dict.fromkeys(["slice", "level", "method"], slices),
        "itt_lift": exposed,
        "exposed_share": exposed,
        "lifted_users": spend is not None,
        "cost_per_lifted_user": spend is not None,
        "flag": any(result.table["flag"]),
    }
    shown = {*_SHOWN, *(name for name, wanted in asked.items() if wanted)}
    emit(result.table, form, [name for name in result.table if name in shown])
    if form is Format.table:
        note(
            "The headline is the population 'all'. "
            f"From lower to upper is the lift's {100 * confidence:g}% interval."
        )


def _parse_buckets(text: str) -> tuple[str, list[float]]:
    name, _, edges = text.rpartition("=")
    try:
        return name, [float(edge) for edge in (edges if name else "").split(",")]
    except ValueError:
        raise ConfigError(f"Cannot read --buckets {text!r}. Write it as frequency=1,2.") from None
