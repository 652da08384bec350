"""Each way of saving a file gives the clean file's result through the commands."""

import random
import sys
from datetime import datetime, timedelta

import pytest

from brandlift_tasks.cli import main
from brandlift_tasks.limits import MAX_COLUMNS, MAX_LINE_BYTES, MAX_REPLICATES
from tests.ingest.forms import FORMS, TIME_FORMS, as_csv, respelled, save

draw = random.Random(0)
USERS = [
    ["user_id", "arm", "top_answer", "was_asked", "region", "spend", "visits"],
    *(
        [
            f"{i:04}",
            draw.choice(["treatment", "control"]),
            draw.choice(["yes", "no", "yes", "no", None]),
            i % 9 > 0,
            draw.choice(["Réunion", "North, East"]),
            round(draw.uniform(0, 3000), 2),
            draw.randrange(9),
        ]
        for i in range(300)
    ),
]
EVENTS = [["time", "user_id", "event", "channel", "value"]]
for kind in draw.choices(["impression", "near_impression", "conversion"], k=500):
    is_sale = kind == "conversion"
    EVENTS.append(
        [
            datetime(2026, 3, 1) + timedelta(seconds=draw.randrange(2_000_000)),
            draw.randrange(1, 250),
            kind,
            None if is_sale else "Vidéo",
            round(draw.uniform(0, 3000), 2) if is_sale else None,
        ]
    )

OPTIONS = {
    "lift": "--arm arm --treated treatment --outcome top_answer --positive yes --where was_asked"
    " --covariate region --covariate spend --covariate visits --replicates 10 --format csv",
    "attribute": "--window 3d --replicates 0 --format csv",
}
clean_results = {}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def command(name, content, file="clean.csv", options=""):
        path = save(tmp_path, file, content)
        arguments = ["brandlift", name, str(path), *OPTIONS[name].split(), *options.split()]
        monkeypatch.setattr(sys, "argv", arguments)
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return command


def clean_result(run, name, rows):
    if name not in clean_results:
        status, clean_results[name], errors = run(name, as_csv(rows))
        assert status == 0, errors
    return clean_results[name]


@pytest.mark.parametrize("form", FORMS)
def test_lift(run, form):
    assert run("lift", FORMS[form](USERS), form)[:2] == (0, clean_result(run, "lift", USERS))


@pytest.mark.parametrize("form", FORMS | TIME_FORMS)
def test_attribute(run, form):
    found = run("attribute", (FORMS | TIME_FORMS)[form](EVENTS), form)
    assert found[:2] == (0, clean_result(run, "attribute", EVENTS))


def test_an_unclear_day_and_month_is_refused_until_the_format_is_given(run):
    early = [EVENTS[0], *(row for row in EVENTS[1:] if row[0].day <= 12)]
    log = as_csv(respelled(early, datetime, "{:%d/%m/%Y_%H:%M:%S}".format))
    status, output, errors = run("attribute", log)
    assert (status, output) == (2, "")
    assert "either way round" in errors
    given = run("attribute", log, options="--time-format %d/%m/%Y_%H:%M:%S")
    assert given[:2] == (0, run("attribute", as_csv(early))[1])


@pytest.mark.parametrize(("name", "rows"), [("lift", USERS), ("attribute", EVENTS)])
def test_a_half_written_file_is_named(run, name, rows):
    status, output, errors = run(name, FORMS["zstd.csv.zst"](rows)[:-9], "cut.csv.zst")
    assert (status, output) == (2, "")
    assert "cut.csv.zst is half-written" in errors


@pytest.mark.parametrize("name", ["lift", "attribute"])
def test_past_a_limit_the_command_names_it(run, name):
    rows = USERS if name == "lift" else EVENTS
    wide = [[*row, *(f"c{i}" for i in range(MAX_COLUMNS))] for row in rows[:2]]
    for content, options, limit in [
        (as_csv(rows) + "x" * (MAX_LINE_BYTES + 1), "", MAX_LINE_BYTES),
        (as_csv(wide), "", MAX_COLUMNS),
        (as_csv(rows), f"--replicates {MAX_REPLICATES + 1}", MAX_REPLICATES),
    ]:
        status, _, errors = run(name, content, options=options)
        assert status == 2
        assert f"{limit:,}" in errors
