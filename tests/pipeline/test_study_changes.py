"""Study files that are mistyped or edited, and logs that do not quite fit them."""

from datetime import date

import pandas as pd
import pytest

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.stages.status import status
from tests.pipeline.test_attribution_in_the_dag import DAY, add_advertiser, simulated
from tests.workspaces import (
    END,
    FINAL,
    add_study,
    assert_same,
    edit_study,
    figures,
    land_whole,
    run_stages,
)


def test_an_infinite_threshold_stops_only_its_study(tmp_path):
    add_study(tmp_path, "acme", users=200)
    add_study(tmp_path, "other", users=200, settings="thresholds.both_arms = inf")
    problems = run_stages(tmp_path, END)
    assert list(problems) == ["other"]
    assert "finite" in problems["other"].reason


def test_questions_and_choices_match_in_any_alphabet(tmp_path):
    def translate(tables):
        for name in ("solicitations", "responses"):
            tables[name] = tables[name].replace({"Acme": "İyi", "awareness": "ΓΝΩΣΕΙΣ"})

    add_study(tmp_path / "plain", "acme")
    add_study(tmp_path / "translated", "acme", tamper=translate)
    edit_study(tmp_path / "translated", "acme", "Acme", "İyi")
    edit_study(tmp_path / "translated", "acme", "awareness", '"ΓΝΩΣΕΙΣ"')
    roots = (tmp_path / "plain", tmp_path / "translated")
    assert [run_stages(root, END) for root in roots] == [{}, {}]
    assert_same(*(figures(root)[["lift", "warnings"]] for root in roots))


def test_a_campaign_or_question_with_no_rows_is_named(tmp_path):
    def misspell(tables):
        tables["solicitations"] = tables["solicitations"].replace({"ad_recall": "recall"})

    add_study(tmp_path, "acme", tamper=misspell)
    edit_study(tmp_path, "acme", '"c-acme"', '"c-acme", "c-typo"')
    run_stages(tmp_path, END)
    warnings = figures(tmp_path)["warnings"][0]
    assert "'c-typo' has no impressions" in warnings
    assert "ad_recall: The study has solicitations, but none" in warnings


def test_an_end_brought_forward_gives_a_final_result_and_can_be_put_back(tmp_path):
    add_study(tmp_path, "acme", users=500)
    run_stages(tmp_path, FINAL)
    edit_study(tmp_path, "acme", f"end = {END}", "end = 2026-03-05")
    earlier = date(2026, 3, 15)
    assert f"final day is {earlier}" in status(Workspace(tmp_path))["reason"].item()
    run_stages(tmp_path, earlier)
    assert figures(tmp_path).loc[0, ["date", "final", "stale"]].tolist() == [earlier, True, False]
    assert status(Workspace(tmp_path)).loc[0, ["date", "reason"]].tolist() == [earlier, ""]
    edit_study(tmp_path, "acme", "end = 2026-03-05", f"end = {END}")
    run_stages(tmp_path, FINAL)
    assert set(figures(tmp_path)["date"]) == {FINAL}


def test_a_conversion_is_no_copy_of_the_impression_whose_id_it_carries(tmp_path):
    events = simulated(5_000)
    is_conversion = events["event"] == "conversion"
    turn = events.groupby([events["user_id"], is_conversion]).cumcount().astype(str)
    with_ids = events.assign(event_id=events["user_id"] + "-" + turn)
    for folder, rows in ("a", events), ("b", pd.concat([with_ids, with_ids[::3]])):
        add_advertiser(tmp_path / folder, "acme", rows)
        assert run_stages(tmp_path / folder, DAY, "attribution") == {}
    assert_same(*(figures(tmp_path / folder, table="attribution") for folder in "ab"))


@pytest.mark.parametrize(("users", "cut_on", "days"), [(10_000, 10, 5), (1_500, 8, 7)])
def test_conversions_that_stop_with_the_ads_block(tmp_path, users, cut_on, days):
    events = simulated(users)
    add_advertiser(tmp_path, "whole", events, f"end = {END}")
    add_advertiser(tmp_path, "cut", events[events["time"].dt.day < cut_on], f"end = {END}")
    (problem,) = run_stages(tmp_path, FINAL, "attribution").values()
    assert problem.study == "cut"
    assert f"conversions all but stopped is {days}," in problem.reason


def test_events_with_no_advertiser_column_are_not_passed_over(tmp_path):
    events = simulated(2_000)
    is_sale = events["event"] == "conversion"
    add_advertiser(tmp_path, "acme", events[~is_sale])
    land_whole(tmp_path, {"events": events[is_sale]}, "sales")
    reason = run_stages(tmp_path, DAY, "attribution")["acme"].reason
    assert "'advertiser_id' is not in landing/events/sales.parquet" in reason


def test_a_file_overwritten_with_later_days_is_named_until_they_are_back(tmp_path):
    shown = add_study(tmp_path, "acme", users=2_000).tables["impressions"]
    run_stages(tmp_path, END)
    is_early = shown["time"] < "2026-03-03"
    land_whole(tmp_path, {"impressions": shown[~is_early]}, "acme")
    run_stages(tmp_path, END)
    assert "impressions/acme.parquet had rows for 2026-03-01" in figures(tmp_path)["warnings"][0]
    land_whole(tmp_path, {"impressions": shown[is_early]}, "early")
    run_stages(tmp_path, END)
    assert "had rows" not in figures(tmp_path)["warnings"][0]
