"""The two stages of an attribution run: cut out each study's events, then attribute them."""

from collections import defaultdict
from datetime import date
from typing import Any

import pandas as pd

from brandlift_tasks import attribution
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.durations import parse_duration
from brandlift_tasks.filters.events import write_events
from brandlift_tasks.gates.checks import Measurement
from brandlift_tasks.stages.batch import Work, labelled, stage
from brandlift_tasks.stages.reading import inventory_of, reading
from brandlift_tasks.store.files import local_file

_PASSED_ON = {
    *("window", "lookback", "nearness", "nearness_margin", "match_on", "censored_users"),
    *("replicates", "confidence"),
}


def _settings(workspace: Workspace, work: Work, day: date) -> dict[str, Any]:
    study = work.attribution
    first, last = study.exposure_days(day)
    return study.model_dump(include=_PASSED_ON) | {
        "start": workspace.start_of(first),
        "end": workspace.end_of(last),
        "as_of": workspace.end_of(day),
        "spend": study.spend_to_date(day),
        "seed": study.seed_for(work.name),
        "thresholds": attribution.DEFAULT_THRESHOLDS,
    }


def filter_events(workspace: Workspace, key: str) -> str:
    store = workspace.store
    with stage(store, key, "filter") as batch:
        inventory = inventory_of(store, batch.attempt)
        connection = store.connect()
        for work in batch.works:
            study, settings = work.attribution, _settings(workspace, work, batch.day)
            shares = inventory.shares(study, batch.day)
            span = (settings["start"] - parse_duration(study.lookback), settings["as_of"])
            exposures = (settings["start"], settings["end"])
            saved = f"{batch.new_key()}.parquet"
            with (
                work.isolated(),
                reading(store, shares),
                store.creating(saved, durable=False) as path,
            ):
                measurement = write_events(
                    connection, store, study, shares["events"], span, exposures, path
                )
                log = attribution.summarise_log(path, attribution.AttributionSpec(**settings))
                measurement.set(
                    "missing_near_impressions", log["channels_without_near_impressions"]
                )
                measurement.set(
                    "attributed_only",
                    log["attributed_only_p"] < 1e-6,
                    f"{log['conversions_without_impression']:,.0f} of {log['conversions']:,.0f} "
                    "conversions have no earlier impression",
                )
                measurement.set(
                    "bot_paths",
                    log["bot_event_share"],
                    f"the longest has {log['longest_path']:,.0f} events",
                )
                work.measurements.append(measurement)
                work.artifacts["log"] = {"events": saved}
    return batch.save(store)


def estimate(workspace: Workspace, key: str) -> str:
    store = workspace.store
    tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
    with stage(store, key, "attribute") as batch:
        for work in batch.works:
            saved = store.path(work.artifacts["log"]["events"])
            with work.isolated(), local_file(store.fs, saved) as events:
                result = attribution.attribute(events, **_settings(workspace, work, batch.day))
                tables["attribution"].append(labelled(result.table, study=work.name))
                for name in ("thresholds", "strata", "channels"):
                    tables[name].append(labelled(getattr(result, name), study=work.name))
                work.warnings += result.warnings
                work.notes += result.notes
                values = {
                    "poor_overlap": result.diagnostics["poor_overlap_channels"],
                    "failed_resamples": result.diagnostics["failed_replicate_share"],
                    "coherent_estimates": result.diagnostics["incoherent_rows"],
                }
                work.measurements.append(Measurement(values=values))
        batch.put_tables(store, tables)
    return batch.save(store)
