import math
from types import SimpleNamespace

import numpy as np
import pytest

from brandlift_tasks.gates.checks import all_checks
from brandlift_tasks.report import figures
from brandlift_tasks.report.figures import Scale
from tests.report.pages import march


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.0612, "+6.1%"),
        (-0.0612, "−6.1%"),
        (-1e-9, "0.0%"),
        (math.inf, "unbounded"),
        (np.nan, "–"),
    ],
)
def test_percent(value, text):
    assert figures.percent(value, signed=True) == text


def test_amounts_keep_their_zeros_before_the_point():
    assert [figures.amount(x) for x in (1200, 0.5, 0.001234, 0)] == ["1,200", "0.5", "0.00123", "0"]


@pytest.mark.parametrize(
    ("check", "value", "text"),
    [
        ("sample_ratio", 0.1936, "19.4%"),
        ("study_volume", 0.8, "80%"),
        ("response_rates", 0.15, "15%"),
        ("covariate_balance", 0.1, "0.1"),
        ("unreadable_file", 3, "3"),
    ],
)
def test_a_checks_figure_is_in_percent_only_if_it_is_a_proportion(check, value, text):
    assert figures.measured(value, all_checks()[check].measure) == text


def test_days_in_a_row_become_a_span():
    assert figures.day_spans(map(march, (9, 3, 4, 5))) == "3 Mar to 5 Mar, 9 Mar"


@pytest.mark.parametrize("share", [True, False])
def test_printed_limits_are_within_half_a_standard_error_at_any_size(share):
    rng = np.random.default_rng(0)
    for se in 10 ** rng.uniform(-6, -1 if share else 5, 200):
        lift, scale = rng.normal(0, 3 * se), Scale.to_show(se, share=share)
        printed = scale.interval(SimpleNamespace(lower=lift - se, upper=lift + se))
        limits = [float(x) for x in printed.replace("−", "-").replace(",", "").split(" to ")]
        assert np.divide(limits, scale.factor) == pytest.approx([lift - se, lift + se], abs=se / 2)
