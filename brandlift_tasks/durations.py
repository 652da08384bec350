"""Lengths of time as users write them: 30d, 12h, 90m, 2s."""

import re
from datetime import timedelta

from brandlift_tasks.errors import ConfigError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_duration(value: str | timedelta) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d{1,5}(?:\.\d+)?)\s*([smhdw])", str(value).strip().lower())
    if not match:
        raise ConfigError(
            f"{value!r} is not a length of time. Write a number and a unit, as in 30d, 12h or 2s."
        )
    return timedelta(**{_UNITS[match[2]]: float(match[1])})
