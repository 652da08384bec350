"""Results to draw, stores that hold them, and a reader for the HTML that comes out."""

import base64
import io
import re
from datetime import date
from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd
from fastapi import FastAPI
from fastapi.testclient import TestClient

from brandlift_tasks import estimate_lift
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.report.web import create_app
from brandlift_tasks.store.files import new_id
from brandlift_tasks.store.outcomes import Detail, Outcome, commit
from tests.workspaces import write_study

MARKUP = '<img src="x" id="planted"> & $x^$'
FORMULA = "=SUM(A1:A9)"
STUDY = 'campaigns = ["c"]\nstart = 2026-03-01\nend = 2026-03-07\nquestions.q.positive = ["y"]\n'


def march(day):
    return date(2026, 3, day)


def users(lift=0.1, size=4_000, levels=("a", "b")):
    rng = np.random.default_rng(1)
    arm = rng.random(size) < 0.5
    answer = rng.random(size) < 0.3 + lift * arm
    return pd.DataFrame({"arm": arm, "answer": answer, "group": rng.choice(levels, size)})


def lift_of(frame, **options):
    return estimate_lift(frame, arm="arm", treated=True, outcome="answer", **options)


@cache
def result(lift=0.1, size=4_000, levels=("a", "b"), **options):
    return lift_of(users(lift, size, levels), slices=["group"] * bool(levels[1:]), **options)


def record(root, name, day, found=None, findings=(), question="q", **fields):
    """One attempt at a study: published if there is a result, and otherwise blocked."""
    if not (root / "studies" / f"{name}.toml").exists():
        write_study(root, name, STUDY)
    workspace = Workspace(root)
    study = workspace.studies([name])[name]
    tables = {}
    if found:
        funnel = pd.DataFrame({"table": "users", "step": ["input", "counted"], "applied": True})
        tables = {"lift": found.table, "contrasts": found.contrasts, "balance": found.balance}
        tables["funnel"] = funnel.assign(treatment=10, control=10, unknown=0)
    described = {
        result: [finding.describe() for finding in findings if finding.result == result]
        for result in ("blocked", "warned", "waived")
    }
    given = {
        "state": "published" if found else "blocked",
        "stage": "publish" if found else "ingest",
        "reason": " ".join(described["blocked"]),
        "warnings": described["warned"] + described["waived"],
        "config_hash": study.config_hash,
        "detail": Detail(config=study.model_dump(mode="json"), findings=list(findings)),
    }
    outcome = Outcome(study=name, date=day, kind="lift", attempt=new_id(), **given | fields)
    owner = pd.DataFrame({"study": [name], "question": question})
    commit(workspace.store, [outcome], {n: owner.merge(t, how="cross") for n, t in tables.items()})


def client(root, guards=()):
    """The pages as Airflow mounts them, below a base URL."""
    host = FastAPI()
    host.mount("/brandlift", create_app(lambda: Workspace(root), guards))
    return TestClient(host, base_url="http://testserver/airflow/brandlift", root_path="/airflow")


class Page(HTMLParser):
    """`text` is what a reader sees; `elements` are (tag, attributes)."""

    def __init__(self, html):
        super().__init__()
        self.html, self.elements, self._texts = html, [], []
        self.feed(html)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._texts.append(" " * (tag in ("td", "th", "dd", "dt", "text")))

    def handle_data(self, data):
        if self.lasttag != "style":
            self._texts.append(data)

    def values(self, attribute, tag=None):
        return [a[attribute] for t, a in self.elements if attribute in a and tag in (None, t)]

    @property
    def chart_text(self):
        return " ".join(Page(svg).text for svg in re.findall("<svg.*?</svg>", self.html, re.S))

    def count(self, tag):
        return sum(name == tag for name, _ in self.elements)


def embedded_table(report):
    (download,) = [link for link in report.values("href") if link.startswith("data:")]
    return pd.read_csv(io.BytesIO(base64.b64decode(download.partition("base64,")[2])))


def assert_self_contained(page):
    """Nothing runs or loads, and every address stays within the page or the UI."""
    assert not any(map(page.count, ("script", "link", "img", "image", "iframe", "object", "base")))
    assert not re.search(r"://|@import|url\((?!#)", page.html)
    for attribute in ("href", "src", "action"):
        for address in page.values(attribute):
            assert address.startswith(("#", "/airflow/brandlift/", "data:text/csv;"))


def get(pages, address, status=200):
    response = pages.get(address)
    assert response.status_code == status, response.text[-500:]
    return Page(response.text)
