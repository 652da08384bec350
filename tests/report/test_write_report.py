import base64
import hashlib
import re

import numpy as np
import pytest

from brandlift_tasks import attribute
from brandlift_tasks.errors import ConfigError
from brandlift_tasks.lift import Look
from brandlift_tasks.report import charts, write_report
from brandlift_tasks.simulate.paths import simulate_paths
from tests.report.pages import (
    FORMULA,
    MARKUP,
    Page,
    assert_self_contained,
    embedded_table,
    lift_of,
    result,
    users,
)

ONE = ("a",)


@pytest.fixture
def report(tmp_path, monkeypatch):
    def write(found, *, drawn=False, **options):
        if not drawn:
            monkeypatch.setattr(charts, "MAX_CHARTS", 0)
        write_report(found, tmp_path / "report.html", **options)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write


def test_a_final_significant_lift_is_a_finding_with_the_arms_own_rates(report):
    control, treated = 100 * users(levels=ONE).groupby("arm")["answer"].mean()
    text = report(result(levels=ONE), design="randomized").text
    assert f"The ads raised the share of positive answers by {treated - control:.1f} points" in text
    assert f"from {control:.1f}% to {treated:.1f}%" in text
    for limit in ("per cookie", "before the survey", "who responds", "about 10% of questions"):
        assert limit in text


@pytest.mark.parametrize(
    ("options", "design", "said"),
    [
        ({"look": Look(20, 28)}, "randomized", "Not final. The estimate so far"),
        ({"look": Look(1, 28), "lift": 0.03}, "randomized", "Too early to say"),
        ({"look": Look(9, 28), "lift": -0.1}, "randomized", "points the wrong way"),
        ({"lift": 0.0, "confidence": 0.95}, "randomized", "cannot be told from no effect"),
        ({"lift": -0.1}, "randomized", "the ads may have lowered"),
        ({"size": 40}, "randomized", "not enough data for an estimate"),
        ({}, "observational", "the ads may not be the cause"),
        ({}, None, "only if the controls were chosen at random"),
    ],
)
def test_nothing_else_is_worded_as_a_finding(report, options, design, said):
    text = report(result(levels=ONE, **options), design=design).text
    assert said in text
    assert "The ads raised" not in text
    assert not re.search(r"\b(nan|inf|None)\b", text)
    assert ("Responses still needed" in text) == ("look" in options)


def test_a_baseline_that_may_be_zero_gives_an_unbounded_interval(report):
    frame = users()
    noise = np.random.default_rng(0).normal(0, 10, len(frame))
    frame["answer"] = noise - noise[~frame["arm"]].mean() + 0.01 + 5 * frame["arm"]
    text = report(lift_of(frame, family="linear"), design="randomized").text
    assert "Interval unbounded: the baseline may be zero" in text
    assert "raised the average outcome" in text
    assert "points" not in text
    assert "Lifted users" not in text


def test_a_small_level_says_why_it_is_withheld_and_pairs_are_capped(report):
    frame = users(size=6_000, levels=tuple("abcdefg"))
    frame.loc[:59, "group"] = "rare"
    page = report(lift_of(frame, slices=["group"]), drawn=True)
    assert "rare Withheld: too few responses 60" in page.text
    assert "rare" not in page.chart_text
    assert "The 10 clearest of 21 pairs" in page.text


def test_a_descriptive_level_counts_only_its_own_responses(report):
    frame = users()
    frame["group"] = frame["group"].where(frame["arm"])
    text = report(lift_of(frame, slices=["group"])).text
    assert "Descriptive only" in text
    for level, count in frame["group"].value_counts().items():
        assert re.search(rf" {level} \S+ \S+ to \S+ {count:,} ", text)


def test_a_report_is_self_contained_and_users_text_stays_text(report):
    page = report(result(levels=(MARKUP, FORMULA)), title=MARKUP, drawn=True)
    assert page.count("svg") == 2
    assert page.text.count(MARKUP) >= 3
    assert MARKUP[:10] in page.chart_text
    assert_self_contained(page)
    assert not page.count("form")
    assert not page.values("style")
    assert f"'{FORMULA}" in set(embedded_table(page)["level"])
    style = re.search("<style>(.*)</style>", page.html, re.S)[1]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert page.values("content")[0].startswith(f"default-src 'none'; style-src 'sha256-{digest}'")


@pytest.fixture(scope="module")
def events():
    return simulate_paths(users=6_000, seed=0).events


def test_attribution_shows_every_method_and_the_threshold_curve(report, events):
    found = attribute(events, thresholds=(0.5, 0.8, 0.9))
    page = report(found, drawn=True)
    for row in found.table.itertuples():
        assert f"{row.incremental:+,.0f} {row.lower:+,.0f} to".replace("-", "−") in page.text
    assert "Added conversions, by nearness threshold" in page.values("aria-label")
    assert "This is not an experiment" in page.text
    assert_self_contained(page)


def test_a_channels_name_stays_text(report, events):
    named = events.assign(channel=events["channel"].map({"display": MARKUP, "video": FORMULA}))
    page = report(attribute(named, replicates=10))
    assert MARKUP in page.text
    assert_self_contained(page)
    assert set(embedded_table(page)["channel"]) == {MARKUP, f"'{FORMULA}"}


@pytest.mark.parametrize(
    ("dropped", "options", "said"),
    [
        ("near_impression", {}, "There is no estimate, because no near impression"),
        ("", {"replicates": 0}, "With no interval, it cannot be told from chance"),
        ("", {"methods": ["last_touch"]}, "The headline method was not run"),
        ("", {"start": "2026-03-20"}, "nothing to attribute"),
    ],
)
def test_attribution_without_a_tested_headline_says_why(report, events, dropped, options, said):
    text = report(attribute(events[events["event"] != dropped], **options)).text
    assert said in text
    assert "The ads added" not in text
    assert not re.search(r"\b(nan|inf|None)\b", text)


@pytest.mark.parametrize(("name", "said"), [("a.csv", "end its name"), ("x/a.html", "no folder")])
def test_a_path_that_is_no_report_is_refused(tmp_path, name, said):
    with pytest.raises(ConfigError, match=said):
        write_report(result(levels=ONE), tmp_path / name)
    assert not list(tmp_path.iterdir())
