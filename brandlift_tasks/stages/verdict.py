"""The last task: account for every study that the run took on."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from brandlift_tasks.config.studies import Kind
from brandlift_tasks.config.workspace import BrokenStudy, Workspace
from brandlift_tasks.stages.batch import Batch, Work
from brandlift_tasks.store.files import new_id
from brandlift_tasks.store.outcomes import commit, read_outcomes


@dataclass(frozen=True)
class Problem:
    study: str
    state: str
    stage: str
    reason: str

    def __str__(self) -> str:
        return f"{self.study}: {self.state} at {self.stage}. {self.reason}"


def verdict(
    workspace: Workspace,
    kind: Kind,
    day: date,
    ingested: str | None,
    names: Sequence[str] = (),
    run_id: str = "",
    failed_tasks: Sequence[str] = (),
) -> list[Problem]:
    """The studies that were not published. One that no gate accounted for is recorded as failed.

    `ingested` is the key that the ingest stage returned, or None if it never finished.
    """
    store = workspace.store
    if ingested:
        batch = Batch.load(store, ingested)
    else:
        works = [
            Work(name=name, study=None if isinstance(study, BrokenStudy) else study)
            for name, study in workspace.due(kind, day, names).items()
        ]
        batch = Batch(attempt=new_id(), run_id=run_id, kind=kind, day=day, stage="", works=works)
    outcomes = read_outcomes(store, day, day)
    ended = outcomes[outcomes["attempt"] == batch.attempt].drop_duplicates("study", keep="last")
    stage = ", ".join(failed_tasks) or ("unknown" if ingested else "ingest")
    reason = (
        "A task failed or was killed before this study ended. Read its log, then clear the run."
    )
    accounted = set(ended["study"])
    lost = [
        batch.outcome(work, state="failed", stage=stage, reason=reason)
        for work in batch.works
        if work.name not in accounted
    ]
    commit(store, lost)
    unpublished = [*ended[ended["state"] != "published"].itertuples(), *lost]
    return [Problem(row.study, row.state, row.stage, row.reason) for row in unpublished]
