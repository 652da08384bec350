"""One run of the real attribution DAG, with an advertiser for each planted fault."""

import io
from datetime import date, datetime

import pandas as pd
import pytest

from brandlift_tasks import attribute
from brandlift_tasks.simulate.paths import simulate_paths
from tests.workspaces import (
    START,
    assert_same,
    brandlift,
    figures,
    land_whole,
    run_stages,
    write_study,
)

DAY = date(2026, 3, 14)
MIDNIGHT = datetime(2026, 3, 1)


def simulated(users=30_000):
    return simulate_paths(users=users, seed=1, start=MIDNIGHT, days=14, window="7d").events


def add_advertiser(root, name, events, span=f"end = {DAY}"):
    land_whole(root, {"events": events.assign(advertiser_id=name)}, name)
    settings = f'kind = "attribution"\nadvertiser = "{name}"\nwindow = "7d"\nstart = {START}'
    write_study(root, name, f"{settings}\n{span}")


def attributed_only(events):
    shown = events[events["event"] == "impression"].groupby("user_id")["time"].min()
    credited = events["time"] > events["user_id"].map(shown)
    return events[(events["event"] != "conversion") | credited]


def with_bots(events):
    bots = events[::2].assign(user_id=events["user_id"].iloc[0])
    return pd.concat([events, bots.assign(time=bots["time"] + pd.Timedelta(1, "ms"))])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("attribution")
    events = simulated()
    lost = events["event"] == "near_impression"
    add_advertiser(root, "healthy", events)
    add_advertiser(root, "no-losses", events[~lost])
    add_advertiser(root, "losses-stop", events[~lost | (events["time"] < "2026-03-11")])
    outage = (events["event"] == "conversion") & (events["time"].dt.day == 9)
    add_advertiser(root, "sales-outage", events[~outage])
    add_advertiser(root, "attributed", attributed_only(events))
    add_advertiser(root, "bots", with_bots(events))
    add_advertiser(root, "overflowing", events.assign(value=events["value"] * 1e303))
    add_advertiser(root, "no-rows", events[:0])
    process = brandlift("run", "-w", root, "--date", DAY)
    status = brandlift("status", "-w", root, "--format", "csv").stdout
    return root, process, pd.read_csv(io.StringIO(status)).set_index("study")


@pytest.mark.parametrize(
    ("study", "stage", "check"),
    [
        ("no-rows", "ingest", "missing_table"),
        ("losses-stop", "filter", "near_impression_gap"),
        ("sales-outage", "filter", "conversion_gap"),
        ("attributed", "filter", "attributed_only"),
        ("bots", "filter", "bot_paths"),
        ("overflowing", "attribute", "coherent_estimates"),
    ],
)
def test_a_planted_fault_blocks_only_its_study(run, study, stage, check):
    root, process, status = run
    assert tuple(status.loc[study, ["state", "stage"]]) == ("blocked", stage)
    assert check in status.loc[study, "reason"]
    assert set(figures(root, table="attribution")["study"]) == {"healthy", "no-losses"}
    assert process.returncode == 1


def test_the_dag_gives_what_python_gives(run):
    published = figures(run[0], table="attribution", studies=["healthy"])
    direct = attribute(simulated(), window="7d", start=MIDNIGHT, as_of=datetime(2026, 3, 15)).table
    columns = ["channel", "method", "incremental", "incremental_value", "exposed_users", "status"]
    assert_same(published[columns], direct[columns])
    assert set(published["status"]) == {"ok"}


def test_with_no_near_impressions_the_other_methods_still_report(run):
    table = figures(run[0], table="attribution", studies=["no-losses"])
    assert dict(zip(table["method"], table["status"], strict=True)) == {
        **dict.fromkeys(("udda_ni_weighted", "udda_ni"), "no_near_impressions"),
        **dict.fromkeys(("udda", "last_touch"), "ok"),
    }
    assert "missing_near_impressions" in table["warnings"][0]


def test_a_rolling_study_ignores_order_copies_and_later_events(tmp_path):
    events, day = simulated(10_000), date(2026, 3, 10)
    seen = events[events["time"] < "2026-03-11"]
    for folder, rows in ("a", seen), ("b", pd.concat([events, events[::3]]).sample(frac=1)):
        add_advertiser(tmp_path / folder, "acme", rows, span="rolling_days = 5")
        assert run_stages(tmp_path / folder, day, "attribution") == {}
    assert_same(*(figures(tmp_path / folder, table="attribution") for folder in "ab"))


def test_poor_overlap_withholds_the_headline_and_warns(tmp_path):
    events = simulated(30_000)
    events["user_id"] = pd.factorize(events["user_id"])[0] // 15 + 1
    add_advertiser(tmp_path, "saturated", events)
    assert run_stages(tmp_path, DAY, "attribution") == {}
    headline = figures(tmp_path, table="attribution").query("method == 'udda_ni_weighted'")
    assert set(headline["status"]) == {"not_enough_data"}
    assert "poor_overlap" in headline["warnings"].iloc[0]


def test_a_log_of_several_advertisers_needs_the_study_to_name_one(tmp_path):
    add_advertiser(tmp_path, "acme", simulated(500))
    add_advertiser(tmp_path, "other", simulated(500))
    write_study(tmp_path, "all", f'kind = "attribution"\nstart = {START}\nend = {DAY}')
    assert "needs `advertiser`" in run_stages(tmp_path, DAY, "attribution", ["all"])["all"].reason
