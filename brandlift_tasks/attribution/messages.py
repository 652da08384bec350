"""What the reader of a result should know. Warnings call for action; notes state assumptions."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from brandlift_tasks.attribution.bots import Census
from brandlift_tasks.attribution.channels import Channel
from brandlift_tasks.attribution.log import Log
from brandlift_tasks.attribution.names import name_key
from brandlift_tasks.attribution.spec import HEADLINE
from brandlift_tasks.attribution.summary import Tally
from brandlift_tasks.attribution.verdict import OK
from brandlift_tasks.attribution.vocabulary import OTHER


def warnings_for(log: Log, census: Census, tally: Tally, channels: list[Channel]) -> list[str]:
    warnings = []
    if log.unusable_rows:
        warnings.append(f"Left out {log.unusable_rows:,} rows with no user id or no time.")
    if census.bots:
        warnings.append(
            f"Left out {census.bots:,} users as bots or shared ids: their paths are absurdly long,"
            f" and hold {census.bot_events / census.events:.1%} of the events."
        )
    if not channels:
        warnings.append("There is no impression between start and end, so nothing to attribute.")
    if 0 < tally.valued_conversions < tally.conversions:
        unvalued = tally.conversions - tally.valued_conversions
        warnings.append(f"{unvalued:,} conversions have no value, and add 0 to incremental_value.")
    if len(orphans := np.flatnonzero((tally.near_impressions > 0) & (tally.impressions == 0))):
        names = _listed(log.vocabulary.channels[code] for code in orphans)
        warnings.append(
            f"{names}: near impressions but no impressions. Check that won and lost auctions"
            " name their channel alike."
        )
    if isinstance(log.spec.spend, Mapping):
        known = {name_key(channel.name) for channel in channels}
        if unused := [name for name in log.spec.spend if name_key(name) not in known]:
            warnings.append(f"There is spend for {_listed(unused)}, but no impression.")

    withheld: dict[str, list[str]] = defaultdict(list)
    for channel in channels:
        for finding in channel.methods.values():
            if finding.verdict.reason and channel.name not in withheld[finding.verdict.reason]:
                withheld[finding.verdict.reason].append(channel.name)
        headline = channel.methods.get(HEADLINE)
        if headline and headline.verdict.status == OK and headline.estimate.matched_share < 0.99:
            warnings.append(
                f"{channel.name}: {1 - headline.estimate.matched_share:.0%} of exposed users have"
                " no control and earn nothing. Match on less, or lower nearness."
            )
    warnings += [f"No headline for {_listed(names)}: {why}." for why, names in withheld.items()]
    return warnings


def overflow_warning(channels: Iterable[str]) -> str:
    return (
        f"No incremental_value for {_listed(channels)}: the conversion values are too large to"
        " compute with. Correct or blank the extreme ones. Counts of conversions are not affected."
    )


def notes_for(log: Log, tally: Tally, channels: list[Channel], unattributed: float) -> list[str]:
    notes = []
    if not math.isnan(unattributed):
        notes.append(
            f"Last touch credits {tally.conversions - unattributed:,.0f} conversions; the other"
            f" {unattributed:,.0f} are unattributed, with no impression in the window before them."
        )
    if "udda" in log.spec.methods and channels and not log.spec.censored_users:
        notes.append(
            "udda is for comparison only: without censored_users, its controls lack the users who"
            " did nothing, so it can be far too low."
        )
    answered = {
        channel.name: finding.details
        for channel in channels
        if (finding := channel.methods.get(HEADLINE)) and finding.verdict.status == OK
    }
    if unscored := [name for name, details in answered.items() if not details["matched_on_score"]]:
        notes.append(
            f"{_listed(unscored)}: without scores on both won and lost auctions, wins are assumed"
            " to be unrelated to user value. If bids follow it, the headline is too high."
        )
    if seen := [name for name, details in answered.items() if details["exposed_in_lookback"]]:
        notes.append(
            f"{_listed(seen)}: some users saw the ads before start. They are compared with each"
            " other, and the figures are what the ads from start on added."
        )
    if drifting := [name for name, details in answered.items() if details["matched_on_time"]]:
        notes.append(
            f"{_listed(drifting)}: the win rate changed while windows were still open, so auctions"
            " are also matched on the days left to convert."
        )
    if len(others := np.flatnonzero(log.vocabulary.kind == OTHER)):
        names = _listed(log.vocabulary.labels[token] for token in others)
        notes.append(f"Read only as steps in a path: {names}.")
    if len(channels) > 1 and not isinstance(log.spec.spend, Mapping | None):
        notes.append("One total of spend cannot be split among channels. Give it by channel.")
    return notes


def _listed(names: Iterable[str], most: int = 10) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" * (len(names) > most))
