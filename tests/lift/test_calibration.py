"""A quick run of the calibration study, with limits to suit its few campaigns."""

import pandas as pd
import pytest

from tests.lift.calibration import SCENARIOS, run_scenario, summarize


@pytest.fixture(scope="module")
def errors():
    return {name: run_scenario(name, 30, truth_users=200_000) for name in SCENARIOS}


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_scenario_covers_the_truth(errors, name):
    corrected = errors[name].query("quantity != 'raw difference'")
    assert 0.66 < corrected["covered"].mean() < 0.92
    assert abs(corrected["error"].median()) < 0.5


def test_all_scenarios_together_cover_80_percent(errors):
    summary = summarize(pd.concat(errors.values())).set_index("quantity").drop("raw difference")
    assert summary["coverage"].between(0.72, 0.88).all()
    assert summary["bias"].abs().max() < 0.25


def test_the_raw_difference_misses_under_survey_bias(errors):
    assert errors["survey_bias"].query("quantity == 'raw difference'")["covered"].mean() < 0.7
