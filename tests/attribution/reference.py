"""The estimators as plain loops over users' paths, to check the array code against."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

START = pd.Timestamp("2026-03-01")
NAMES = {"A": "impression", "N": "near_impression", "C": "conversion", "V": "visit"}


@dataclass(frozen=True)
class Event:
    hour: int
    letter: str
    channel: str
    value: float

    @property
    def token(self):
        return self.letter + self.channel


def at(hour):
    return START + pd.Timedelta(hours=hour)


def frame_of(paths):
    """Rows from lists of events, or from strings such as "NAC" with one event an hour."""
    rows = []
    for user, path in enumerate(paths):
        if isinstance(path, str):
            path = [Event(hour, letter, "display", 10.0) for hour, letter in enumerate(path)]
        rows += [(f"u{user}", at(e.hour), NAMES[e.letter], e.channel, e.value) for e in path]
    return pd.DataFrame(rows, columns=["user_id", "time", "event", "channel", "value"])


def random_paths(seed, users, channels="xy", longest=6, hours=12):
    """Few distinct hours, so that events often tie."""
    random = np.random.default_rng(seed)
    paths = []
    for _ in range(users):
        path = []
        for letter in random.choice(
            list("ANCV"), random.integers(1, longest + 1), p=[0.2, 0.4, 0.3, 0.1]
        ):
            channel = "" if letter == "C" else random.choice(list(channels))
            path.append(Event(int(random.integers(hours)), letter, channel, random.integers(9)))
        paths.append(
            sorted(path, key=lambda e: (e.hour, "CVAN".index(e.letter), e.channel, e.value))
        )
    return paths


@dataclass(frozen=True)
class Study:
    channel: str
    window: float = np.inf
    start: float = -np.inf
    end: float = np.inf

    def cut(self, paths):
        return [[e for e in path if e.hour < self.end + self.window] for path in paths]

    def exposure(self, path):
        impressions = (
            m for m, e in enumerate(path) if e.token == "A" + self.channel and e.hour >= self.start
        )
        return next(impressions, None)

    def counts(self, event):
        return self.start <= event.hour < self.end

    def outcome(self, events, opens):
        later = [e for e in events if e.letter == "C" and e.hour <= opens + self.window]
        return np.array([len(later), sum(e.value for e in later)], dtype=float)

    def exposed(self, paths):
        outcomes = defaultdict(list)
        for path in paths:
            if (m := self.exposure(path)) is not None and self.counts(path[m]):
                outcomes[upstream(path, m)].append(self.outcome(path[m:], path[m].hour))
        return outcomes


def upstream(path, m):
    return tuple(event.token for event in path[:m])


def credit(exposed, controls):
    total = np.zeros(2)
    for u, outcomes in exposed.items():
        if controls[u]:
            total += len(outcomes) * (np.mean(outcomes, axis=0) - np.mean(controls[u], axis=0))
    return total


def udda_ni(paths, study):
    """Steps 1 to 4 of section 2.2."""
    paths, controls = study.cut(paths), defaultdict(list)
    for path in paths:
        if study.exposure(path) is None:
            for m, event in enumerate(path):
                if event.token == "N" + study.channel and study.counts(event):
                    controls[upstream(path, m)].append(study.outcome(path[m:], event.hour))
    return credit(study.exposed(paths), controls)


def udda(paths, study, censored=0):
    """For a study with no start or end."""
    paths = [[event for event in path if event.letter != "N"] for path in paths]
    paths = paths + [[]] * censored if censored else [path for path in paths if path]
    controls = defaultdict(list)
    for path in paths:
        if study.exposure(path) is None:
            for m in range(len(path) + 1):
                opens = path[max(m - 1, 0)].hour if path else 0
                controls[upstream(path, m)].append(study.outcome(path[m:], opens))
    return credit(study.exposed(paths), controls)


def last_touch(paths, study):
    total = np.zeros(2)
    for path in study.cut(paths):
        for m, event in enumerate(path):
            earlier = [e for e in path[:m] if e.letter == "A"]
            if earlier and earlier[-1].channel == study.channel and study.counts(earlier[-1]):
                total += study.outcome([event], earlier[-1].hour)
    return total


def weighted(paths, study, stratum=upstream):
    """Each control's conversions, reweighted at every further near impression. No back-off."""
    paths, won, lost, losses = study.cut(paths), Counter(), Counter(), []

    def key(path, m):
        return stratum(path, m), study.counts(path[m])

    for path in paths:
        exposure = study.exposure(path)
        if exposure is not None:
            won[key(path, exposure)] += 1
        for m, event in enumerate(path[:exposure]):
            if event.token == "N" + study.channel and event.hour >= study.start:
                lost[key(path, m)] += 1
                if study.counts(event):
                    losses.append((path[:exposure], m))

    total = np.zeros(2)
    for path in paths:
        m = study.exposure(path)
        if m is not None and study.counts(path[m]) and lost[key(path, m)]:
            total += study.outcome(path[m:], path[m].hour)
    for path, m in losses:
        weight = won[key(path, m)] / lost[key(path, m)]
        for later in range(m + 1, len(path)):
            if path[later].token == "N" + study.channel:
                weight *= 1 + won[key(path, later)] / lost[key(path, later)]
            total -= weight * study.outcome([path[later]], path[m].hour)
    return total


def row(result, method="udda_ni_weighted", channel=None):
    table = result.table
    return table[(table.method == method) & (table.channel == (channel or table.channel))].iloc[0]
