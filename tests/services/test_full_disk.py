"""The store on a real file system that runs out of space."""

import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest

from tests.workspaces import END, add_study, assert_same, brandlift, figures, run_stages


@pytest.fixture
def small_disk(tmp_path):
    """A 4 MB tmpfs. A child mounts it in a namespace of its own, which needs no privileges."""
    mount = tmp_path / "disk"
    mount.mkdir()
    script = 'mount -t tmpfs -o size=4m none "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(mount)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system does not let users mount a tmpfs")
        yield Path(f"/proc/{holder.pid}/root{mount}")


def test_a_disk_that_fills_at_any_point_leaves_the_old_result_or_the_new(tmp_path, small_disk):
    root, store, filler = tmp_path / "workspace", small_disk / "store", small_disk / "filler"
    add_study(root, "acme", users=3_000)
    (root / "brandlift.toml").write_text(f'store = "{store}"')

    def served():
        return figures(root).drop(columns="stale")

    def leave_free(size):
        shutil.rmtree(store)
        filler.unlink(missing_ok=True)
        shutil.copytree(tmp_path / "old-store", store)
        filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - size))

    assert run_stages(root, END) == {}
    old = served()
    shutil.copytree(store, tmp_path / "old-store")
    add_study(root, "acme", users=3_000, seed=1)
    before = shutil.disk_usage(small_disk).used
    assert run_stages(root, END) == {}
    new, needed = served(), shutil.disk_usage(small_disk).used - before
    assert not old.equals(new)

    for free in range(needed - 4096, 0, -needed // 24):
        leave_free(free)
        with pytest.raises((OSError, duckdb.IOException), match="No space left"):
            run_stages(root, END)
        assert_same(served(), old)

    leave_free(needed // 2)
    failed = brandlift("run", "-w", root, "--date", END)
    assert failed.returncode == 1
    assert_same(served(), old)
    filler.unlink()
    assert brandlift("run", "-w", root, "--date", END).returncode == 0
    assert_same(served(), new)
