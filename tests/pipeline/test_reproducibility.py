"""A day's result depends only on the ingested rows, the study file and the seed."""

import shutil
from datetime import date

import pandas as pd
import pytest

from tests.workspaces import (
    END,
    add_study,
    assert_same,
    edit_study,
    figures,
    land_whole,
    run_stages,
)

DAY = date(2026, 3, 5)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    root = tmp_path_factory.mktemp("reference")
    study = add_study(root, "acme")
    assert run_stages(root, DAY) == {}
    assert figures(root, DAY)["lift"].notna().sum() > 20
    return study.tables, figures(root, DAY), figures(root, DAY, "funnel")


def assert_matches(root, reference):
    assert run_stages(root, DAY) == {}
    assert_same(figures(root, DAY, studies=["acme"]), reference[1])


def test_running_a_day_twice_and_after_a_later_day_changes_nothing(tmp_path, reference):
    add_study(tmp_path, "acme")
    run_stages(tmp_path, END)
    assert_matches(tmp_path, reference)
    assert_matches(tmp_path, reference)


def test_shuffled_rows_in_other_files_and_formats_change_nothing(tmp_path, reference):
    def shuffle(tables):
        tables |= {name: rows.sample(frac=1, random_state=1) for name, rows in tables.items()}

    add_study(tmp_path, "acme", tamper=shuffle, daily=True)
    assert_matches(tmp_path, reference)
    assert_same(figures(tmp_path, DAY, "funnel"), reference[2])


def test_later_events_change_nothing(tmp_path, reference):
    def stop_at_the_day(tables):
        for name in ("impressions", "solicitations", "responses"):
            tables[name] = tables[name][tables[name]["time"] < "2026-03-06"]

    add_study(tmp_path, "acme", tamper=stop_at_the_day)
    assert_matches(tmp_path, reference)
    tables, later = reference[0], pd.Timestamp("2026-03-06")
    switched = tables["impressions"].assign(time=later, arm="control", served=False)
    again = tables["responses"].assign(time=later)
    aged = tables["users"].assign(time=later, age="55+", first_seen=pd.Timestamp("2020-01-01"))
    land_whole(tmp_path, {"impressions": switched, "responses": again, "users": aged}, "later")
    assert_matches(tmp_path, reference)


def test_a_file_delivered_twice_counts_once(tmp_path, reference):
    add_study(tmp_path, "acme")
    land_whole(tmp_path, reference[0], "again")
    assert_matches(tmp_path, reference)


def test_other_studies_and_the_shard_count_change_nothing(tmp_path, reference):
    for name in ("acme", "other", "third"):
        add_study(tmp_path, name)
    assert_matches(tmp_path, reference)
    run_stages(tmp_path, DAY, slots=2)
    assert_same(figures(tmp_path, DAY, studies=["acme"]), reference[1])


def test_a_covariate_added_after_the_files_have_gone_gives_a_fresh_stores_result(
    tmp_path, reference
):
    add_study(tmp_path, "acme")
    edit_study(tmp_path, "acme", '"device", ', "")
    run_stages(tmp_path, DAY)
    assert not figures(tmp_path, DAY)["lift"].equals(reference[1]["lift"])
    shutil.rmtree(tmp_path / "landing")
    edit_study(tmp_path, "acme", '"log1p', '"device", "log1p')
    assert_matches(tmp_path, reference)


@pytest.mark.parametrize(
    "wrong", ['timezone = "Asia/Tokyo"', 'keep = "mapped"', 'path = "elsewhere"']
)
def test_correcting_a_sources_settings_gives_a_fresh_stores_result(tmp_path, reference, wrong):
    add_study(tmp_path, "acme")
    (tmp_path / "elsewhere").mkdir()
    strangers = reference[0]["impressions"].assign(user_id=lambda rows: rows["user_id"] // 10)
    strangers.to_parquet(tmp_path / "elsewhere" / "strangers.parquet")
    (tmp_path / "brandlift.toml").write_text(f"[sources.impressions]\n{wrong}\n")
    run_stages(tmp_path, DAY)
    (tmp_path / "brandlift.toml").write_text("")
    assert_matches(tmp_path, reference)


def test_a_neighbours_columns_change_nothing_whatever_their_names(tmp_path, reference):
    def add_columns(tables):
        tables["responses"]["question"] = "Which brand?"
        tables["users"]["first_time"] = "yes"

    add_study(tmp_path, "acme")
    add_study(tmp_path, "other", tamper=add_columns)
    edit_study(
        tmp_path, "other", "slices = [", 'slices = ["question", "first_time", "campaign_id", '
    )
    (tmp_path / "brandlift.toml").write_text('[sources.crm]\ntable = "users"')
    (tmp_path / "landing/crm").mkdir()
    (tmp_path / "landing/users/other.parquet").rename(tmp_path / "landing/crm/other.parquet")
    assert_matches(tmp_path, reference)
