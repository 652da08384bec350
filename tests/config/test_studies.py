from datetime import date

import pytest

from brandlift_tasks.config.workspace import BrokenStudy, Workspace
from brandlift_tasks.errors import ConfigError
from tests.workspaces import write_study

HEAD = 'campaigns = [101]\nstart = 2026-03-01\nend = "2026-03-28"\n'
QUESTION = '\n[questions.q]\npositive = ["Acme"]\n'


def read(root, text):
    write_study(root, "s", text)
    return Workspace(root).studies()["s"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD + "covariats = []" + QUESTION, "Did you mean 'covariates'?"),
        (HEAD + QUESTION + "famly = 1", "Did you mean 'family'?"),
        (HEAD + "filters.max_gapp = '1d'" + QUESTION, "Did you mean 'max_gap'?"),
        (HEAD + "filters.max_gap = 7" + QUESTION, "a number and a unit"),
        (HEAD + "thresholds.sample_ration = 1" + QUESTION, "Did you mean 'sample_ratio'?"),
        (HEAD + "slices = ['age:mutation']" + QUESTION, "needs 'age' in the model"),
        (HEAD + "sources = ['user']" + QUESTION, "Did you mean 'users'?"),
        (HEAD + "replicates = 1000000" + QUESTION, "10000"),
        (HEAD + "[questions.q]", "favourable answers"),
        (HEAD, "'questions' is missing"),
        (HEAD.replace("03-28", "02-28") + QUESTION, "before start"),
        ('kind = "atribution"', "Did you mean 'attribution'?"),
        ('kind = "attribution"\nstart = 2026-03-01', "rolling_days"),
        ("campaigns = [", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_broken_study_file_names_itself_and_the_cause(tmp_path, text, words):
    study = read(tmp_path, text)
    assert isinstance(study, BrokenStudy)
    assert study.error.startswith("studies/s.toml")
    assert words in study.error


def test_a_study_is_live_until_three_days_after_its_last_window(tmp_path):
    study = read(tmp_path, "\ufeff" + HEAD + QUESTION)
    assert study.campaigns == ("101",)
    assert study.final_day == date(2026, 4, 7)
    days = [date(2026, 2, 28), date(2026, 3, 1), date(2026, 4, 7), date(2026, 4, 8)]
    assert [study.is_live(day) for day in days] == [False, True, True, False]


def test_a_rolling_study_never_ends(tmp_path):
    study = read(tmp_path, 'kind = "attribution"\nstart = 2026-03-01\nrolling_days = 7')
    assert study.final_day is None
    assert study.exposure_days(date(2026, 3, 3)) == (date(2026, 3, 1), date(2026, 3, 3))
    assert study.exposure_days(date(2026, 5, 7)) == (date(2026, 5, 1), date(2026, 5, 7))


def test_costs_use_spend_to_date(tmp_path):
    total = read(tmp_path, HEAD + "spend = 900" + QUESTION)
    assert total.spend_to_date(date(2026, 3, 27)) is None
    assert total.spend_to_date(date(2026, 3, 28)) == 900
    table = "[spend]\n2026-03-01 = {tv = 1, web = 2}\n2026-03-02 = {tv = 4}\n2026-03-03 = {tv = 8}"
    assert read(tmp_path, HEAD + table + QUESTION).spend_to_date(date(2026, 3, 2)) == {
        "tv": 5,
        "web": 2,
    }


def test_defaults_apply_where_a_study_is_silent(tmp_path):
    defaults = '[defaults]\nconfidence = 0.9\nwindow = "7d"\nfilters.min_gap = "2h"'
    (tmp_path / "brandlift.toml").write_text(defaults)
    study = read(tmp_path, HEAD + 'filters.max_gap = "3d"' + QUESTION)
    assert (study.confidence, study.filters.min_gap, study.filters.max_gap) == (0.9, "2h", "3d")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('timezone = "Paris"', "not a time zone"),
        ("[sources.users]\ncolums = {}", "Did you mean 'columns'"),
        ("[defaults]\nconfidense = 1", "Did you mean 'confidence'"),
        ('[sources.users]\nmarker = "_SUCCESS"', "name the day"),
    ],
)
def test_bad_workspace_settings_are_named(tmp_path, text, words):
    (tmp_path / "brandlift.toml").write_text(text)
    with pytest.raises(ConfigError, match=f"brandlift.toml.*{words}"):
        Workspace(tmp_path)


def test_costs_wait_for_a_spend_table_that_is_behind(tmp_path):
    study = read(tmp_path, HEAD + "[spend]\n2026-03-01 = 5\n2026-03-03 = 0" + QUESTION)
    assert [study.spend_to_date(date(2026, 3, day)) for day in (2, 3, 4)] == [5, 5, None]
