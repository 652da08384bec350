import io

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from brandlift_tasks import attribution
from brandlift_tasks.cli.attribute import attribute
from brandlift_tasks.errors import BrandliftError
from brandlift_tasks.simulate.paths import simulate_paths


def run(*arguments):
    app = typer.Typer()
    app.command()(attribute)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def table(*arguments):
    return pd.read_csv(io.StringIO(run(*arguments, "--format", "csv").stdout))


@pytest.fixture(scope="module")
def events():
    frame = simulate_paths(users=4000, seed=0).events
    return frame.assign(device=frame.user_id.str[-1].map(lambda digit: "ab"[int(digit) % 2]))


@pytest.fixture(scope="module")
def file(events, tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "events.csv"
    events.to_csv(path, index=False)
    return path


def test_the_command_gives_what_python_gives(events, tmp_path):
    renamed = events.rename(columns={"user_id": "Cookie", "score": "Bid", "device": "Device Type"})
    renamed.to_csv(tmp_path / "log.csv", sep=";", index=False)
    shown = table(
        *(tmp_path / "log.csv", "--user", "cookie", "--score", "bid", "--window", "7d"),
        *(
            "--match-on",
            "Device Type",
            "--spend",
            "video=900",
            "--seed",
            5,
            "--start",
            "2026-03-03",
        ),
    )
    expected = attribution.attribute(
        events, window="7d", match_on=["device"], spend={"video": 900}, seed=5, start="2026-03-03"
    )
    pd.testing.assert_frame_equal(shown, expected.table)


def test_other_tables(file):
    assert set(table(file, "--thresholds").nearness) == set(attribution.DEFAULT_THRESHOLDS)
    assert table(file, "--show", "strata").exposed_users.min() > 0
    assert table(file, "--show", "channels").channel.tolist() == ["display", "video"]


def test_results_and_notes_go_to_separate_streams(file):
    result = run(file)
    assert "udda_ni_weighted" in result.stdout
    assert "unattributed" in result.stderr
    assert "unattributed" not in result.stdout


def test_a_report_holds_the_headline(file, tmp_path):
    headline = table(file, "--report", tmp_path / "paths.html").iloc[0]
    assert f"{headline.incremental:,.0f}" in (tmp_path / "paths.html").read_text()


def test_a_report_cannot_replace_the_log(file):
    assert run(file, "--report", file).exit_code == 2
    assert file.read_text().startswith("time,")


def test_cookie_paths(shared_data):
    options = ["--user", "customer_id", "--event", "interaction", "--value", "conversion_value"]
    result = run(shared_data / "cookie_paths.csv.gz", *options, "--format", "csv")
    shown = pd.read_csv(io.StringIO(result.stdout))
    assert shown.query("method == 'last_touch'").incremental.sum() == 1600
    assert "238 are unattributed" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--window", "7"], "length of time"),
        (["--spend", "lots"], "--spend"),
        (["--spend", "5", "--spend", "video=5"], "--spend"),
        (["--match-on", "devise"], "device"),
        (["--value", "revenue"], "revenue"),
        (["--event", "device"], "'a', 'b'"),
    ],
)
def test_mistakes_are_explained(file, options, message):
    with pytest.raises(BrandliftError, match=message):
        run(file, *options)
