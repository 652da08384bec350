"""A damaged file anywhere in the store gives no wrong figure, and a rerun recovers by itself."""

import shutil

import pytest

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.stages import lift_filter, lift_models
from brandlift_tasks.stages.forget import forget
from brandlift_tasks.stages.gate import gate
from brandlift_tasks.stages.ingest import ingest
from brandlift_tasks.stages.plan import plan
from brandlift_tasks.store.files import DamagedError
from brandlift_tasks.store.results import read_results
from tests.workspaces import END, add_study, assert_same, figures, run_shard, run_stages


def cut_short(content):
    return content[: len(content) // 2]


def flip_bits(content):
    middle = len(content) // 2
    return content[:middle] + bytes(b ^ 1 for b in content[middle:][:8]) + content[middle + 8 :]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """One file is forgotten, which only the catalog remembers."""
    root = tmp_path_factory.mktemp("damage")
    study = add_study(root, "acme", users=3_000)
    wrong = study.tables["responses"].assign(answer="Acme")
    wrong.to_parquet(root / "landing/responses/wrong.parquet", index=False)
    forget(Workspace(root), ["wrong.parquet"])
    assert run_stages(root, END) == {}
    return root


@pytest.fixture
def root(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


@pytest.mark.parametrize("damage", [cut_short, flip_bits])
@pytest.mark.parametrize("folder", ["rows", "counts", "catalog", "results", "outcomes"])
def test_a_rerun_recovers(root, original, folder, damage):
    if folder in ("counts", "catalog"):
        (root / "landing/solicitations/acme.parquet").unlink()
    for file in (root / "store" / folder).rglob("*.*"):
        file.write_bytes(damage(file.read_bytes()))
    if folder == "results":
        with pytest.raises(DamagedError, match=f"Run {END} again"):
            figures(root)
    else:
        assert_same(figures(root), figures(original))
    assert run_stages(root, END) == {}
    assert_same(figures(root), figures(original))
    assert read_results(Workspace(root).store, history=True)["current"].any()


def test_a_damaged_intermediate_file_blocks_and_leaves_the_old_result(root, original):
    workspace = Workspace(root)
    (shard,) = plan(workspace, gate(workspace, ingest(workspace, "lift", END)), 1)
    key = gate(workspace, lift_filter.filter_lift(workspace, shard["key"]))
    cells = max((root / "store" / key).parent.iterdir(), key=lambda file: file.stat().st_size)
    cells.write_bytes(flip_bits(cells.read_bytes()))
    with pytest.raises(ValueError, match="No study passed"):
        gate(workspace, lift_models.fit(workspace, key))
    assert figures(root)["stale"].all()
    run_shard(root, "lift", shard["key"])
    assert_same(figures(root), figures(original))
