"""Where each study stands, and whether a final result still matches what it was made from."""

from collections.abc import Mapping, Sequence
from datetime import date

import pandas as pd

from brandlift_tasks.config.studies import Study
from brandlift_tasks.config.workspace import BrokenStudy, Workspace
from brandlift_tasks.ingest.settings import superseded
from brandlift_tasks.store.catalog import FileVersion, History, read_catalog
from brandlift_tasks.store.inventory import Inventory, inputs_hash
from brandlift_tasks.store.outcomes import not_overtaken, read_outcomes

COLUMNS = ["study", "date", "state", "stage", "reason", "final", "inputs_changed", "warnings"]

Studies = Mapping[str, Study | BrokenStudy]


def status(
    workspace: Workspace, day: date | None = None, studies: Sequence[str] = ()
) -> pd.DataFrame:
    """A row a study: its current outcome on `day`, or on the latest day that it has one."""
    outcomes = not_overtaken(read_outcomes(workspace.store, day, day, studies))
    rows = outcomes.drop_duplicates("study", keep="last").reset_index(drop=True)
    defined = workspace.studies()
    changes = _changes(workspace, defined, rows[rows["final"] & (rows["state"] == "published")])
    if day is None:
        changes |= _past_the_end(defined, rows)
    return rows.assign(
        inputs_changed=rows["study"].isin(changes),
        reason=[changes.get(row.study, row.reason) for row in rows.itertuples()],
        warnings=rows["warnings"].map(" | ".join),
    )[COLUMNS]


def _past_the_end(studies: Studies, rows: pd.DataFrame) -> dict[str, str]:
    """Studies last run for a day that is now after their final one, so that no run is to come."""
    return {
        name: f"The study file has changed, and its final day is {final_day}. Run that day again."
        for name, day in zip(rows["study"], rows["date"], strict=True)
        if (final_day := getattr(studies.get(name), "final_day", None)) and final_day < day
    }


def _changes(workspace: Workspace, studies: Studies, finals: pd.DataFrame) -> dict[str, str]:
    if finals.empty:
        return {}
    history = read_catalog(workspace.store)
    inventory = Inventory(workspace.store, _ingested(workspace, history))
    changes = {}
    for final in finals.itertuples():
        study = studies.get(final.study)
        if study is None:
            continue
        if isinstance(study, BrokenStudy) or study.config_hash != final.config_hash:
            changed = "The study file has"
        else:
            files = (
                file
                for share in inventory.shares(study, final.date).values()
                for file in share.files
                # An undated file of users arrives every day, and is about that day's new users.
                if file.first_day or history[file.source, file.path][0].seen <= final.attempt
            )
            if inputs_hash(files) == final.inputs_hash:
                continue
            changed = "Its input files have"
        changes[final.study] = (
            f"{changed} changed since this final result. Run {final.date} again to restate it."
        )
    return changes


def _ingested(workspace: Workspace, history: History) -> list[FileVersion]:
    files = []
    for name, source in workspace.sources.items():
        latest = [v[-1] for (owner, _), v in history.items() if owner == name]
        kept = [version for version in latest if version.state != "forgotten"]
        replaced = superseded([version.path for version in kept], source)
        files += [version for version in kept if version.path not in replaced]
    return files
