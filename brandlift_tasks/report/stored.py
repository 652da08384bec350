"""Read one study's page, or one of its tables, from the store."""

from datetime import date
from typing import Any

import pandas as pd

from brandlift_tasks.config.studies import Study
from brandlift_tasks.config.workspace import BrokenStudy, Workspace
from brandlift_tasks.errors import ConfigError
from brandlift_tasks.report.page import Attempt, StudyPage, tables_of
from brandlift_tasks.store.files import Store
from brandlift_tasks.store.outcomes import Detail, not_overtaken, read_details, read_outcomes
from brandlift_tasks.store.results import published, read_table

TREND_DAYS = 120
_VERSIONED_BY = {
    "config_hash": "study file",
    "inputs_hash": "input files",
    "product_version": "brandlift version",
}


class UnknownStudyError(ConfigError):
    """There is neither a study file nor a record by this name."""


def read_page(workspace: Workspace, name: str, day: date | None = None) -> StudyPage:
    """The result for `day`, or else the latest one, with whatever went wrong after it."""
    store = workspace.store
    study, outcomes = _find(workspace, name, day)
    kind = outcomes["kind"].iloc[-1] if study is None else study.kind
    page = StudyPage(title=name, kind=kind, day=day, final=False)
    page.published_days = outcomes.loc[outcomes["served"], "date"].tolist()
    if isinstance(study, BrokenStudy):
        page.file_problem = study.error
    asked = not_overtaken(outcomes) if day is None else outcomes[outcomes["date"] == day]
    if asked.empty:
        return page

    shown = published(asked, latest=True)
    newest = asked.tail(1)
    subject = next((newest if shown.empty else shown).itertuples())
    page.day, page.kind = subject.date, subject.kind
    versions = outcomes[outcomes["date"] == page.day]
    runs = outcomes.loc[versions.index.union(newest.index)]
    details = dict(zip(runs.index, read_details(store, runs), strict=True))
    attempts = _attempts(runs, details)
    page.attempts = [attempt for attempt in attempts if attempt.day == page.day]
    page.stopped = attempts[-1] if attempts[-1].state != "published" else None
    detail = details[subject.Index]
    page.config, page.findings, page.notes = detail.config or {}, detail.findings, detail.notes
    # The gates' warnings are shown from their findings, which keep file names apart.
    flagged = [finding.check for finding in detail.findings if finding.result != "passed"]
    from_gates = tuple(f"{check}{joint}" for check in flagged for joint in (": ", " ("))
    page.warnings = [text for text in subject.warnings if not text.startswith(from_gates)]
    if not shown.empty:
        page.final = subject.final
        if study is not None and not isinstance(study, BrokenStudy):
            page.file_changed = study.config_hash != subject.config_hash
        _read_results(store, page, outcomes[outcomes["kind"] == page.kind], shown)
    return page


def _find(
    workspace: Workspace, name: str, day: date | None
) -> tuple[Study | BrokenStudy | None, pd.DataFrame]:
    try:
        study = workspace.studies([name])[name]
    except ConfigError as error:
        # A study whose file has been removed keeps its results.
        outcomes = read_outcomes(workspace.store, studies=[name])
        if outcomes.empty:
            raise UnknownStudyError(str(error)) from None
        return None, outcomes
    if not isinstance(study, BrokenStudy):
        # Starting from its first day keeps a live study's page quick however old the store is.
        first = min(study.start, day or study.start)
        outcomes = read_outcomes(workspace.store, first, studies=[name])
        if not outcomes.empty:
            return study, outcomes
    return study, read_outcomes(workspace.store, studies=[name])


def _attempts(runs: pd.DataFrame, details: dict[Any, Detail]) -> list[Attempt]:
    rows = list(runs.itertuples())
    return [
        Attempt(
            day=run.date,
            finished_at=run.finished_at,
            state=run.state,
            stage=run.stage,
            reason=run.reason,
            findings=details[run.Index].findings,
            served=run.served,
            changes=[
                label
                for column, label in _VERSIONED_BY.items()
                if getattr(run, column) != getattr(earlier, column)
            ],
        )
        for earlier, run in zip([rows[0], *rows], rows, strict=False)
    ]


def _read_results(
    store: Store, page: StudyPage, outcomes: pd.DataFrame, shown: pd.DataFrame
) -> None:
    versions = published(outcomes, history=True)
    earlier = versions[versions["served"] & (versions["date"] < page.day)].tail(TREND_DAYS - 1)
    series = read_table(
        store, page.kind, pd.concat([earlier, versions[versions["date"] == page.day]])
    )
    page.series = series
    page.tables = {name: read_table(store, name, shown) for name in tables_of(page.kind)}
