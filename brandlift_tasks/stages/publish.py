"""Publish a shard's results in one step: a reader sees all of a study's tables or none."""

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.stages.batch import Batch
from brandlift_tasks.store.outcomes import commit


def publish(workspace: Workspace, key: str) -> str:
    batch = Batch.load(workspace.store, key)
    outcomes = [batch.outcome(work, state="published", stage="publish") for work in batch.works]
    tables = {name: batch.table(workspace.store, name) for name in batch.tables}
    commit(workspace.store, outcomes, tables)
    return key
