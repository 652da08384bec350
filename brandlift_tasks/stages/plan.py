"""Split a run's studies into shards of about equal work."""

import heapq

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.stages.batch import Batch, Work

# What any study costs, as a number of rows.
FIXED_COST = 200_000


def plan(workspace: Workspace, key: str, slots: int) -> list[dict[str, str]]:
    """For each shard, the key of its batch and its label in the UI."""
    batch = Batch.load(workspace.store, key)
    count = min(workspace.settings.shards or slots, len(batch.works))
    shards: list[list[Work]] = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    for work in sorted(batch.works, key=lambda work: -work.rows):
        load, number = heapq.heappop(loads)
        shards[number].append(work)
        heapq.heappush(loads, (load + work.rows + FIXED_COST, number))
    return [
        {
            "key": batch.model_copy(update={"works": works}).save(workspace.store),
            "label": works[0].name + (f" and {len(works) - 1} more" if len(works) > 1 else ""),
        }
        for works in (sorted(shard, key=lambda work: work.name) for shard in shards)
    ]
