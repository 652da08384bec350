import os
import subprocess
import sys

import pytest
from fastapi import HTTPException

from brandlift_tasks import resources
from brandlift_tasks.gates.checks import all_checks
from brandlift_tasks.report.runbook import to_html
from tests.report.pages import MARKUP, STUDY, Page, client, get
from tests.workspaces import write_study


@pytest.fixture
def root(tmp_path):
    write_study(tmp_path, "spring", STUDY)
    return tmp_path


def test_the_guard_comes_before_everything(root):
    def refuse():
        raise HTTPException(401)

    pages = client(root, [refuse])
    for address in ("/", "/?page=x", "/studies/spring", "/studies/x/lift.csv", "/runbook"):
        assert pages.get(address).status_code == 401
    assert pages.get("/docs").status_code == 404


@pytest.mark.parametrize(
    ("address", "status", "said"),
    [
        ("/studies/sprung", 404, "Did you mean 'spring'?"),
        (f"/studies/{MARKUP}", 404, MARKUP),
        ("/studies/spring?date=soon", 400, "date must be a day"),
        ("/?until=0001-01-01", 400, "until must be a day"),
        ("/?page=last", 400, "page must be a whole number"),
        ("/studies/spring/lifts.csv", 404, "Did you mean 'lift'?"),
        ("/studies/spring/lift.csv", 404, "No lift rows are published"),
        ("/studies/spring", 200, "No run has recorded this study yet"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_so(root, address, status, said):
    page = get(client(root), address, status)
    assert said in page.text
    assert not page.count("img")


def test_broken_settings_are_named(root):
    (root / "brandlift.toml").write_text('timezone = "Mars"')
    assert "'Mars' is not a time zone" in get(client(root), "/", 500).text


def test_pages_forbid_scripts_and_link_only_below_their_base_url(root):
    response = client(root).get("/")
    assert response.headers["content-security-policy"].startswith("default-src 'none'; style-src")
    page = Page(response.text)
    assert all(
        x.startswith("/airflow/brandlift/") for x in page.values("href") + page.values("action")
    )


def test_the_runbook_has_an_anchor_for_every_check(root):
    assert set(all_checks()) <= set(get(client(root), "/runbook").values("id"))


def test_a_runbook_cannot_bring_markup_or_dead_links():
    page = Page(
        to_html(
            "## `a_check`\n\n<script></script> ![](x.png) [b](b.md) [c](#a_check) <http://d.example>"
        )
    )
    assert page.values("id") == ["a_check"]
    assert page.values("href") == ["#a_check"]
    assert not page.count("script")
    assert not page.count("img")


def test_loading_the_plugin_imports_nothing_heavy_and_follows_the_base_url(tmp_path):
    script = (
        "import sys, brandlift_pages as plugin;"
        "print(plugin.BrandliftPlugin.external_views[0]['href'],"
        "*{'pandas', 'matplotlib', 'brandlift_tasks'} & sys.modules.keys())"
    )
    settings = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__API__BASE_URL": "http://127.0.0.1/flow/"}
    run = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | settings | {"PYTHONPATH": str(resources.PLUGINS)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert run.stdout.splitlines()[-1] == "/flow/brandlift/"
