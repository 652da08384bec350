import json

import pytest
import typer
from typer.testing import CliRunner

from brandlift_tasks.cli.plan import plan
from brandlift_tasks.errors import ConfigError

app = typer.Typer()
app.command()(plan)


def run(*arguments):
    result = CliRunner().invoke(app, [*arguments, "--format", "json"], catch_exceptions=False)
    return json.loads(result.stdout)


def test_equal_arms_give_googles_table():
    assert [row["about"] for row in run("--treatment-share", "0.5")] == [2800, 5000, 11000, 45000]


def test_a_70_30_split_needs_more_responses():
    uneven, even = (row["responses_needed"] for row in run("--lift", "0.02"))
    assert uneven / even == pytest.approx(0.25 / 0.21, rel=0.001)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--lift", "2"], "2% is 0.02"), (["--lift", "0.2", "--baseline", "0.9"], "no room")],
)
def test_impossible_plans_name_the_cause(arguments, message):
    with pytest.raises(ConfigError, match=message):
        run(*arguments)
