"""Times in any common spelling, as microseconds in UTC."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from brandlift_tasks.errors import InputError
from brandlift_tasks.ingest import arrays
from brandlift_tasks.ingest.cells import MAYBE_MISSING, Cleaned, Cleaner, Unreadable, label

SECOND = 1_000_000
DAY = 86_400 * SECOND
_FIRST, _LAST = np.array(["1900", "2200"], "datetime64[us]").astype(np.int64)
# Seconds from 1990 to 2100. The same span in ms, µs or ns lies far from it, so size gives the unit.
_EPOCH_SECONDS = (631_152_000, 4_102_444_800)
_EXCEL_EPOCH_DAYS = 25_569

_NUMBER = r"^(?P<whole>\d{1,19})(?:[.,](?P<fraction>\d*))?$"
_COMPACT = r"^((?:19|20)\d\d)(\d\d)(\d\d)[T_ ]?(\d\d)(\d\d)(\d\d)($|\D)"
_PARTS = (
    r"^(?P<date>.*?)(?:(?:[Tt_]|,?\s+(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?[\s\pZ]*"
    r"(?:(?P<half>[AaPp])\.?[Mm]\.?)?\s*(?P<zone>.*))?$"
)
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, month in enumerate(_NAMES.split(), 1)
    for spelling in (month, month[:3], month[:4])
}
_FILLER = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of"
# CST, IST and BST each stand for several zones, so they are not here.
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "PST": -8, "PDT": -7}
_ZONE_HOURS |= {"MDT": -6, "CET": 1, "CEST": 2, "JST": 9}

# Microseconds, where they could be read, and where they are already in UTC.
Reading = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass
class TimeColumn:
    """Reads one column. `where` names it in messages."""

    where: str
    scan: Callable[[], Iterable[pa.Array]]
    zone: str
    time_format: str | None = None
    day_first: bool | None = None

    def __call__(self, values: pa.Array) -> Cleaned:
        reading = None if self.time_format else self._uniform(values)
        if reading is None:
            values = _without_blanks(values)
            reading = self._mixed(values)
        micros, valid, is_utc = reading
        valid = valid & (micros >= _FIRST) & (micros < _LAST)
        if self.zone != "UTC" and (local := valid & ~is_utc).any():
            micros = micros.copy()
            clock = pa.array(micros[local].view("datetime64[us]"))
            micros[local] = arrays.numpy(
                pc.assume_timezone(clock, self.zone, ambiguous="earliest", nonexistent="latest")
            )
        unread = arrays.present(values) & ~valid
        faults = {"is not a date and time": unread} if unread.any() else {}
        return Cleaned(pa.array(micros, pa.timestamp("us"), mask=~valid), faults)

    def _uniform(self, values: pa.Array) -> Reading | None:
        """One cast reads a batch that is all ISO or all epoch, as nearly every log is."""
        for kind in pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.int64():
            with suppress(pa.ArrowInvalid):
                values[:1].cast(kind)
                numbers, valid = arrays.numpy(values.cast(kind)), arrays.present(values)
                if kind != pa.int64():
                    return numbers, valid, np.full(len(values), kind.tz is not None)
                reading = self._numeric(numbers, np.zeros(len(values), np.int64))
                return reading if (reading[1] == valid).all() else None
        return None

    def _mixed(self, values: pa.Array) -> Reading:
        if self.time_format not in (None, "epoch", "excel"):
            values = Cleaner(self._by_format)(values).values
        else:
            values = pc.replace_substring_regex(values, _COMPACT, r"\1-\2-\3 \4:\5:\6\7")
        is_number = arrays.matches(values, r"^(\d{1,18}|[1-8]\d{18})([.,]\d*)?$")
        if not self.time_format:
            is_number &= ~arrays.matches(values, r"^(19|20)\d{6}$")
        reading = (np.zeros(len(values), np.int64), *np.zeros((2, len(values)), bool))
        for rows, read in (is_number, self._digits), (~is_number, self._spelled):
            if (rows := rows & arrays.present(values)).any():
                for whole, part in zip(reading, read(arrays.where(values, rows)), strict=True):
                    whole[rows] = part
        return reading[0], reading[1], reading[2]

    def _by_format(self, cell: str) -> str:
        try:
            time = datetime.strptime(cell, self.time_format or "")
        except (ValueError, re.error):
            return cell if re.match(r"\d{4}-\d\d-\d\d", cell) else ""  # ISO is always read.
        # strptime drops a zone that is a literal Z or a name.
        zone = None if time.tzinfo else re.search(rf"(?<![A-Z])({'|'.join(_ZONE_HOURS)})\b", cell)
        return time.isoformat() + (zone[1] if zone else "")

    def _digits(self, values: pa.Array) -> Reading:
        parts = pc.extract_regex(values, _NUMBER)
        whole = arrays.numpy(parts.field("whole"))
        if self.time_format == "excel":
            days = np.minimum(whole, 10**6) - _EXCEL_EPOCH_DAYS
            clock = np.rint(_fraction(parts.field("fraction"), 12) / 1e12 * 86_400)
            valid = (whole > 0) & (whole < 10**6)
            return days * DAY + clock.astype(np.int64) * SECOND, valid, np.zeros(len(whole), bool)
        return self._numeric(whole, _fraction(parts.field("fraction"), 6))

    def _numeric(self, whole: np.ndarray, millionths: np.ndarray) -> Reading:
        low, high = _EPOCH_SECONDS
        if self.time_format == "epoch":
            valid = whole < high
            micros = np.where(valid, whole, 0) * SECOND + millionths
        else:
            if len(whole) and all(_is_date_and_hour(int(n)) for n in (whole.min(), whole.max())):
                raise InputError(
                    f"{self.where} holds numbers such as {whole[0]}, which could be a date and "
                    "hour or epoch seconds. Set `time_format` to '%Y%m%d%H' or 'epoch'."
                )
            micros, valid = np.zeros(len(whole), np.int64), np.zeros(len(whole), bool)
        for per_second in 1, 10**3, 10**6, 10**9:
            if (fits := (whole >= low * per_second) & (whole < high * per_second)).any():
                seconds, rest = np.divmod(whole[fits], per_second)
                micros[fits] = seconds * SECOND + (rest * SECOND + millionths[fits]) // per_second
                valid |= fits
        return micros, valid, np.ones(len(whole), bool)

    def _spelled(self, values: pa.Array) -> Reading:
        parts = pc.extract_regex(values, _PARTS)
        days = Cleaner(self._day, kind=pa.int64())(parts.field("date")).values
        offsets = Cleaner(_offset_minutes, kind=pa.int64())(parts.field("zone"))
        hour, minute, second = (
            arrays.numpy(pc.utf8_lpad(parts.field(name), 1, "0"))
            for name in ("hour", "minute", "second")
        )
        has_half = arrays.matches(parts.field("half"), ".")
        valid = arrays.present(days) & (hour < np.where(has_half, 13, 24))
        valid &= (minute < 60) & (second <= 60)
        for unread in offsets.faults.values():
            valid &= ~unread
        hour = np.where(has_half, hour % 12, hour) + 12 * arrays.matches(parts.field("half"), "P|p")
        seconds = (hour * 60 + minute - arrays.numpy(offsets.values)) * 60 + second
        micros = arrays.numpy(days) * DAY + seconds * SECOND + _fraction(parts.field("fraction"), 6)
        return micros, valid, arrays.present(offsets.values)

    def _day(self, cell: str) -> str:
        found = _dates(cell)
        if self.day_first is not None:
            order = "dmy" if self.day_first else "mdy"
        else:
            order = self._order(cell) if len(set(found.values())) > 1 else next(iter(found), "")
        day = found.get(order) or found.get("")
        return str((day - date(1970, 1, 1)).days) if day else ""

    def _order(self, cell: str) -> str:
        if self._shown_order is None:
            raise InputError(
                f"{self.where} has dates such as {cell!r}, whose day and month could be either "
                "way round. Set `day_first` to true or false, give a `time_format` such as "
                "'%d/%m/%Y %H:%M', or write dates as YYYY-MM-DD."
            )
        return self._shown_order

    @cached_property
    def _shown_order(self) -> str | None:
        """The only order of day, month and year that fits the column's dates, if there is one."""
        orders = {"dmy", "mdy", "ymd"}
        for values in self.scan():
            parts = pc.extract_regex(pc.utf8_trim_whitespace(values), _PARTS)
            for found in map(_dates, parts.field("date").unique().drop_null().to_pylist()):
                if found and "" not in found:
                    orders.intersection_update(found)
            if len(orders) < 2:
                return next(iter(orders), None)
        return None


