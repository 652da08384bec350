"""Describe the headline's largest strata in words, with nothing that identifies a user."""

from collections import Counter
from typing import Any

import numpy as np

from brandlift_tasks.attribution.auctions import Histories
from brandlift_tasks.attribution.backoff import LEVELS, Strata, decile_label, uses_scores
from brandlift_tasks.attribution.log import Log

LARGEST = 10
_EVENTS_SHOWN = 12


def largest_strata(log: Log, auctions: Histories, strata: Strata) -> list[dict[str, Any]]:
    exposed = strata.won * ~auctions.late[strata.example]
    scored = uses_scores(auctions)
    rows = []
    for stratum in np.argsort(-exposed, kind="stable")[: min(LARGEST, np.count_nonzero(exposed))]:
        auction, level = strata.example[stratum], strata.level[stratum]
        fixed = (
            decile_label(int(strata.score_band[auction])) if scored else "",
            f"about {auctions.open_days[auction]} days to convert" if strata.by_time else "",
            log.match_labels[auctions.match[auction]],
            "exposed in the look-back" if auctions.exposed_in_lookback[auction] else "",
        )
        rows.append(
            {
                "matched_by": LEVELS[level],
                "upstream": _upstream_text(log, auctions, auction, LEVELS[level]),
                "within": ", ".join(filter(None, fixed)),
                "exposed_users": int(exposed[stratum]),
                "controls": int(strata.lost[stratum]),
                "share": exposed[stratum] / exposed.sum(),
            }
        )
    return rows


def _upstream_text(log: Log, auctions: Histories, auction: int, level: str) -> str:
    if level == "pooled":
        return "any"
    if level == "earlier near impressions":
        return f"{auctions.earlier_losses[auction]} earlier near impressions"
    block, row = log.block_of(int(auctions.bundle[auction])), auctions.row[auction]
    path = block.take(np.arange(np.searchsorted(block.user, block.user[row]), row))
    tokens = path.token[log.within(path, log.spec.nearness)]
    events = [log.vocabulary.labels[token] for token in tokens]
    if level == "event counts":
        events = [f"{count} × {event}" for event, count in sorted(Counter(events).items())]
    shown = events[:_EVENTS_SHOWN] + ["..."] * (len(events) > _EVENTS_SHOWN)
    return (" > " if level == "exact path" else ", ").join(shown) or "(none)"
