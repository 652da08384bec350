"""Auction logs whose true incremental conversions are known."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import ndtri

from brandlift_tasks.durations import parse_duration

_EVENTS = ("impression", "near_impression", "conversion")
_DAY_US = 86_400_000_000
# A typical loss scores 0.87 of the winner, so the default threshold keeps about two in three.
_RIVAL_SPREAD = 0.2


@dataclass(frozen=True)
class ChannelModel:
    auctions: float = 2.0  # an average targeted user's, over the whole log
    win_rate: float = 0.4
    effect: float = 0.5  # once exposed, a user converts this much more, relative to no ads
    targeted_share: float = 1.0


DEMO_CHANNELS = {
    "display": ChannelModel(auctions=2.0, effect=0.4, targeted_share=0.8),
    "video": ChannelModel(auctions=1.5, effect=0.7, targeted_share=0.5),
}


@dataclass(frozen=True)
class SimulatedLog:
    events: pd.DataFrame
    truth: dict[str, float]  # by channel, the conversions that would not have happened without it
    caused: pd.DataFrame  # those conversions' time and channel, for the truth as of any day


def simulate_paths(
    *,
    users: int,
    seed: int,
    start: datetime = datetime(2026, 3, 1),
    days: float = 14,
    channels: Mapping[str, ChannelModel] = DEMO_CHANNELS,
    conversions: float = 0.2,
    activity_spread: float = 0.5,
    value_spread: float = 0.4,
    bids_follow_value: float = 0.0,
    scores: bool = True,
    window: str | timedelta = "30d",
    first_user: int = 0,
    days_after: float = 0,
) -> SimulatedLog:
    """Auctions and conversions arrive at random, at rates that differ from user to user.

    An average user converts `conversions` times without ads. Hidden activity scales a user's
    auctions and conversions alike; hidden value scales conversions only. Both are log-normal, with
    the given spreads. `bids_follow_value` is the correlation of an auction's log score with log
    value; higher scores win more often. The truth counts the conversions caused within `window`
    of a user's first impression. Make a large log in chunks, each with its own `seed` and
    `first_user`, and add up their truths. Conversions go on for `days_after` the last auction.
    """
    random = np.random.default_rng(seed)
    span, window_us = int(days * _DAY_US), parse_duration(window) // timedelta(microseconds=1)
    activity = random.lognormal(-(activity_spread**2) / 2, activity_spread, users)
    worth = random.standard_normal(users)
    rate = conversions * activity * np.exp(value_spread * worth - value_spread**2 / 2)

    def arrivals(expected: np.ndarray, until: int) -> tuple[np.ndarray, np.ndarray]:
        user = np.repeat(np.arange(users), random.poisson(expected * (until / span)))
        return user, random.integers(0, until, len(user))

    whole = span + int(days_after * _DAY_US)
    parts, converted, caused = [], [arrivals(rate, whole)], {}
    for code, (name, model) in enumerate(channels.items()):
        targeted = random.random(users) < model.targeted_share
        user, time = arrivals(model.auctions * activity * targeted, span)
        score, rival = _bids(random, worth[user], bids_follow_value, model.win_rate)
        won = score > rival
        auctions = {"user": user, "time": time, "event": np.where(won, 0, 1), "channel": code}
        if scores:
            auctions |= {"score": score, "winning_score": np.maximum(score, rival)}
        parts.append(pd.DataFrame(auctions))

        exposed_at = np.full(users, whole)
        np.minimum.at(exposed_at, user[won], time[won])
        user, time = arrivals(model.effect * rate, whole)
        delay = time - exposed_at[user]
        converted.append((user[delay > 0], time[delay > 0]))
        caused[name] = time[(delay > 0) & (delay <= window_us)]

    user, time = map(np.concatenate, zip(*converted, strict=True))
    value = random.lognormal(3.8, 0.5, len(user)).round(2)
    parts.append(
        pd.DataFrame({"user": user, "time": time, "event": 2, "channel": -1, "value": value})
    )
    rows = pd.concat(parts, ignore_index=True)
    rows = rows.take(np.argsort(rows["time"].to_numpy())).reset_index(drop=True)
    origin = np.datetime64(start, "us")
    events = pd.DataFrame(
        {
            "time": origin + rows["time"].to_numpy().astype("timedelta64[us]"),
            "user_id": "u" + pa.array(rows["user"] + first_user).cast(pa.string()).to_pandas(),
            "event": pd.Categorical.from_codes(rows["event"], _EVENTS).astype("str"),
            "channel": pd.Categorical.from_codes(rows["channel"], list(channels)).astype("str"),
            **{name: rows.get(name, np.nan) for name in ("value", "score", "winning_score")},
        }
    )
    return SimulatedLog(
        events=events,
        truth={name: float(len(times)) for name, times in caused.items()},
        caused=pd.DataFrame(
            {
                "time": origin + np.concatenate(list(caused.values())).astype("timedelta64[us]"),
                "channel": np.repeat(list(caused), [len(times) for times in caused.values()]),
            }
        ),
    )


def _bids(
    random: np.random.Generator, worth: np.ndarray, follow: float, win_rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """The advertiser's score and the best rival's, so that `win_rate` of all auctions are won."""
    own = follow * worth + np.sqrt(1 - follow**2) * random.standard_normal(len(worth))
    # Rivals bid for the same users, but the advertiser's lead still grows with its own score.
    lead = 0.5 * own + np.sqrt(0.75) * random.standard_normal(len(worth)) + ndtri(win_rate)
    score = np.exp(1 + 0.5 * own)
    return score, score * np.exp(-_RIVAL_SPREAD * lead)
