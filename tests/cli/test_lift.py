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
