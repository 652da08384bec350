"""Run each method in each channel."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from brandlift_tasks.attribution.auctions import Auctions, Histories, find_auctions
from brandlift_tasks.attribution.backoff import uses_scores
from brandlift_tasks.attribution.last_touch import last_touch
from brandlift_tasks.attribution.log import Log
from brandlift_tasks.attribution.memory import release_memory
from brandlift_tasks.attribution.resampling import Estimate, draw_weights
from brandlift_tasks.attribution.spec import HEADLINE
from brandlift_tasks.attribution.strata_table import largest_strata
from brandlift_tasks.attribution.summary import Tally
from brandlift_tasks.attribution.udda import udda
from brandlift_tasks.attribution.udda_ni import udda_ni
from brandlift_tasks.attribution.verdict import (
    BROKEN_FEED_P,
    FEED_FAULT,
    NO_NEAR_IMPRESSIONS,
    NOT_ENOUGH_DATA,
    OK,
    Verdict,
    judge,
)
from brandlift_tasks.attribution.weighted import udda_ni_weighted


@dataclass(frozen=True)
class Finding:
    estimate: Estimate
    verdict: Verdict
    details: dict[str, Any] = field(default_factory=dict)


@dataclass
class Channel:
    name: str
    impressions: int
    near_impressions: int
    methods: dict[str, Finding] = field(default_factory=dict)
    thresholds: dict[float, Finding] = field(default_factory=dict)
    strata: list[dict[str, Any]] = field(default_factory=list)


def analyse_channels(log: Log, tally: Tally) -> list[Channel]:
    """The channels that have an impression in the period, by name."""
    spec = log.spec
    weights = draw_weights(spec.replicates, spec.seed)
    channels = {
        code: Channel(name, int(tally.impressions[code]), int(tally.near_impressions[code]))
        for code, name in enumerate(log.vocabulary.channels)
        if tally.impressions[code]
    }
    broken_feed = tally.attributed_only_p < BROKEN_FEED_P
    feed = Verdict(NOT_ENOUGH_DATA, FEED_FAULT) if broken_feed else Verdict(OK)

    for method, estimator, verdict in (
        ("udda", udda, feed),
        ("last_touch", last_touch, Verdict(OK)),
    ):
        if method in spec.methods:
            for code, estimate in estimator(log, weights).items():
                if code in channels:
                    channels[code].methods[method] = Finding(estimate, verdict)
            release_memory()

    def at_threshold(threshold: float, kind: type[Auctions]) -> None:
        for code, auctions in find_auctions(log, threshold, kind):
            if channel := channels.get(code):
                if isinstance(auctions, Histories):
                    _add_headline(log, tally, channel, auctions, threshold, weights)
                if "udda_ni" in spec.methods and threshold == spec.nearness:
                    has_losses = (~auctions.won & ~auctions.late).any()
                    verdict = feed if has_losses else Verdict(NO_NEAR_IMPRESSIONS)
                    channel.methods["udda_ni"] = Finding(udda_ni(auctions, weights), verdict)

    if HEADLINE in spec.methods:
        # With no scores every loss is near, and there is no curve to draw.
        for threshold in spec.all_thresholds if has_scores(log) else [spec.nearness]:
            at_threshold(threshold, Histories)
    elif "udda_ni" in spec.methods:
        at_threshold(spec.nearness, Auctions)
    return list(channels.values())


def has_scores(log: Log) -> bool:
    """Whether any lost auction's nearness depends on the threshold."""
    return any((block.reach < 255).any() for block in log.blocks)


def _add_headline(
    log: Log,
    tally: Tally,
    channel: Channel,
    auctions: Histories,
    threshold: float,
    weights: np.ndarray,
) -> None:
    fit = udda_ni_weighted(auctions, weights)
    details = {
        "controls": int(np.sum(~auctions.won & ~auctions.late)),
        "effective_controls": fit.effective_controls,
        "exact_share": fit.exact_share,
        "exposed_conversions": fit.exposed_conversions,
        "control_conversions": fit.control_conversions,
        "unsupported_share": fit.overlap.unsupported_share,
        "exposed_in_lookback": int(
            np.sum(auctions.won & auctions.exposed_in_lookback & ~auctions.late)
        ),
        "matched_on_score": uses_scores(auctions),
        "matched_on_time": fit.strata.by_time,
    }
    finding = Finding(fit.estimate, judge(fit, auctions, tally.attributed_only_p), details)
    if threshold in log.spec.thresholds and has_scores(log):
        channel.thresholds[threshold] = finding
    if threshold == log.spec.nearness:
        channel.methods[HEADLINE] = finding
        channel.strata = largest_strata(log, auctions, fit.strata)
