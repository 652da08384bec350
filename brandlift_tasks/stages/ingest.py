"""The first stage: parse new files, pin a manifest, and take on the studies that are due."""

from collections.abc import Mapping, Sequence
from datetime import date

from brandlift_tasks.config.sources import KIND_TABLES
from brandlift_tasks.config.studies import Kind
from brandlift_tasks.config.workspace import BrokenStudy, Workspace
from brandlift_tasks.stages.batch import Batch, Work
from brandlift_tasks.stages.input_measures import InputMeasures
from brandlift_tasks.stages.prune import prune
from brandlift_tasks.stages.sync import Sync, mark_damaged
from brandlift_tasks.store.catalog import Manifest
from brandlift_tasks.store.files import new_id
from brandlift_tasks.store.inventory import days_read, inputs_hash


def ingest(
    workspace: Workspace, kind: Kind, day: date, names: Sequence[str] = (), run_id: str = ""
) -> str:
    workspace.require_over(day)
    due = workspace.due(kind, day, names)
    prune(workspace)
    attempt = new_id()
    studies = [study for study in due.values() if not isinstance(study, BrokenStudy)]
    first_days = {
        table: min((days_read(study, table, day)[0] for study in studies), default=day)
        for table in KIND_TABLES[kind]
    }
    manifest = _sync(workspace, attempt, first_days, day)
    # Stored rows have no checksums inside them. An object store guards against rot by itself.
    if workspace.store.is_local and mark_damaged(workspace.store, manifest.files):
        manifest = _sync(workspace, attempt, first_days, day)
    if studies:
        manifest.save(workspace.store, attempt)

    measures = InputMeasures(workspace, manifest, kind, day)
    works = []
    for name, study in due.items():
        if isinstance(study, BrokenStudy):
            works.append(Work(name=name, error=study.error))
        else:
            shares = measures.inventory.shares(study, day)
            works.append(
                Work(
                    name=name,
                    study=study,
                    rows=shares[KIND_TABLES[kind][0]].rows,
                    inputs_hash=inputs_hash(f for share in shares.values() for f in share.files),
                    measurements=[measures.of(study, shares)],
                    warnings=measures.overwritten_days(study, shares),
                )
            )
    batch = Batch(attempt=attempt, run_id=run_id, kind=kind, day=day, stage="ingest", works=works)
    return batch.save(workspace.store)


def _sync(
    workspace: Workspace, attempt: str, first_days: Mapping[str, date], day: date
) -> Manifest:
    manifest = Sync(workspace, attempt).run(first_days)
    manifest.files = [f for f in manifest.files if f.overlaps(first_days[f.table], day)]
    return manifest
