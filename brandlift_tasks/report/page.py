"""What a study page is drawn from, whether it comes from the store or from one result."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

import pandas as pd

from brandlift_tasks.gates.checks import Finding
from brandlift_tasks.store.results import TABLE_KINDS

KIND_NAMES = {"lift": "Brand lift", "attribution": "Attribution"}


@dataclass(frozen=True)
class Attempt:
    """One run of a study for one day. `reason` and a finding's `detail` may name users' files."""

    day: date
    finished_at: datetime
    state: str
    stage: str
    reason: str
    findings: list[Finding]
    served: bool
    changes: list[str]


@dataclass
class StudyPage:
    """`tables` is empty where nothing is published; `stopped` is the run that did not publish.

    `series` holds the main table's rows for every day up to `day`, and for each version of that
    day, with `current` false on those that were restated.
    """

    title: str
    kind: str
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    final: bool = True
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)
    day: date | None = None
    findings: list[Finding] = field(default_factory=list)
    series: pd.DataFrame | None = None
    attempts: list[Attempt] = field(default_factory=list)
    stopped: Attempt | None = None
    published_days: list[date] = field(default_factory=list)
    file_problem: str = ""
    file_changed: bool = False


def tables_of(kind: str) -> list[str]:
    return [name for name, owner in TABLE_KINDS.items() if owner == kind]


def page_of_result(result: Any, title: str | None, design: str | None) -> StudyPage:
    kind = "lift" if "lift" in result.table else "attribution"
    tables = {name: getattr(result, name) for name in tables_of(kind) if hasattr(result, name)}
    tables[kind] = table = result.table
    final = True
    if kind == "lift":
        tables = {name: rows.assign(question="") for name, rows in tables.items()}
        final = table["responses_needed"].isna().all() and "in_progress" not in set(table["status"])
    return StudyPage(
        title=title or KIND_NAMES[kind],
        kind=kind,
        tables=tables,
        final=bool(final),
        warnings=result.warnings,
        notes=result.notes,
        config={"design": design} if design else {},
    )
