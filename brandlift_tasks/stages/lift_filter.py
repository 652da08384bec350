"""Filter each lift study's logs, and group its users into the cells that the models fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import duckdb
import pandas as pd

from brandlift_tasks.config.studies import LiftStudy, lowered
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.errors import BrandliftError
from brandlift_tasks.filters.lift_logs import COUNT_COLUMN, ROWS_IN_MEMORY, LiftLogs, open_tables
from brandlift_tasks.filters.lift_measures import LiftMeasures
from brandlift_tasks.lift import Look, group_users
from brandlift_tasks.stages.batch import Batch, Work, labelled, stage
from brandlift_tasks.stages.reading import inventory_of, reading
from brandlift_tasks.store.inventory import Share

Job = tuple[Work, LiftStudy, dict[str, Share]]


def filter_lift(workspace: Workspace, key: str) -> str:
    store = workspace.store
    funnels: list[pd.DataFrame] = []
    with stage(store, key, "filter") as batch:
        inventory = inventory_of(store, batch.attempt)
        jobs = [(w, w.lift, inventory.shares(w.lift, batch.day)) for w in batch.works]
        for group in _groups(jobs):
            for connection, (work, study, shares) in _opened(workspace, group):
                with work.isolated(), reading(store, shares):
                    if connection is None:
                        connection = store.connect()
                        open_tables(connection, store, [(study, shares)])
                    logs = LiftLogs(connection, workspace, study, shares, batch.day)
                    funnels += _prepare(workspace, batch, work, logs)
                    work.warnings += _unmatched_ids(logs, shares)
        batch.put_tables(store, {"funnel": funnels})
    return batch.save(store)


def _groups(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    by_sources = defaultdict(list)
    for job in sorted(jobs, key=lambda job: min(job[1].campaigns)):
        by_sources[job[1].sources].append(job)
    for alike in by_sources.values():
        group: list[Job] = []
        for job in alike:
            if group and job[0].rows + sum(work.rows for work, _, _ in group) > ROWS_IN_MEMORY:
                yield group
                group = []
            group.append(job)
        yield group


def _opened(
    workspace: Workspace, group: list[Job]
) -> Iterator[tuple[duckdb.DuckDBPyConnection | None, Job]]:
    """Each job with its group's tables, or with None if they cannot be read together."""
    shared = None
    with suppress(duckdb.Error):
        connection = workspace.store.connect()
        open_tables(connection, workspace.store, [(study, shares) for _, study, shares in group])
        shared = connection
    for job in group:
        yield shared, job


def _prepare(workspace: Workspace, batch: Batch, work: Work, logs: LiftLogs) -> list[pd.DataFrame]:
    study, day = logs.study, batch.day
    assert study.final_day is not None
    spend = study.spend_to_date(day)
    measures = LiftMeasures(logs)
    funnels = []
    for name, question in study.questions.items():
        spec = study.options(
            question.family,
            exposed="exposed" if logs.knows_served else None,
            count=COUNT_COLUMN,
            seed=study.seed_for(work.name, name),
            spend=sum(spend.values()) if isinstance(spend, dict) else spend,
            look=Look(
                day=(day - study.start).days + 1, days=(study.final_day - study.start).days + 1
            ),
        )
        users = logs.users(name, grouped=True)
        try:
            cells = group_users(users, spec)
        except BrandliftError as error:
            # The gate still runs, since one of its checks may name the deeper cause.
            work.error = f"Question {name}: {error}"
            work.measurements.append(measures.of(name, {}, {}))
            continue
        work.artifacts[name] = {"cells": batch.put(workspace.store, cells.to_bytes())}
        work.measurements.append(
            measures.of(name, cells.diagnostics, _least_balanced(cells.balance))
        )
        funnel = logs.funnel.table(lowered(name), logs.not_applied(name))
        funnels.append(labelled(funnel, study=work.name, question=name))
    return funnels


def _unmatched_ids(logs: LiftLogs, shares: dict[str, Share]) -> Iterator[str]:
    """Ids that may be misspelt. They cannot block, since their rows may be yet to come."""
    for campaign in sorted(set(logs.study.campaigns) - shares["impressions"].keys):
        yield f"Campaign {campaign!r} has no impressions so far. If it has started, check its id."
    for name in logs.study.questions if shares["solicitations"].rows else ():
        key = lowered(name)
        if key not in logs.solicited_questions and logs.funnel.total(key, "responses"):
            yield (
                f"{name}: The study has solicitations, but none for this question, so its "
                "answers stand in for them. Check their question_id."
            )


def _least_balanced(balance: pd.DataFrame) -> dict[str, str]:
    """For each balance check, the covariates that differ most."""
    names: dict[str, dict[str, None]] = {"covariate_balance": {}, "respondent_balance": {}}
    columns = (balance[name].tolist() for name in ("p_value", "population", "covariate"))
    for p_value, population, covariate in sorted(zip(*columns, strict=True)):
        if p_value < 1e-3:
            names["covariate_balance" if population == "all" else "respondent_balance"][
                covariate
            ] = None
    return {check: ", ".join(found) for check, found in names.items()}
