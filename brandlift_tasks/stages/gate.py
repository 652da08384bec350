"""The task after each stage: record the studies that fail its suite, and pass the rest on."""

import logging

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.errors import BrandliftError
from brandlift_tasks.gates.suite import Subject, run_suite
from brandlift_tasks.stages.batch import Batch
from brandlift_tasks.store.outcomes import commit

log = logging.getLogger(__name__)


class NoSurvivorError(BrandliftError):
    """The gate stopped every study that reached it."""


def gate(workspace: Workspace, key: str) -> str:
    batch = Batch.load(workspace.store, key)
    _check(batch)
    survivors, stopped = [], []
    for work in batch.works:
        reasons = [finding.describe() for finding in work.findings if finding.result == "blocked"]
        if reason := " ".join([*reasons, work.error]).strip():
            state = "failed" if work.crashed else "blocked"
            stopped.append(batch.outcome(work, state=state, stage=batch.stage, reason=reason))
            log.error("%s is %s: %s", work.name, state, reason)
        else:
            survivors.append(work)
    commit(workspace.store, stopped)
    if stopped and not survivors:
        raise NoSurvivorError(f"No study passed the {batch.stage} gate. The reasons are above.")
    batch.works = survivors
    return batch.save(workspace.store)


def _check(batch: Batch) -> None:
    owners, subjects = [], []
    for work in batch.works:
        if work.study is not None:
            randomized = getattr(work.study, "design", None) == "randomized"
            waivers = work.study.waivers_on(batch.day)
            for measurement in work.measurements:
                owners.append(work)
                subjects.append(Subject(measurement, work.study.thresholds, waivers, randomized))
        work.measurements = []
    suite = batch.stage if batch.stage == "ingest" else f"{batch.kind}_{batch.stage}"
    for work, findings in zip(owners, run_suite(suite, batch.stage, subjects), strict=True):
        # A check of the audience gives the same finding for each of a study's questions.
        work.findings += [finding for finding in findings if finding not in work.findings]
