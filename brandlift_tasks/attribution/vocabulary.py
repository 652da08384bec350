"""Number the kinds of event in a log, so that paths are arrays of small integers."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from brandlift_tasks.attribution.names import name_key

# In the order that events take at equal times.
CONVERSION, OTHER, IMPRESSION, NEAR = range(4)
_KINDS = {"conversion": CONVERSION, "impression": IMPRESSION, "nearimpression": NEAR}


@dataclass(frozen=True)
class Vocabulary:
    """A token is one kind of event in one channel. The first three fields are indexed by it."""

    kind: np.ndarray
    channel: np.ndarray
    labels: list[str]
    channels: list[str]
    event_names: list[str]


def build_vocabulary(
    spellings: list[tuple[str | None, str | None, int]],
) -> tuple[Vocabulary, list[int]]:
    """From (event, channel, rows) as the log spells them: the vocabulary, and each one's token."""
    keys = []
    rows: Counter[tuple[str, str]] = Counter()
    for event, channel, count in spellings:
        event_key = name_key(event or "")
        kind = _KINDS.get(event_key, OTHER)
        channel_key = "" if kind == CONVERSION else name_key(channel or "")
        keys.append((kind, event_key, channel_key))
        rows[channel_key, (channel or "").strip() if channel_key else ""] += count

    # The commonest spelling names a channel.
    names = dict(sorted(rows, key=lambda pair: (rows[pair], pair)))
    named = any(channel for kind, _, channel in keys if kind >= IMPRESSION)
    names[""] = "unknown" if named else "all"
    channel_codes = {key: code for code, key in enumerate(sorted(names))}
    tokens = {key: token for token, key in enumerate(sorted(set(keys)))}
    events = [
        "near_impression" if kind == NEAR else event or "unnamed" for kind, event, _ in tokens
    ]
    vocabulary = Vocabulary(
        kind=np.array([kind for kind, _, _ in tokens], dtype=np.uint8),
        channel=np.array([channel_codes[key] for _, _, key in tokens], dtype=np.uint16),
        labels=[
            f"{event}:{names[key]}" if key else event
            for event, (_, _, key) in zip(events, tokens, strict=True)
        ],
        channels=[names[key] for key in channel_codes],
        event_names=sorted({event for event, _, _ in spellings if event}),
    )
    return vocabulary, [tokens[key] for key in keys]
