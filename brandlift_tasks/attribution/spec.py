"""The settings of an attribution study, checked once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from numbers import Integral, Real
from typing import Any

from brandlift_tasks.durations import parse_duration
from brandlift_tasks.errors import ConfigError, suggest
from brandlift_tasks.limits import MAX_REPLICATES

HEADLINE = "udda_ni_weighted"
METHODS = (HEADLINE, "udda_ni", "udda", "last_touch")
DEFAULT_THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95)
MAX_THRESHOLDS = 100

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
# Further from 1970 than any event, and safe to add a window to in 64 bits.
_NEVER = 2**62


@dataclass(frozen=True, kw_only=True)
class AttributionSpec:
    """The keywords of `attribute`, which documents them."""

    user: str = "user_id"
    time: str = "time"
    event: str = "event"
    channel: str = "channel"
    value: str = "value"
    window: str | timedelta = "30d"
    lookback: str | timedelta = "30d"
    nearness: float = 0.8
    nearness_margin: float | None = None
    match_on: Sequence[str] = ()
    start: datetime | str | None = None
    end: datetime | str | None = None
    as_of: datetime | str | None = None
    censored_users: int = 0
    spend: float | Mapping[str, float] | None = None
    methods: Sequence[str] = METHODS
    thresholds: Sequence[float] = ()
    replicates: int = 100
    confidence: float = 0.8
    seed: int = 0

    def __post_init__(self) -> None:
        canonical = {
            **{name: parse_duration(getattr(self, name)) for name in ("window", "lookback")},
            **{name: _moment(name, getattr(self, name)) for name in ("start", "end", "as_of")},
            **{
                name: _unique(getattr(self, name)) for name in ("match_on", "methods", "thresholds")
            },
        }
        for name, setting in canonical.items():
            object.__setattr__(self, name, setting)
        self._check_numbers()
        if self.window_us <= 0 or parse_duration(self.lookback) < timedelta(0):
            raise ConfigError("window must be longer than zero, and lookback cannot be negative.")
        for name, moment in (("end", self.end), ("as_of", self.as_of)):
            if _microseconds(moment, _NEVER) <= self.start_us:
                raise ConfigError(f"{name} ({moment}) must come after start ({self.start}).")
        for method in self.methods or ("",):
            if method not in METHODS:
                raise ConfigError(f"Unknown method {method!r}. {suggest(str(method), METHODS)}")

    def _check_numbers(self) -> None:
        if len(self.thresholds) > MAX_THRESHOLDS:
            raise ConfigError(f"Ask for at most {MAX_THRESHOLDS} nearness thresholds.")
        for threshold in (self.nearness, *self.thresholds):
            _check("nearness", threshold, "a share of the winning score, from 0 to 1", high=1)
        if self.nearness_margin is not None:
            _check("nearness_margin", self.nearness_margin, "a gap in score, 0 or more")
        _check("censored_users", self.censored_users, "a whole number, 0 or more", kind=Integral)
        _check("seed", self.seed, "a whole number, 0 or more", kind=Integral)
        _check("confidence", self.confidence, "between 0 and 1, such as 0.8", 1e-9, 1 - 1e-9)
        if self.replicates != 0:
            wanted = f"from 2 to {MAX_REPLICATES:,}, or 0 for no intervals"
            _check("replicates", self.replicates, wanted, 2, MAX_REPLICATES, Integral)
        if self.spend is not None:
            for amount in self.spend.values() if isinstance(self.spend, Mapping) else [self.spend]:
                _check("spend", amount, "an amount of 0 or more, or one such amount a channel")

    # Events carry their time as microseconds since 1970; so do these.

    @property
    def window_us(self) -> int:
        return parse_duration(self.window) // _MICROSECOND

    @property
    def start_us(self) -> int:
        return _microseconds(self.start, -_NEVER)

    @property
    def end_us(self) -> int:
        return _microseconds(self.end, _NEVER)

    @property
    def observed_us(self) -> tuple[int, int]:
        """From the start of the look-back until the last window closes or observation stops."""
        first = self.start_us - parse_duration(self.lookback) // _MICROSECOND
        return first, min(self.end_us + self.window_us, _microseconds(self.as_of, _NEVER))

    @property
    def all_thresholds(self) -> list[float]:
        return sorted({self.nearness, *self.thresholds})


def _check(
    name: str, number: Any, wanted: str, low: float = 0, high: float = math.inf, kind: Any = Real
) -> None:
    if not (isinstance(number, kind) and math.isfinite(number) and low <= number <= high):
        raise ConfigError(f"{name} must be {wanted}, not {number!r}.")


def _unique(items: Any) -> tuple:
    return (items,) if isinstance(items, str | Real) else tuple(dict.fromkeys(items))


def _moment(name: str, moment: datetime | date | str | None) -> datetime | None:
    """Naive UTC. A date is its midnight."""
    if moment is None:
        return None
    try:
        parsed = datetime.fromisoformat(str(moment))
    except ValueError:
        raise ConfigError(f"{name} must be a time such as 2026-03-01, not {moment!r}.") from None
    return parsed.astimezone(UTC).replace(tzinfo=None) if parsed.tzinfo else parsed


def _microseconds(moment: datetime | str | None, default: int) -> int:
    return (moment - _EPOCH) // _MICROSECOND if isinstance(moment, datetime) else default
