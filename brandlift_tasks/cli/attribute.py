"""`brandlift attribute`: incremental conversions from one event log, with no Airflow."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from brandlift_tasks.attribution.spec import DEFAULT_THRESHOLDS, METHODS
from brandlift_tasks.attribution.spec import AttributionSpec as Spec
from brandlift_tasks.cli.output import Format, FormatOption, emit, note
from brandlift_tasks.cli.report import ReportOption
from brandlift_tasks.errors import ConfigError

_SHOWN = [
    *("channel", "method", "incremental", "se", "lower", "upper", "incremental_value"),
    *("cost_per_incremental", "exposed_users", "matched_share", "status"),
]


class Show(StrEnum):
    estimates = "estimates"
    channels = "channels"
    strata = "strata"


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def attribute(
    file: Annotated[Path, typer.Argument(help="One row an event, in any order.")],
    user: Annotated[str, _option("COL", "The user's id.")] = Spec.user,
    time: Annotated[str, _option("COL", "When the event happened.")] = Spec.time,
    event: Annotated[
        str, _option("COL", "impression, near_impression, conversion, or any other name.")
    ] = Spec.event,
    channel: Annotated[str, _option("COL", "Each is analysed in turn.")] = Spec.channel,
    value: Annotated[str, _option("COL", "A conversion's value.")] = Spec.value,
    score: Annotated[str, _option("COL", "The ad's score in its auction.")] = "score",
    winning_score: Annotated[str, _option("COL", "The winner's score.")] = "winning_score",
    window: Annotated[str, _option("LENGTH", "How long conversions count.")] = str(Spec.window),
    nearness: Annotated[
        float, typer.Option(help="A loss is near from this share of the winning score.")
    ] = Spec.nearness,
    nearness_margin: Annotated[
        float | None, typer.Option(help="It is also near within this gap in score.")
    ] = None,
    match_on: Annotated[
        list[str] | None, _option("COL", "Controls must agree in it. Repeatable.")
    ] = None,
    start: Annotated[str | None, _option("TIME", "Exposures count from here (UTC).")] = None,
    end: Annotated[str | None, _option("TIME", "And until just before here (UTC).")] = None,
    lookback: Annotated[
        str, _option("LENGTH", "How much of each path before --start is read.")
    ] = str(Spec.lookback),
    censored_users: Annotated[int, typer.Option(help="Users with no event, for udda.")] = 0,
    spend: Annotated[
        list[str] | None, _option("[CHANNEL=]AMOUNT", "For the cost per conversion. Repeatable.")
    ] = None,
    method: Annotated[
        list[str] | None, _option("NAME", f"Only some of: {', '.join(METHODS)}.")
    ] = None,
    replicates: Annotated[int, typer.Option(help="Bootstrap replicates.")] = Spec.replicates,
    confidence: Annotated[float, typer.Option(help="Of the intervals.")] = Spec.confidence,
    seed: Annotated[int, typer.Option(help="Of the bootstrap.")] = Spec.seed,
    timezone: Annotated[str | None, _option("ZONE", "Of times that have no offset.")] = None,
    time_format: Annotated[str | None, _option("FORMAT", "As in %d/%m/%Y %H:%M.")] = None,
    preset: Annotated[str | None, _option("NAME", "A vendor's export layout.")] = None,
    thresholds: Annotated[
        bool, typer.Option("--thresholds", help="Print the headline at several nearness values.")
    ] = False,
    show: Annotated[Show, typer.Option(help="The table to print.")] = Show.estimates,
    form: FormatOption = Format.table,
    report: ReportOption = None,
) -> None:
    """Estimate incremental conversions from one event log."""
    if thresholds and show is not Show.estimates:
        raise ConfigError("--thresholds and --show each choose the table to print. Give one.")
    spec = Spec(
        window=window,
        lookback=lookback,
        nearness=nearness,
        nearness_margin=nearness_margin,
        start=start,
        end=end,
        censored_users=censored_users,
        spend=_parse_spend(spend or []),
        methods=method or METHODS,
        thresholds=(*DEFAULT_THRESHOLDS, nearness) if thresholds or report else (),
        replicates=replicates,
        confidence=confidence,
        seed=seed,
    )
    from brandlift_tasks import attribution
    from brandlift_tasks.ingest import read_events

    columns = {"user_id": user, "time": time, "event": event, "channel": channel, "value": value}
    columns |= {"score": score, "winning_score": winning_score}
    # The reader stores a renamed column under our name for it.
    stored = {header: name for name, header in columns.items()}
    spec = replace(spec, match_on=[stored.get(name, name) for name in match_on or ()])
    with read_events(
        file, columns=columns, timezone=timezone, time_format=time_format, preset=preset
    ) as parsed:
        result = attribution.attribute(parsed.path, **vars(spec))

    for line in [*result.notes, *(f"warning: {warning}" for warning in result.warnings)]:
        note(line)
    if report:
        from brandlift_tasks.report import write_report

        write_report(result, report)
    if thresholds:
        if result.thresholds.empty:
            note("No lost auction has both a score and a winning score, so all are near.")
        emit(result.thresholds, form)
    elif show is Show.estimates:
        emit(result.table, form, [name for name in _SHOWN if result.table[name].notna().any()])
    else:
        emit(getattr(result, show), form)


def _parse_spend(entries: list[str]) -> float | dict[str, float] | None:
    try:
        by_channel = {
            name: float(amount) for name, _, amount in (e.rpartition("=") for e in entries)
        }
    except ValueError:
        by_channel = {}
    if len(by_channel) < len(entries) or ("" in by_channel and len(entries) > 1):
        raise ConfigError(
            "Write --spend as one amount, such as 5000, or once a channel, as in display=5000."
        )
    return by_channel.get("", by_channel or None)
