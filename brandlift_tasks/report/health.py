"""Studies by day, with problems first. Only the studies on the page are looked at closely."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from brandlift_tasks.config.studies import Study
from brandlift_tasks.config.workspace import BrokenStudy, Workspace
from brandlift_tasks.durations import parse_duration
from brandlift_tasks.store.outcomes import read_outcomes, recorded_days

DAYS, PAGE_SIZE, MAX_REMARKS = 30, 50, 6
# How a study stands on the latest day that it was due, worst first.
STANDINGS = {
    "stopped": "Blocked or failed",
    "missing": "No outcome",
    "earlier": "Blocked earlier",
    "warned": "Warnings",
    "healthy": "Healthy",
}
_STOPPED, _PUBLISHED = ("blocked", "failed"), ("published", "warned")
_RAN = _STOPPED + _PUBLISHED


class Cell(NamedTuple):
    """A study's day. Beside an outcome's states there are warned, missing, waiting and idle."""

    state: str
    stage: str = ""
    messages: tuple[str, ...] = ()
    stale: bool = False


class Remark(NamedTuple):
    """The latest wording of something that went wrong, and every day on which it did."""

    cell: Cell
    text: str
    days: list[date]


@dataclass(frozen=True)
class Row:
    name: str
    cells: dict[date, Cell]
    file_problem: str

    @property
    def standing(self) -> str:
        states = [cell.state for cell in self.cells.values() if cell.state not in _NOT_DUE]
        latest = states[-1] if states else "published"
        if self.file_problem or latest in _STOPPED:
            return "stopped"
        if latest == "missing":
            return "missing"
        if any(state in _STOPPED for state in states):
            return "earlier"
        return "warned" if latest == "warned" else "healthy"

    @property
    def stale_day(self) -> date | None:
        """The day whose result is served in place of a newer one that did not publish."""
        ran = [(day, cell) for day, cell in self.cells.items() if cell.state in _RAN]
        if not ran or ran[-1][1].state not in _STOPPED:
            return None
        return max((d for d, cell in ran if cell.stale or cell.state not in _STOPPED), default=None)

    def _has_cleared(self, remark: Remark) -> bool:
        """Whether it is a warning that a later day's result no longer has."""
        return remark.cell.state == "warned" and any(
            day > remark.days[0] and cell.state in _PUBLISHED for day, cell in self.cells.items()
        )

    def remarks(self, *, cleared: bool = False) -> list[Remark]:
        """Blocks first, then the newest. Messages that differ only in their figures are one."""
        found: dict[tuple[str, str], Remark] = {}
        for day, cell in reversed(self.cells.items()):
            for text in cell.messages:
                key = cell.state, re.sub(r"\d[\d.,e+-]*", "", text)
                found.setdefault(key, Remark(cell, text, [])).days.append(day)
        chosen = [remark for remark in found.values() if self._has_cleared(remark) == cleared]
        return sorted(chosen, key=lambda remark: remark.cell.state not in _STOPPED)


_NOT_DUE = ("idle", "waiting")
_IDLE, _WAITING = Cell("idle"), Cell("waiting")
_MISSING = Cell("missing", messages=("The study was due, but no run has recorded it.",))


@dataclass(frozen=True)
class Health:
    days: list[date]
    counts: Counter[str]
    rows: list[Row]
    matches: int
    page: int

    @property
    def pages(self) -> int:
        return max(1, math.ceil(self.matches / PAGE_SIZE))


def read_health(
    workspace: Workspace, until: date | None = None, search: str = "", show: str = "", page: int = 1
) -> Health:
    """One page of the studies whose name or messages hold `search`, and that stand as `show`."""
    studies = workspace.studies()
    last = until or _last_day(workspace, studies)
    days = [last - timedelta(days=back) for back in reversed(range(DAYS))]
    recorded = _recorded(workspace, days)
    unrecorded = _unrecorded(workspace, days)
    first_run = min(recorded_days(workspace.store), default=date.min)
    wanted = search.strip().casefold()
    rows = []
    for name in sorted(studies.keys() | recorded.keys()):
        study, known = studies.get(name), recorded.get(name, {})
        # Results are cumulative, so the first run of all covers the days before it.
        due = _due(study, [day for day in days if day >= first_run] if known else days)
        cells = {day: known.get(day) or (unrecorded[day] if day in due else _IDLE) for day in days}
        row = Row(name, cells, study.error if isinstance(study, BrokenStudy) else "")
        # A study with nothing in these days is listed only when it is asked for by name.
        if _mentions(row, wanted) if wanted else (known or due or row.file_problem):
            rows.append((row.standing, row))
    counts = Counter(standing for standing, _ in rows)
    rows.sort(key=lambda pair: list(STANDINGS).index(pair[0]))
    matching = [row for standing, row in rows if show in ("", standing)]
    page = max(1, min(page, math.ceil(len(matching) / PAGE_SIZE)))
    shown = matching[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    return Health(days, counts, shown, len(matching), page)


def _last_day(workspace: Workspace, studies: dict[str, Study | BrokenStudy]) -> date:
    """The latest day on which anything ran or should have run."""
    yesterday = workspace.yesterday()
    due = [
        min(study.final_day or yesterday, yesterday)
        for study in studies.values()
        if not isinstance(study, BrokenStudy) and study.start <= yesterday
    ]
    return max([*due, *recorded_days(workspace.store)], default=yesterday)


def _due(study: Study | BrokenStudy | None, days: list[date]) -> set[date]:
    if study is None or isinstance(study, BrokenStudy):
        return set()
    last = study.final_day or date.max
    return {day for day in days if study.start <= day <= last}


def _recorded(workspace: Workspace, days: list[date]) -> dict[str, dict[date, Cell]]:
    outcomes = read_outcomes(workspace.store, days[0], days[-1])
    outcomes["stale"] = outcomes.groupby(["study", "date"])["served"].transform("any")
    current = outcomes[outcomes["current"]]
    columns = ("study", "date", "state", "stage", "reason", "warnings", "stale")
    cells: dict[str, dict[date, Cell]] = defaultdict(dict)
    for name, day, state, stage, reason, warnings, stale in zip(
        *(current[column].tolist() for column in columns), strict=True
    ):
        if state == "published":
            cells[name][day] = Cell("warned" if len(warnings) else state, "", tuple(warnings))
        else:
            cells[name][day] = Cell(state, stage, (reason,), stale)
    return cells


def _unrecorded(workspace: Workspace, days: list[date]) -> dict[date, Cell]:
    """A day without an outcome is missing only once its run can no longer be waiting for files."""
    settings, now = workspace.settings, datetime.now(UTC).replace(tzinfo=None)
    patience = parse_duration(settings.start_after) + parse_duration(settings.marker_timeout)
    return {day: _MISSING if workspace.end_of(day) + patience < now else _WAITING for day in days}


def _mentions(row: Row, wanted: str) -> bool:
    messages = {text for cell in row.cells.values() for text in cell.messages}
    return any(wanted in text.casefold() for text in (row.name, row.file_problem, *messages))
