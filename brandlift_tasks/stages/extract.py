"""The rows behind a published lift result, one a user and question, for follow-up analyses."""

from datetime import date

import pandas as pd

from brandlift_tasks.config.studies import LiftStudy
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.errors import InputError, suggest
from brandlift_tasks.filters.lift_logs import LiftLogs, open_tables
from brandlift_tasks.stages.reading import inventory_of
from brandlift_tasks.store.outcomes import read_details, read_outcomes
from brandlift_tasks.store.results import published


def extract(
    workspace: Workspace, name: str, day: date | None = None, question: str | None = None
) -> tuple[str, pd.DataFrame]:
    """A question (by default the first) and its users, from the result's inputs and settings."""
    store = workspace.store
    chosen = published(read_outcomes(store, day, day, [name]), latest=True)
    if chosen.empty or chosen["kind"].item() != "lift":
        when = f" for {day}" if day else ""
        raise InputError(f"{name} has no published lift result{when}. See `brandlift status`.")
    study = LiftStudy.model_validate(read_details(store, chosen)[0].config)
    question = question or next(iter(study.questions))
    if question not in study.questions:
        raise InputError(
            f"{name} has no question {question!r}. {suggest(question, study.questions)}"
        )
    day = chosen["date"].item()
    shares = inventory_of(store, chosen["attempt"].item()).shares(study, day)
    connection = store.connect()
    open_tables(connection, store, [(study, shares)])
    logs = LiftLogs(connection, workspace, study, shares, day)
    return question, logs.users(question, grouped=False)
