"""Files that change, vanish, break or are forgotten, and what is served meanwhile."""

import logging
import os
from datetime import date

import pytest

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.errors import BrandliftError
from brandlift_tasks.stages import lift_models
from brandlift_tasks.stages.forget import forget
from brandlift_tasks.stages.gate import gate
from brandlift_tasks.stages.ingest import ingest
from brandlift_tasks.stages.prune import prune
from brandlift_tasks.stages.status import status
from brandlift_tasks.stages.verdict import verdict
from brandlift_tasks.store.catalog import Manifest
from brandlift_tasks.store.results import read_results
from tests.workspaces import (
    END,
    FINAL,
    add_study,
    assert_same,
    edit_study,
    figures,
    land_whole,
    run_shard,
    run_stages,
)


@pytest.fixture
def study(tmp_path):
    return add_study(tmp_path, "acme", users=3_000)


def pinned(root):
    """The names of the files that a new run would read."""
    workspace = Workspace(root)
    attempt = ingest(workspace, "lift", END).split("/")[1]
    return {file.name for file in Manifest.load(workspace.store, attempt).files}


def test_only_new_or_changed_files_are_parsed(tmp_path, study, caplog):
    pinned(tmp_path)
    os.utime(tmp_path / "landing/users/acme.parquet", (0, 0))
    land_whole(tmp_path, {"responses": study.tables["responses"][:10]}, "late")
    with caplog.at_level(logging.INFO):
        pinned(tmp_path)
    assert caplog.messages == ["Parsed landing/responses/late.parquet: 10 rows, 0 set aside"]


def test_a_changed_file_replaces_its_earlier_version(tmp_path, study):
    run_stages(tmp_path, END)
    before = figures(tmp_path)["n_treatment"].max()
    land_whole(tmp_path, {"responses": study.tables["responses"][::2]}, "acme")
    run_stages(tmp_path, END)
    assert figures(tmp_path)["n_treatment"].max() < 0.6 * before
    history = read_results(Workspace(tmp_path).store, history=True)
    assert history.groupby("published_at")["current"].all().tolist() == [False, True]


def test_forgetting_holds_until_it_is_undone_or_the_content_changes(tmp_path, study):
    name = "landing/responses/acme.parquet"
    assert name in pinned(tmp_path)
    forget(Workspace(tmp_path), [name])
    os.utime(tmp_path / name, (0, 0))
    assert name not in pinned(tmp_path)
    forget(Workspace(tmp_path), [name], undo=True)
    assert name in pinned(tmp_path)
    forget(Workspace(tmp_path), ["responses/acme.parquet"])
    land_whole(tmp_path, {"responses": study.tables["responses"][1:]}, "acme")
    assert name in pinned(tmp_path)
    with pytest.raises(BrandliftError, match="Give more of its path"):
        forget(Workspace(tmp_path), ["acme.parquet"])


@pytest.mark.parametrize("cure", ["remove", "forget"])
def test_an_unreadable_file_leaves_the_last_result_served_as_stale(tmp_path, study, cure):
    run_stages(tmp_path, END)
    good = figures(tmp_path)
    bad = tmp_path / "landing/responses/cut.parquet"
    bad.write_bytes((tmp_path / "landing/responses/acme.parquet").read_bytes()[:900])
    assert "landing/responses/cut.parquet" in run_stages(tmp_path, END)["acme"].reason
    assert_same(figures(tmp_path), good.assign(stale=True))
    bad.unlink() if cure == "remove" else forget(Workspace(tmp_path), [str(bad)])
    assert run_stages(tmp_path, END) == {}
    assert_same(figures(tmp_path), good)


def test_new_settings_with_the_original_gone_block_and_name_it(tmp_path, study):
    pinned(tmp_path)
    (tmp_path / "landing/responses/acme.parquet").unlink()
    (tmp_path / "brandlift.toml").write_text('[sources.responses]\ntimezone = "Europe/Paris"')
    reason = run_stages(tmp_path, END)["acme"].reason
    assert "missing_original" in reason
    assert "landing/responses/acme.parquet" in reason


def test_a_missing_marker_blocks_until_it_is_written(tmp_path, study):
    (tmp_path / "brandlift.toml").write_text('[sources.responses]\nmarker = "{day}.done"')
    assert f"landing/responses/{END}.done" in run_stages(tmp_path, END)["acme"].reason
    (tmp_path / f"landing/responses/{END}.done").touch()
    assert run_stages(tmp_path, END) == {}


def test_the_newest_manifest_is_current_whatever_finished_last(tmp_path, study):
    workspace = Workspace(tmp_path)
    slow = gate(workspace, ingest(workspace, "lift", END))
    land_whole(tmp_path, {"responses": study.tables["responses"][::2]}, "acme")
    run_stages(tmp_path, END)
    newer = figures(tmp_path)
    run_shard(tmp_path, "lift", slow)
    assert_same(figures(tmp_path), newer)


def test_a_study_that_no_task_accounted_for_is_recorded_as_failed(tmp_path, study):
    workspace = Workspace(tmp_path)
    ingested = ingest(workspace, "lift", END)
    (problem,) = verdict(workspace, "lift", END, ingested, failed_tasks=["fit"])
    assert (problem.state, problem.stage) == ("failed", "fit")
    run_shard(tmp_path, "lift", gate(workspace, ingested))
    assert verdict(workspace, "lift", END, ingested) == []


def test_a_crash_in_one_study_spares_the_others_and_quotes_no_data(
    tmp_path, study, monkeypatch, caplog
):
    add_study(tmp_path, "other", users=3_000)
    real, calls = lift_models.lift.fit_respondents, iter([True])
    secret = str(study.tables["users"]["user_id"][0])

    def fail_once(cells):
        if next(calls, False):
            raise KeyError(secret)
        return real(cells)

    monkeypatch.setattr(lift_models.lift, "fit_respondents", fail_once, raising=False)
    (problem,) = run_stages(tmp_path, END).values()
    assert (problem.study, problem.state) == ("acme", "failed")
    assert secret not in problem.reason + caplog.text
    assert set(figures(tmp_path)["study"]) == {"other"}


def test_status_flags_a_final_result_whose_inputs_have_changed(tmp_path, study):
    def changed():
        ingest(Workspace(tmp_path), "lift", date(2026, 4, 1))
        return status(Workspace(tmp_path))["inputs_changed"].item()

    run_stages(tmp_path, FINAL)
    add_study(tmp_path, "next", users=500, start=date(2026, 5, 1))
    assert not changed()
    land_whole(tmp_path, {"responses": study.tables["responses"][:10]}, "late")
    assert changed()
    run_stages(tmp_path, FINAL)
    assert not changed()
    edit_study(tmp_path, "acme", '"device", ', "")
    assert changed()


def test_pruning_removes_only_intermediate_files(tmp_path, study):
    def stored():
        return {path for path in (tmp_path / "store").rglob("*") if path.is_file()}

    run_stages(tmp_path, END)
    before = stored()
    assert prune(Workspace(tmp_path)) == []
    (tmp_path / "brandlift.toml").write_text('keep_work = "0s"')
    assert len(prune(Workspace(tmp_path))) == 1
    assert stored() == {path for path in before if "work" not in path.relative_to(tmp_path).parts}
