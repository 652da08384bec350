import io

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from brandlift_tasks.cli.validate import validate
from brandlift_tasks.errors import InputError

WIDE = """Study,Advertiser,Experiment,Experiment SE,udda_ni,last_touch
a,Acme,100,10,105,150
b,Acme,50,20,40,80
c,Apex,0,5,,30
"""
LONG = """study;method;incremental;experiment;experiment_se
a;udda_ni;105;100;10
b;udda_ni;40;50;20
c;udda_ni;;0;5
a;last_touch;150;100;10
b;last_touch;80;50;20
c;last_touch;30;0;5
"""


@pytest.fixture
def run(tmp_path):
    def invoke(text, *options):
        (tmp_path / "studies.csv").write_text(text)
        app = typer.Typer()
        app.command()(validate)
        arguments = [str(tmp_path / "studies.csv"), *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return invoke


@pytest.mark.parametrize("text", [WIDE, LONG])
def test_epsilon_by_study_and_method(run, text):
    table = pd.read_csv(io.StringIO(run(text, "--format", "csv")))
    assert table.epsilon.dropna().tolist() == [0.5, -0.5, 5, 1.5, 6]
    methods = table.groupby("method", sort=False).first()
    assert methods.median_epsilon.tolist() == [0, 5]
    assert methods.share_within.tolist() == pytest.approx([1, 1 / 3])
    assert methods.answered.tolist() == [2, 3]


def test_named_columns_and_the_table_for_people(run):
    shown = run("lift,sd,ours\n10,2,13\n", "--experiment", "lift", "--se", "sd")
    assert "median_epsilon" in shown
    assert "1.5000" in shown


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.replace("50,20", "50,0"), "Study b"),
        (WIDE.replace("105", "high"), "not a number"),
        (WIDE.replace("b,", "a,"), "two rows"),
        ("study,experiment,udda\na,1,2\n", "experiment_se"),
        ("study,experiment,experiment_se\na,1,2\n", "no estimate"),
    ],
)
def test_bad_files_are_explained(run, text, message):
    with pytest.raises(InputError, match=message):
        run(text)
