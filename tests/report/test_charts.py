import re
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest

from brandlift_tasks.report import charts
from brandlift_tasks.report.figures import Scale
from tests.report.pages import Page

ROWS = pd.DataFrame({"lift": [0.02, np.nan], "lower": [0.01, np.nan], "upper": [0.06, np.nan]})


def draw(labels=("a", "b"), drawer=None):
    return (drawer or charts.Charts()).intervals(labels, ROWS, "lift", Scale(True, 1), "Lift")


@pytest.mark.filterwarnings("error")
def test_labels_stay_text_whatever_the_users_matplotlib_settings():
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        chart = Page(draw(["<b>$\\x^$</b>", "中年\x00\n視聴者"]))
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert "<b>$\\x^$</b>" in chart.text
    assert "中年 視聴者" in chart.text
    assert "withheld" in chart.text
    assert not chart.count("b")
    assert not chart.count("style")
    assert not chart.values("style")


def test_long_labels_that_differ_at_either_end_stay_apart():
    text = Page(draw(["United States of America, East", "United States of America, West"])).text
    assert "United Stat…rica, East United Stat…rica, West" in text


def test_a_bar_spans_its_interval_on_the_axis():
    chart = draw()
    ticks = {t: float(x) for x, t in re.findall(r'<text x="([\d.]+)"[^>]*>([\d.]+)<', chart)}
    bar = next(a["d"] for _, a in Page(chart).elements if a.get("stroke-width") == "2.2")
    start, _, end, _ = map(float, re.findall(r"[\d.]+", bar))
    unit = (ticks["2"] - ticks["0"]) / 2
    assert [(x - ticks["0"]) / unit for x in (start, end)] == pytest.approx([1, 6], abs=1e-3)


def test_threads_draw_what_one_thread_draws():
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: draw(), range(3))) == {draw()}


def test_a_page_draws_only_so_many(monkeypatch):
    monkeypatch.setattr(charts, "MAX_CHARTS", 1)
    drawer = charts.Charts()
    assert [bool(draw(drawer=drawer)) for _ in range(3)] == [True, False, False]
    assert drawer.left_out == 2
