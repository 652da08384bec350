"""Run one suite over many studies' measurements at once."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import pandas as pd

from brandlift_tasks.gates.checks import Finding, Measurement, all_checks, read_suite


class GateError(RuntimeError):
    """The suite could not be run, so nothing may pass it."""


@dataclass(frozen=True)
class Subject:
    """A row of the validated table, with the study's own say on the checks."""

    measurement: Measurement
    thresholds: Mapping[str, float]
    waivers: Mapping[str, str]
    randomized: bool = True


def run_suite(name: str, gate: str, subjects: Sequence[Subject]) -> list[list[Finding]]:
    """Each subject's findings, one for every check that applies to it."""
    checks = [check for check in all_checks().values() if check.suite == name]
    groups = defaultdict(list)
    for index, subject in enumerate(subjects):
        limits = tuple(subject.thresholds.get(check.name, check.threshold) for check in checks)
        groups[limits].append(index)

    findings: list[list[Finding]] = [[] for _ in subjects]
    for limits, members in groups.items():
        thresholds = {check.name: limit for check, limit in zip(checks, limits, strict=True)}
        table = pd.DataFrame([subjects[index].measurement.values for index in members], members)
        breaches = _breaches(name, table, thresholds)
        for index in members:
            findings[index] = [
                _finding(gate, check.name, subjects[index], thresholds, breaches.get(index, {}))
                for check in checks
                if subjects[index].randomized or not check.randomized_only
            ]
    return findings


def _finding(
    gate: str,
    check: str,
    subject: Subject,
    thresholds: Mapping[str, float],
    breaches: Mapping[str, tuple[str, float]],
) -> Finding:
    result, expected = breaches.get(check, ("passed", thresholds[check]))
    waiver = subject.waivers.get(check, "") if result != "passed" else ""
    observed = subject.measurement.values[check]
    return Finding.model_validate(
        {
            "gate": gate,
            "check": check,
            "question": None if all_checks()[check].whole_study else subject.measurement.question,
            "result": "waived" if waiver else result,
            "observed": observed,
            "expected": expected,
            "detail": subject.measurement.details.get(check, ""),
            "waiver": waiver,
        }
    )


def _breaches(
    name: str, table: pd.DataFrame, thresholds: dict[str, float]
) -> dict[int, dict[str, tuple[str, float]]]:
    """For each row and check that fails: whether it blocks or warns, and the limit it passed."""
    # Great Expectations skips missing values, which would let an unmeasured study through.
    table = table.fillna({column: 0 if column.endswith("_p") else math.inf for column in table})
    breaches: dict[int, dict[str, tuple[str, float]]] = defaultdict(dict)
    results = _validate(name, table, thresholds)
    for result in sorted(results, key=lambda r: r.expectation_config.severity == "critical"):
        rule = result.expectation_config
        outcome = "blocked" if rule.severity == "critical" else "warned"
        for index in result.result.get("unexpected_index_list") or []:
            breaches[index][rule.meta["check"]] = (outcome, rule.kwargs["max_value"])
    return breaches


def great_expectations() -> Any:
    """The library, which is slow to import, with its analytics and its chatter turned off."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    logging.getLogger("great_expectations").setLevel(logging.WARNING)
    return import_module("great_expectations")


def _validate(name: str, table: pd.DataFrame, thresholds: dict[str, float]) -> list[Any]:
    gx = great_expectations()
    definition = read_suite(name)
    rule_count = len(definition["expectations"])
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_pandas("measurements").add_dataframe_asset(name)
    batch = asset.add_batch_definition_whole_dataframe(name).get_batch({"dataframe": table})
    results = batch.validate(
        gx.ExpectationSuite(**definition),
        expectation_parameters=thresholds,
        result_format={"result_format": "COMPLETE", "return_unexpected_index_query": False},
    ).results
    # A misspelt expectation is dropped and a crashed one has no rows; neither may count as a pass.
    ran = [r for r in results if r.success or r.result.get("unexpected_index_list")]
    if len(ran) != rule_count:
        raise GateError(f"Only {len(ran)} of the {rule_count} expectations in {name}.json ran.")
    return results
