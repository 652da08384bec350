"""`attribute`: from a log of events to incremental conversions by channel."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from brandlift_tasks.attribution.bots import remove_bots
from brandlift_tasks.attribution.channels import analyse_channels
from brandlift_tasks.attribution.log import Log, read_log
from brandlift_tasks.attribution.result import AttributionResult, build_result
from brandlift_tasks.attribution.spec import AttributionSpec
from brandlift_tasks.attribution.summary import tally_log
from brandlift_tasks.attribution.vocabulary import CONVERSION, IMPRESSION, OTHER
from brandlift_tasks.errors import MOST_LABELS, ConfigError, InputError, suggest
from brandlift_tasks.limits import MAX_PATH_EVENTS


def attribute(events: pd.DataFrame | Path, **settings: Any) -> AttributionResult:
    """Estimate the conversions that each channel's ads caused.

    `events` is a DataFrame, or the path of a typed Parquet file, with one row an event in any
    order. The settings, all optional, are the fields of `AttributionSpec`:

    user, time, event, channel, value
        Column names. The last two may be absent, as may `score` and `winning_score`.
    window
        How long after a first impression, or a control's near impression, conversions count.
    start, end, lookback, as_of
        Exposures count from `start` to just before `end` (UTC). The `lookback` before `start`
        supplies upstream paths only. Nothing from `as_of` on is seen.
    nearness, nearness_margin
        A lost auction is near if its score reaches this share of the winning score, or is
        within this margin of it, or if either score is missing.
    thresholds
        Other values of `nearness` at which to repeat the headline.
    match_on
        Columns in which an impression and its controls' near impressions must agree.
    censored_users
        The number of users with no row in the log, which makes `udda` the paper's UDDA-VCU.
    spend
        Spend to date, as {channel: amount}, or as one amount if there is one channel.
    methods
        Any of `udda_ni_weighted` (the headline), `udda_ni`, `udda` and `last_touch`.
    replicates, confidence, seed
        The bootstrap over users. With 0 replicates there are no intervals.
    """
    known = [field.name for field in fields(AttributionSpec)]
    for name in settings.keys() - known:
        raise ConfigError(f"attribute has no setting {name!r}. {suggest(name, known)}")
    log = read_log(events, AttributionSpec(**settings))
    _require_known_events(log)
    census = remove_bots(log)
    if census.longest_path > MAX_PATH_EVENTS:
        raise InputError(
            f"One user has {census.longest_path:,} events, and the limit is {MAX_PATH_EVENTS:,}."
            " That is a bot or a placeholder for unknown users: remove its rows or blank its id."
        )
    tally = tally_log(log)
    # The result reports figures that overflow, in words that name the cause.
    with np.errstate(over="ignore", invalid="ignore"):
        return build_result(log, census, tally, analyse_channels(log, tally))


def _require_known_events(log: Log) -> None:
    if not any(map(len, log.blocks)):
        raise InputError(
            "The log has no event with a user id and a time in the study's period."
            " Check those columns, and start, end and as_of."
        )
    # A study under way may simply have had none yet, if no other name could be hiding them.
    if log.spec.as_of and OTHER not in log.vocabulary.kind:
        return
    names = log.vocabulary.event_names
    for kind, name in ((IMPRESSION, "impression"), (CONVERSION, "conversion")):
        if kind not in log.vocabulary.kind:
            few = len(names) <= MOST_LABELS
            found = ", ".join(map(repr, names)) if few else f"{len(names):,} names"
            raise InputError(
                f"No event is named {name!r}. Column {log.spec.event!r} holds:"
                f" {found or 'nothing'}. Use impression, near_impression and conversion."
            )