def _without_blanks(values: pa.Array) -> pa.Array:
    def blank(cell: str) -> str:
        return "" if label(cell).lower() in MAYBE_MISSING else label(cell)

    values = pc.utf8_trim_whitespace(values)
    odd = r"^\D*$|\x00"
    return Cleaner(blank, odd)(values).values if arrays.matches(values, odd).any() else values


def _fraction(digits: pa.Array, places: int) -> np.ndarray:
    return arrays.numpy(pc.utf8_rpad(pc.utf8_slice_codeunits(digits, 0, places), places, "0"))


def _is_date_and_hour(number: int) -> bool:
    return bool(re.fullmatch(r"20[0-4]\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d", str(number)))


def _dates(cell: str) -> dict[str, date]:
    """The date under each order that fits it, or under "" if its spelling shows the order."""
    words = [w for w in re.findall(r"[^\W\d_]+|\d+", cell.lower()) if not re.fullmatch(_FILLER, w)]
    if len(words) == 1 and len(cell) == 8:
        words = [cell[:4], cell[4:6], cell[6:]]
    if len(words) != 3 or not all(w in _MONTHS or (w.isdecimal() and len(w) < 5) for w in words):
        return {}
    if words[0] in _MONTHS:
        orders = {"": "mdy"}
    elif len(words[0]) == 4:
        orders = {"": "ymd"}
    elif words[1] in _MONTHS:
        orders = {"": "dmy"}
    else:
        orders = {order: order for order in ("dmy", "mdy", "ymd")}
    found = {}
    for name, order in orders.items():
        year, month, day = (words[order.index(part)] for part in "ymd")
        if len(year) in (2, 4) and year.isdecimal() and day.isdecimal():
            with suppress(ValueError):
                century = 2000 if len(year) == 2 else 0
                found[name] = date(century + int(year), _MONTHS.get(month) or int(month), int(day))
    return found


def _offset_minutes(zone: str) -> str:
    zone = zone.upper()
    if not zone:
        return ""
    if zone in _ZONE_HOURS:
        return str(60 * _ZONE_HOURS[zone])
    if parts := re.fullmatch(r"(?:UTC|GMT)? ?([-+])([01]?\d):?([0-5]\d)?( \(?[A-Z ]+\)?)?", zone):
        return str(int(parts[1] + "1") * (60 * int(parts[2]) + int(parts[3] or 0)))
    raise Unreadable("has an unknown time zone")
