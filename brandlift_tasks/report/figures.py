"""Numbers and days as a reader sees them."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import pandas as pd

MISSING = "–"


def number(value: float, decimals: int = 0, *, signed: bool = False) -> str:
    if pd.isna(value):
        return MISSING
    if math.isinf(value):
        return "unbounded"
    sign = "+" if signed and round(value, decimals) else ""
    return f"{value:{sign}z,.{decimals}f}".replace("-", "−")


def amount(value: float) -> str:
    """To three significant digits, and to the unit at the least."""
    text = number(value, _decimals(value, 3))
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(value: float, decimals: int = 1, *, signed: bool = False) -> str:
    text = number(100 * value, decimals, signed=signed)
    return f"{text}%" if math.isfinite(value) else text


def measured(value: float, measure: str) -> str:
    """A check's figure, in percent where its measure is worded as a proportion."""
    is_proportion = re.search(r"\b(share|fall|relative)\b", measure)
    return f"{amount(100 * value)}%" if is_proportion else amount(value)


def confidence(value: float) -> str:
    return f"{100 * value:g}%"


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else number(value, 3)


def between(lower: str, upper: str) -> str:
    """An interval from its two limits as text."""
    return lower if lower == upper and lower in (MISSING, "unbounded") else f"{lower} to {upper}"


def day(value: date | str) -> str:
    moment = date.fromisoformat(value) if isinstance(value, str) else value
    return f"{moment.day} {moment:%b %Y}"


def day_spans(days: Iterable[date]) -> str:
    """As in "3 Mar to 5 Mar, 9 Mar"."""
    spans: list[list[date]] = []
    for current in sorted(set(days)):
        if spans and current - spans[-1][-1] == timedelta(days=1):
            spans[-1][1:] = [current]
        else:
            spans.append([current])
    return ", ".join(" to ".join(f"{end.day} {end:%b}" for end in span) for span in spans)


@dataclass(frozen=True)
class Scale:
    """How one outcome is printed. A share is in percent, and a change in it is in points."""

    share: bool = False
    decimals: int = 0

    @classmethod
    def to_show(cls, se: float, *, share: bool) -> "Scale":
        """With enough decimals that an interval's limits differ."""
        return cls(True, max(1, _decimals(100 * se, 1))) if share else cls(False, _decimals(se, 2))

    @property
    def factor(self) -> int:
        return 100 if self.share else 1

    @property
    def unit(self) -> str:
        return " points" if self.share else ""

    def level(self, value: float) -> str:
        return percent(value, self.decimals) if self.share else number(value, self.decimals)

    def change(self, value: float, *, signed: bool = True) -> str:
        return number(self.factor * value, self.decimals, signed=signed)

    def interval(self, row: Any) -> str:
        return between(self.change(row.lower), self.change(row.upper))

    def with_confidence(self, row: Any) -> str:
        return f"{confidence(row.confidence)} interval {self.interval(row)}"


def _decimals(value: float, digits: int) -> int:
    if not math.isfinite(value) or value == 0:
        return 0
    return min(max(digits - 1 - math.floor(math.log10(abs(value))), 0), 8)
