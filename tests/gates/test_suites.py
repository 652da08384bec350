import math

import pytest

from brandlift_tasks.gates import suite
from brandlift_tasks.gates.checks import Measurement, all_checks, read_suite
from brandlift_tasks.gates.suite import GateError, Subject, run_suite

RULES = [
    (name, rule)
    for name in sorted({check.suite for check in all_checks().values()})
    for rule in read_suite(name)["expectations"]
]


def healthy(name):
    values = {}
    for rule in read_suite(name)["expectations"]:
        values[rule["kwargs"]["column"]] = 0
        if condition := rule["kwargs"].get("row_condition"):
            values[condition["column"]["name"]] = condition["operator"] == "<"
    return values


def results(name, *rows, thresholds=None, waivers=None, randomized=True):
    subjects = [
        Subject(
            Measurement(values=healthy(name) | row), thresholds or {}, waivers or {}, randomized
        )
        for row in rows
    ]
    return [
        {finding.check: finding.result for finding in findings if finding.result != "passed"}
        for findings in run_suite(name, "test", subjects)
    ]


@pytest.mark.parametrize("name", sorted({name for name, _ in RULES}))
def test_every_check_can_fail_and_fails_only_its_own_row(name):
    rows, expected = [{}], [{}]
    for check in (check for check in all_checks().values() if check.suite == name):
        rule = next(rule for _, rule in RULES if rule["meta"]["check"] == check.name)
        row = {check.name: check.threshold + 1}
        if condition := rule["kwargs"].get("row_condition"):
            row[condition["column"]["name"]] = 0 if condition["operator"] == "<" else 10**6
        rows.append(row)
        expected.append({check.name: "blocked" if rule["severity"] == "critical" else "warned"})
    assert results(name, *rows) == expected


def test_a_statistical_check_blocks_only_when_both_certain_and_material():
    rows = [(0.05, 1e-9), (0.05, 1e-4), (0.001, 1e-9), (0.05, 0.01)]
    found = results("lift_filter", *({"sample_ratio": s, "sample_ratio_p": p} for s, p in rows))
    assert [row.get("sample_ratio") for row in found] == ["blocked", "warned", "warned", None]


def test_thresholds_waivers_and_observational_designs():
    row = {"sample_ratio": 0.05, "sample_ratio_p": 0}
    assert results("lift_filter", row, thresholds={"sample_ratio": 0.1}) == [
        {"sample_ratio": "warned"}
    ]
    assert results("lift_filter", row, waivers={"sample_ratio": "known"}) == [
        {"sample_ratio": "waived"}
    ]
    assert results("lift_filter", row, randomized=False) == [{}]


def test_a_value_that_could_not_be_measured_does_not_pass():
    assert results("lift_fit", {"convergence": math.nan}) == [{"convergence": "blocked"}]


def test_every_failure_is_found_among_many_studies():
    assert all(results("lift_fit", *[{"convergence": 1}] * 500))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rule: rule.update(type="expect_column_values_to_be_betwen"),
        lambda rule: rule["kwargs"].update(column="absent") or rule.update(severity="warning"),
    ],
)
def test_an_expectation_that_does_not_run_stops_the_gate(monkeypatch, spoil):
    definition = read_suite("lift_bootstrap")
    spoil(definition["expectations"][-1])
    monkeypatch.setattr(suite, "read_suite", lambda name: definition)
    with pytest.raises(GateError):
        results("lift_bootstrap", {})
