"""The tables that attribution returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from brandlift_tasks.attribution.bots import Census
from brandlift_tasks.attribution.channels import Channel, Finding
from brandlift_tasks.attribution.log import Log
from brandlift_tasks.attribution.messages import notes_for, overflow_warning, warnings_for
from brandlift_tasks.attribution.names import name_key
from brandlift_tasks.attribution.spec import HEADLINE, METHODS, AttributionSpec
from brandlift_tasks.attribution.summary import Tally
from brandlift_tasks.attribution.verdict import OK

_INTERVAL = ("incremental", "se", "lower", "upper")
_VALUE_INTERVAL = ("incremental_value", "value_se", "value_lower", "value_upper")

TABLE_COLUMNS = (
    *("channel", "method", *_INTERVAL, "confidence", "incremental_value", "cost_per_incremental"),
    *("exposed_users", "matched_share", "status", *_VALUE_INTERVAL[1:]),
)
_THRESHOLD_COLUMNS = (
    *("channel", "nearness", *_INTERVAL, "confidence", "controls", "effective_controls"),
    *("matched_share", "status"),
)
_STRATA_COLUMNS = (
    *("channel", "matched_by", "upstream", "within", "exposed_users", "controls", "share"),
)
_CHANNEL_COLUMNS = (
    *("channel", "impressions", "near_impressions", "exposed_users", "exposed_in_lookback"),
    *("controls", "effective_controls", "matched_share", "exact_share", "matched_on_score"),
    *("matched_on_time", "exposed_conversions", "control_conversions", "unsupported_share"),
    *("unattributed_conversions", "status", "reason"),
)


@dataclass(frozen=True)
class AttributionResult:
    """`table` has a row for each channel and method; its figures are blank unless `status` is ok.

    `thresholds` repeats the headline at other nearness thresholds, `strata` lists its largest
    strata, and `channels` holds its diagnostics. `warnings` call for action; `notes` state what
    was assumed. `diagnostics` are the figures that a gate checks.
    """

    table: pd.DataFrame
    thresholds: pd.DataFrame
    strata: pd.DataFrame
    channels: pd.DataFrame
    warnings: list[str]
    notes: list[str]
    diagnostics: dict[str, float]


def build_result(
    log: Log, census: Census, tally: Tally, channels: list[Channel]
) -> AttributionResult:
    spec = log.spec
    rows, thresholds, strata, summaries = [], [], [], []
    unattributed = math.nan
    if "last_touch" in spec.methods:
        credited = sum(channel.methods["last_touch"].estimate.draws[0, 0] for channel in channels)
        unattributed = tally.conversions - credited
    for channel in channels:
        named = {"channel": channel.name}
        spend = _spend(spec, channel, len(channels))
        for method in filter(spec.methods.__contains__, METHODS):
            row = _row(channel.methods[method], spec, tally)
            # When the ads add nothing, no price buys a conversion.
            gained = row.get("incremental", math.nan)
            cost = spend * math.inf if gained <= 0 else spend / gained
            rows.append(named | row | {"method": method, "cost_per_incremental": cost})
        for threshold, finding in channel.thresholds.items():
            thresholds.append(named | _row(finding, spec, tally) | {"nearness": threshold})
        strata += [named | stratum for stratum in channel.strata]
        headline = channel.methods.get(HEADLINE)
        summaries.append(
            named
            | (_row(headline, spec, tally) if headline else {})
            | {
                "impressions": channel.impressions,
                "near_impressions": channel.near_impressions,
                "unattributed_conversions": unattributed,
            }
        )
    table = pd.DataFrame(rows, columns=TABLE_COLUMNS)
    warnings = warnings_for(log, census, tally, channels)
    overflowed = np.zeros(len(table), dtype=bool)
    if tally.valued_conversions:
        overflowed = _incoherent(table, _VALUE_INTERVAL, spec)
    if overflowed.any():
        table.loc[overflowed, list(_VALUE_INTERVAL)] = math.nan
        warnings.append(overflow_warning(table["channel"][overflowed].unique()))
    incoherent = overflowed | _incoherent(table, _INTERVAL, spec)
    return AttributionResult(
        table=table,
        thresholds=pd.DataFrame(thresholds, columns=_THRESHOLD_COLUMNS),
        strata=pd.DataFrame(strata, columns=_STRATA_COLUMNS),
        channels=pd.DataFrame(summaries, columns=_CHANNEL_COLUMNS),
        warnings=warnings,
        notes=notes_for(log, tally, channels, unattributed),
        diagnostics=_diagnostics(channels)
        | {
            "incoherent_rows": float(incoherent.sum()),
            "unattributed_conversions": float(unattributed),
            "attributed_only_p": tally.attributed_only_p,
            "bots": float(census.bots),
        },
    )


def _row(finding: Finding, spec: AttributionSpec, tally: Tally) -> dict[str, Any]:
    estimate, verdict = finding.estimate, finding.verdict
    row = {
        "confidence": spec.confidence,
        "exposed_users": estimate.exposed_users,
        "matched_share": estimate.matched_share,
        "status": verdict.status,
        "reason": verdict.reason,
        **finding.details,
    }
    if verdict.status == OK:
        row |= zip(_INTERVAL, estimate.interval(spec.confidence), strict=True)
        if tally.valued_conversions:
            row |= zip(_VALUE_INTERVAL, estimate.interval(spec.confidence, value=True), strict=True)
    return row


def _spend(spec: AttributionSpec, channel: Channel, channels: int) -> float:
    if isinstance(spec.spend, Mapping):
        key = name_key(channel.name)
        amounts = [amount for name, amount in spec.spend.items() if name_key(name) == key]
        return sum(amounts) if amounts else math.nan
    return spec.spend if spec.spend is not None and channels == 1 else math.nan


def _incoherent(table: pd.DataFrame, columns: tuple[str, ...], spec: AttributionSpec) -> np.ndarray:
    """Marks the answered rows whose figure is not finite, or not inside a finite interval."""
    point, _, lower, upper = table[list(columns)].to_numpy(float).T
    coherent = np.isfinite(point)
    if spec.replicates:
        coherent &= (-math.inf < lower) & (lower <= point) & (point <= upper) & (upper < math.inf)
    return (table["status"] == OK).to_numpy() & ~coherent


def _diagnostics(channels: list[Channel]) -> dict[str, float]:
    """The minimums are over the headlines that are shown, so a withheld one alarms only once."""
    headlines = [channel.methods[HEADLINE] for channel in channels if HEADLINE in channel.methods]
    answered = [finding for finding in headlines if finding.verdict.status == OK]
    figures = {
        "answered_channels": len(answered),
        "poor_overlap_channels": sum(finding.verdict.poor_overlap for finding in headlines),
        "min_matched_share": min((f.estimate.matched_share for f in answered), default=1),
        "min_effective_controls": min(
            (finding.details["effective_controls"] for finding in answered or headlines), default=0
        ),
        "failed_replicate_share": max((f.estimate.failed_share for f in answered), default=0),
    }
    return {name: float(figure) for name, figure in figures.items()}
