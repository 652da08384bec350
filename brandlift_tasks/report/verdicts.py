"""A result in a plain sentence. Only one that is final and significant is worded as a finding."""

import math
from typing import Any, NamedTuple

from brandlift_tasks.report.figures import Scale, number


class Verdict(NamedTuple):
    """`tone` is good only for a finding; otherwise open, flat or bad."""

    label: str
    tone: str
    sentence: str


def _lift_label(row: Any, final: bool) -> tuple[str, str]:
    if row.status == "not_enough_data":
        return "Not enough data", "flat"
    if not final:
        return ("Early signal" if row.status == "lift_detected" else "In progress"), "open"
    if row.status == "lift_detected":
        return "Lift detected", "good"
    return ("Negative estimate", "bad") if row.upper < 0 else ("No lift detected", "flat")


def lift_verdict(row: Any, scale: Scale, final: bool, design: str | None) -> Verdict:
    """For the headline row. Only randomized controls show that the ads were the cause."""
    label, tone = _lift_label(row, final)
    if row.status == "not_enough_data":
        sentence = (
            f"There {'was' if final else 'is'} not enough data for an estimate, from "
            f"{row.n_treatment:,} treatment and {row.n_control:,} control responses."
        )
        return Verdict(label, tone, sentence)

    subject = "the share of positive answers" if scale.share else "the average outcome"
    interval = f"({scale.with_confidence(row)})"
    estimate = f"{scale.change(row.lift)}{scale.unit} {interval}"
    size = f"{scale.change(row.lift, signed=False)}{scale.unit}"
    baseline, treatment = scale.level(row.baseline), scale.level(row.treatment)
    if not final:
        sentence = f"Too early to say. The estimate so far is {estimate}."
        if row.status == "lift_detected":
            sentence = (
                f"Not final. The estimate so far is {estimate}, which passes the stricter test "
                "for an early look. It may still change."
            )
        elif row.upper < 0:
            sentence += " So far it points the wrong way."
    elif row.status == "lift_detected" and design == "randomized":
        sentence = f"The ads raised {subject} by {size} {interval}, from {baseline} to {treatment}."
    elif row.status == "lift_detected":
        sentence = (
            f"With the ads, {subject} was {size} higher {interval}: {treatment} against {baseline}."
        )
        if design:
            sentence += " The controls were not randomized, so the ads may not be the cause."
    elif row.upper < 0:
        sentence = (
            f"No lift was detected. The estimate is {estimate}, all of it below zero, so the ads "
            f"may have lowered {subject}."
        )
    else:
        sentence = (
            f"No lift was detected. The estimate is {estimate}, which cannot be told from no "
            "effect. That does not show that there is none."
        )
    return Verdict(label, tone, sentence)


def attribution_verdict(row: Any, reason: str, scale: Scale, final: bool) -> Verdict:
    """For a channel's headline row, or None where that method was not asked for."""
    if row is None:
        return Verdict("No headline", "flat", "The headline method was not run.")
    if row.status != "ok":
        label = row.status.replace("_", " ").capitalize()
        return Verdict(label, "flat", f"There is no estimate, because {reason}.")

    estimate = f"{scale.change(row.incremental)} conversions"
    if math.isnan(row.lower):
        sentence = f"The estimate is {estimate}. With no interval, it cannot be told from chance."
        return Verdict("Not tested", "flat", sentence)
    interval = f"({scale.with_confidence(row)})"
    if not final:
        sentence = f"Not final. The estimate so far is {estimate} {interval}. It may still change."
        return Verdict("In progress", "open", sentence)
    if row.lower > 0:
        added = number(row.incremental, scale.decimals)
        sentence = f"The ads added an estimated {added} conversions {interval}."
        return Verdict("Gain detected", "good", sentence)
    sentence = f"No gain was detected. The estimate is {estimate} {interval}, "
    if row.upper < 0:
        ending = "all of it below zero, so the ads may have cost conversions."
        return Verdict("Negative estimate", "bad", sentence + ending)
    ending = "which cannot be told from no effect. That does not show that there is none."
    return Verdict("No gain detected", "flat", sentence + ending)
