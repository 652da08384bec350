"""The docs' examples run, page by page, and their links and reference tables are complete."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from brandlift_tasks.cli import app
from brandlift_tasks.config.studies import AttributionStudy, Filters, LiftStudy, Question
from brandlift_tasks.config.workspace import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    """A TOML block that starts with a file's name in a comment is saved under that name."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    python = []
    for language, code in examples(page):
        if language == "python":
            python.append(code)
            command = [sys.executable, "-c", "\n".join(python)]
        elif language == "sh":
            command = ["bash", "-euo", "pipefail", "-c", code]
        else:
            if name := re.match(r"# (\S+\.toml)\n", code):
                (tmp_path / name[1]).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name[1]).write_text(code)
            continue
        process = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert process.returncode == 0, f"{code}\n{process.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}


def test_every_command_and_setting_is_documented():
    commands = (ROOT / "docs/commands.md").read_text()
    assert [name for name in get_command(app).commands if f"`{name}" not in commands] == []
    studies = (ROOT / "docs/studies.md").read_text()
    models = (Settings, LiftStudy, AttributionStudy, Filters, Question)
    assert [
        key for model in models for key in model.model_fields if f"`{key}`" not in studies
    ] == []
