"""The words of each alert, as plain text of bounded length."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Literal

from brandlift_tasks.gates.checks import all_checks

if TYPE_CHECKING:
    from brandlift_tasks.stages.verdict import Problem

# Each is also a heading in the runbook.
AlertName = Literal["run_failed", "backfill_failed", "run_late", "results_stale", "check_failed"]

MAX_NAMES = 20
MAX_REASON_CHARACTERS = 1_200
MAX_PROBLEMS_CHARACTERS = 6_000


@dataclass(frozen=True)
class Alert:
    """`subject` never holds users' text."""

    subject: str
    body: str


@dataclass(frozen=True)
class Places:
    """Where an alert sends its reader."""

    ui: str
    runbook: str
    log: str
    workspace: str


def run_failed(
    places: Places, dag_id: str, day: date, problems: Sequence[Problem], cause: str = ""
) -> Alert:
    """`cause` says why the run failed where it could not account for its studies."""
    names = [problem.study for problem in problems]
    count = f": {_counted(len(names), 'study', 'studies')} not published" if names else ""
    lines = [*_problem_lines(places, problems)] or [f"- {_line(cause, MAX_REASON_CHARACTERS)}"]
    lines += ["", *_recovery(places, dag_id, day, names)]
    return _alert(places, "run_failed", f"{dag_id} failed for {day}{count}", lines)


def backfill_failed(
    places: Places, dag_id: str, problems_by_day: Mapping[date, Sequence[Problem]]
) -> Alert:
    days = sorted(problems_by_day)
    latest = {problem.study: problem for day in days for problem in problems_by_day[day]}
    lines = [
        f"Days: {_listed([str(day) for day in days], 62)}. The latest cause for each study:",
        *_problem_lines(places, list(latest.values())),
        "",
        "To recover, fix each cause, then do one of these:",
        f"- Backfill these days again, reprocessing errored runs: {places.ui}/dags/{dag_id}",
        f"- Run: {_command(places, 'run', '--date', days[0], '--to', days[-1])}",
    ]
    subject = f"a backfill of {dag_id} failed on {_counted(len(days), 'day', 'days')}"
    return _alert(places, "backfill_failed", subject, lines)


def run_late(places: Places, dag_id: str, day: date, studies: Sequence[str]) -> Alert:
    lines = [
        f"No outcome yet for: {_listed(studies)}.",
        f"See whether the DAG is paused, or its run is waiting or stuck: {places.ui}/dags/{dag_id}",
        f"If there is no run for that day, trigger one with day = {day}.",
    ]
    return _alert(places, "run_late", f"{dag_id} is late for {day}", lines)


def results_stale(places: Places, day: date, studies: Sequence[str]) -> Alert:
    lines = [
        f"Nothing is published for {day} or a later day for: {_listed(studies)}.",
        f"See why: {_command(places, 'status')}",
    ]
    subject = f"results are stale for {_counted(len(studies), 'study', 'studies')}"
    return _alert(places, "results_stale", subject, lines)


def check_failed(places: Places, cause: str) -> Alert:
    lines = [
        _line(cause, MAX_REASON_CHARACTERS),
        "The daily runs may be stopped by the same cause.",
    ]
    return _alert(places, "check_failed", "the freshness check cannot run", lines)


def _alert(places: Places, name: AlertName, subject: str, lines: Sequence[str]) -> Alert:
    links = [f"Log: {places.log}", f"Runbook: {places.runbook}#{name}"]
    return Alert(f"brandlift: {subject}", "\n".join([*lines, "", *links]))


def _problem_lines(places: Places, problems: Sequence[Problem]) -> Iterator[str]:
    """Studies with one cause share a line, the commonest cause first."""
    groups = defaultdict(list)
    for problem in problems:
        groups[problem.state, problem.stage, problem.reason].append(problem.study)
    room, left_out = MAX_PROBLEMS_CHARACTERS, []
    for (state, stage, reason), names in sorted(groups.items(), key=lambda item: -len(item[1])):
        if room <= 0:
            left_out += names
            continue
        where = f"the {stage} gate" if state == "blocked" else stage
        entries = " ".join(f"{places.runbook}#{name}" for name in _runbook_entries(state, reason))
        line = (
            f"- {_listed(names)}: {state} at {where}. {_line(reason, MAX_REASON_CHARACTERS)}\n"
            f"  {entries}"
        )
        room -= len(line)
        yield line
    if left_out:
        yield f"- Also not published: {_listed(left_out)}. The log has every study and cause."


def _runbook_entries(state: str, reason: str) -> list[str]:
    named = [
        name
        for name, check in all_checks().items()
        if re.search(rf"\b{name}( \(.*?\))?: {re.escape(check.measure)}", reason)
    ]
    return named or ["study_error" if state == "blocked" else "task_failed"]


def _recovery(places: Places, dag_id: str, day: date, names: Sequence[str]) -> list[str]:
    few = names if len(names) <= MAX_NAMES else []
    options = [word for name in few for word in ("--study", name)]
    return [
        "To recover, fix each cause, or waive its check in the study file "
        f"({places.runbook}#waivers). Then do one of these:",
        f"- Clear the whole run: {places.log.partition('/tasks/')[0]}",
        f"- Trigger {dag_id} with day = {day}" + (f" and studies = {_listed(few)}" if few else ""),
        f"- Run: {_command(places, 'run', '--date', day, *options)}",
    ]


def _command(places: Places, name: str, *arguments: object) -> str:
    words = ["brandlift", name, "-w", places.workspace, *map(str, arguments)]
    return _unbroken(shlex.join(words))


def _listed(names: Sequence[str], most: int = MAX_NAMES) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(_line(name, 100) for name in names[:most]) + more


def _line(text: str, most: int) -> str:
    return _unbroken(text if len(text) <= most else text[: most - 1] + "…")


def _unbroken(text: str) -> str:
    """Users' text must not start a line of its own, where it could pass for an instruction."""
    return "".join(character if character.isprintable() else " " for character in text)


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
