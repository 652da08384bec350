"""The three model stages of a lift run. Each leaves its work in the store for the next."""

from collections import defaultdict

import pandas as pd

from brandlift_tasks import lift
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.gates.checks import Measurement
from brandlift_tasks.stages.batch import labelled, stage


def fit(workspace: Workspace, key: str) -> str:
    """Fit the respondent model."""
    store = workspace.store
    with stage(store, key, "fit") as batch:
        for work in batch.works:
            with work.isolated():
                for question, saved in work.artifacts.items():
                    model = lift.fit_respondents(
                        lift.Cells.from_bytes(batch.get(store, saved["cells"]))
                    )
                    saved["fit"] = batch.put(store, model.to_bytes())
                    values = {"convergence": 1 - model.diagnostics["converged"]}
                    work.measurements.append(Measurement(question=question, values=values))
    return batch.save(store)


def extrapolate(workspace: Workspace, key: str) -> str:
    """Fit the two extrapolation models, and make the point estimates."""
    store = workspace.store
    with stage(store, key, "extrapolate") as batch:
        for work in batch.works:
            with work.isolated():
                for question, saved in work.artifacts.items():
                    cells = lift.Cells.from_bytes(batch.get(store, saved["cells"]))
                    model = lift.RespondentFit.from_bytes(batch.get(store, saved["fit"]))
                    points = lift.extrapolate(cells, model)
                    saved["points"] = batch.put(store, points.to_bytes())
                    seen = cells.diagnostics | points.diagnostics
                    values = {
                        "extrapolation_convergence": 1 - seen["converged"],
                        "prediction_range": seen["predictions_out_of_range"],
                        "outside_respondents": seen["outside_share"],
                        "respondents": seen["n_treatment"] + seen["n_control"],
                    }
                    work.measurements.append(Measurement(question=question, values=values))
    return batch.save(store)


def bootstrap(workspace: Workspace, key: str) -> str:
    """Refit every replicate, and make the result tables."""
    store = workspace.store
    tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
    with stage(store, key, "bootstrap") as batch:
        for work in batch.works:
            with work.isolated():
                for question, saved in work.artifacts.items():
                    result = lift.bootstrap(
                        lift.Cells.from_bytes(batch.get(store, saved["cells"])),
                        lift.Extrapolation.from_bytes(batch.get(store, saved["points"])),
                    )
                    made = {
                        "lift": result.table,
                        "contrasts": result.contrasts,
                        "balance": result.balance,
                    }
                    for name, table in made.items():
                        tables[name].append(labelled(table, study=work.name, question=question))
                    work.warnings += [f"{question}: {warning}" for warning in result.warnings]
                    work.notes += [f"{question}: {note}" for note in result.notes]
                    values = {
                        "failed_replicates": result.diagnostics["failed_replicate_share"],
                        "coherent_intervals": result.diagnostics["incoherent_rows"],
                    }
                    work.measurements.append(Measurement(question=question, values=values))
        batch.put_tables(store, tables)
    return batch.save(store)
