"""Leave out users whose paths are too long to be one person's."""

from dataclasses import dataclass

import numpy as np

from brandlift_tasks.attribution.log import Log
from brandlift_tasks.attribution.vocabulary import CONVERSION

# No one is a bot with this many events and conversions, or fewer.
PLAUSIBLE_EVENTS = 200
PLAUSIBLE_CONVERSIONS = 30


@dataclass(frozen=True)
class Census:
    """The log as it was before its bots were removed."""

    events: int
    users: int
    longest_path: int
    bots: int
    bot_events: int


def remove_bots(log: Log) -> Census:
    """Replaces the log's blocks one at a time, so that it is never held twice."""
    events = log.map(lambda block: np.bincount(block.user))
    conversions = log.map(
        lambda block: np.bincount(
            block.user.compress(log.kinds(block) == CONVERSION), minlength=block.user_count
        )
    )
    most_events = _limit(events, PLAUSIBLE_EVENTS)
    most_conversions = _limit(conversions, PLAUSIBLE_CONVERSIONS)
    total, bots = sum(map(len, log.blocks)), 0
    for number, block in enumerate(log.blocks):
        is_bot = (events[number] > most_events) | (conversions[number] > most_conversions)
        if is_bot.any():
            bots += int(is_bot.sum())
            log.blocks[number] = block.where(~is_bot[block.user])
    return Census(
        events=total,
        users=sum(map(len, events)),
        longest_path=int(max(lengths.max(initial=0) for lengths in events)),
        bots=bots,
        bot_events=total - sum(map(len, log.blocks)),
    )


def _limit(counts: list[np.ndarray], plausible: int) -> float:
    """Ten times the 99th percentile, capped by the median in case bots fill that percentile."""
    users = np.cumsum(np.bincount(np.concatenate(counts), minlength=2)[1:])
    median, high = 1 + np.searchsorted(users, users[-1] * np.array([0.5, 0.99]))
    return max(plausible, min(10 * high, max(5 * plausible, 100 * median)))
