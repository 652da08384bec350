import io
import shlex

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from brandlift_tasks.cli.lift import lift
from brandlift_tasks.errors import BrandliftError
from brandlift_tasks.simulate.campaign import simulate_campaign
from tests.lift.helpers import analyse

app = typer.Typer()
app.command()(lift)
ROLES = "--arm arm --treated treatment --outcome outcome --solicited solicited"


def run(path, options):
    return CliRunner().invoke(app, [str(path), *shlex.split(options)], catch_exceptions=False)


def table(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.fixture
def campaign_file(tmp_path):
    campaign = simulate_campaign(6000, failure_to_treat=0.1, cluster_size=5, weighted=True)
    campaign.frame.to_csv(tmp_path / "users.csv", index=False)
    return campaign, tmp_path / "users.csv"


def test_the_command_equals_the_function(campaign_file):
    campaign, path = campaign_file
    options = ROLES + " --exposed exposed --cluster cluster --weight weight --seed 4 --format csv"
    options += "".join(f" --covariate '{name}'" for name in campaign.settings["covariates"])
    options += " --solicited-covariate 'log1p(gap)' --slice frequency --buckets frequency=1,2"
    expected = analyse(campaign, slices=["frequency"], seed=4)
    for extra, frame, columns in [
        ("", expected.table, ["level", "lift", "se"]),
        (" --contrasts", expected.contrasts, ["level", "difference", "p_value"]),
    ]:
        pd.testing.assert_frame_equal(table(run(path, options + extra))[columns], frame[columns])


def test_it_says_how_it_read_the_file(campaign_file):
    options = " --covariate age --covariate frequency --where \"device = 'mobile'\" --spend 500"
    result = run(campaign_file[1], ROLES + options)
    assert "control is 'control'" in result.stderr
    assert "Covariate 'age': categorical" in result.stderr
    assert "Covariate 'frequency': a number" in result.stderr
    assert "cost_per_lifted_user" in result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [("--buckets frequency", "frequency=1,2"), ("--covariate agee", "'age'")],
)
def test_bad_options_name_the_cause(campaign_file, options, message):
    with pytest.raises(BrandliftError, match=message):
        run(campaign_file[1], f"{ROLES} {options}")


@pytest.mark.parametrize("option", ["--arm", "--outcome", "--weight", "--solicited", "--covariate"])
def test_a_column_of_ids_in_the_wrong_role_is_not_shown(tmp_path, option):
    rows = "".join(f"cookie{i},{i % 2},{i % 3 % 2}\n" for i in range(200))
    (tmp_path / "users.csv").write_text("id,arm,outcome\n" + rows)
    try:
        shown = run(
            tmp_path / "users.csv", f"--arm arm --treated 1 --outcome outcome {option} id"
        ).output
    except BrandliftError as error:
        shown = str(error)
    assert "'id'" in shown
    assert "cookie" not in shown


def test_levels_that_are_equal_as_numbers_stay_apart(tmp_path):
    rows = "".join(f"{i % 2},{i % 5 % 2},{['1.1', '1.10', '2'][i % 3]}\n" for i in range(200))
    (tmp_path / "users.csv").write_text("arm,outcome,version\n" + rows)
    options = "--arm arm --treated 1 --outcome outcome --covariate version --categorical version"
    assert "'1.1', '1.10'" in run(tmp_path / "users.csv", options).stderr


@pytest.mark.parametrize("design", ["", "--design randomized"])
def test_a_report_claims_a_cause_only_for_a_stated_design(campaign_file, tmp_path, design):
    report = tmp_path / "report.html"
    result = run(campaign_file[1], f"{ROLES} {design} --report {report} --format csv")
    assert f"{table(result)['n_treatment'][0]:,}" in report.read_text()
    assert ("only if the controls were chosen at random" in report.read_text()) == (not design)


def test_smartad(shared_data):
    options = "--arm experiment --treated exposed --outcome yes --responded 'yes + no > 0'"
    options += " --covariate hour --covariate browser --format csv"
    result = run(shared_data / "smartad.csv", options)
    figures = table(result).loc[0, ["treatment", "baseline", "lift", "n_treatment", "n_control"]]
    assert figures.tolist() == pytest.approx([308 / 657, 264 / 586, 0.01829, 657, 586], abs=5e-6)
    assert "imbalanced in 'hour'" in result.stderr
    assert "imbalanced in 'browser'" in result.stderr


@pytest.mark.parametrize(
    ("outcome", "published"),
    [("visit", [0.182757, 0.106167]), ("spend --family linear", [1.422617, 0.652789])],
)
def test_hillstrom(shared_data, outcome, published):
    options = f"--arm segment --treated 'Mens E-Mail' --control 'No E-Mail' --outcome {outcome}"
    result = run(shared_data / "hillstrom.csv.gz", f"{options} --covariate history --format csv")
    assert table(result).loc[0, ["treatment", "baseline"]].tolist() == pytest.approx(
        published, abs=5e-7
    )
    assert "warning" not in result.stderr
