"""Fill the templates. Everything is escaped, and the security policy allows one style sheet."""

import re
from base64 import b64encode
from datetime import date
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from brandlift_tasks.export import to_csv
from brandlift_tasks.gates.checks import all_checks
from brandlift_tasks.report import figures
from brandlift_tasks.report.page import KIND_NAMES, StudyPage
from brandlift_tasks.store.outcomes import PRODUCT_VERSION

_TEMPLATES = Path(__file__).with_name("templates")
_STYLE = (_TEMPLATES / "style.css").read_text(encoding="utf-8")
POLICY = (
    f"default-src 'none'; style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'"
    "; base-uri 'none'; form-action 'self'"
)
_FIGURES = ("number", "amount", "percent", "measured", "confidence", "p_value", "day", "day_spans")


def with_code(message: str) -> Markup:
    """A message with its `settings` set as code."""
    return Markup().join(
        Markup("<code>{}</code>").format(part) if place % 2 else part
        for place, part in enumerate(re.split(r"`([^`]+)`", message))
    )


class Links:
    """Addresses within the UI, below wherever it is mounted."""

    def __init__(self, root: str) -> None:
        self.root = root

    def health(self, **query: Any) -> str:
        return self._to("", query)

    def study(self, name: str, day: date | None = None) -> str:
        return self._to(f"studies/{quote(name, safe='')}", {"date": day})

    def csv(self, name: str, table: str, day: date) -> str:
        return self._to(f"studies/{quote(name, safe='')}/{table}.csv", {"date": day})

    def runbook(self, check: str = "") -> str:
        return self._to("runbook", {}) + (f"#{check}" if check else "")

    def with_checks(self, message: str) -> Markup:
        """A message in which each check that it cites links to its entry in the runbook."""
        parts = re.split(rf"(?:^|(?<=[.?] ))({'|'.join(all_checks())})(?=: | \()", message)
        link = Markup('<a href="{}">{}</a>')
        return Markup().join(
            link.format(self.runbook(part), part) if place % 2 else with_code(part)
            for place, part in enumerate(parts)
        )

    def _to(self, path: str, query: dict[str, Any]) -> str:
        given = urlencode({name: value for name, value in query.items() if value})
        return f"{self.root}/{path}" + (f"?{given}" if given else "")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in _FIGURES:
        environment.filters[name] = getattr(figures, name)
    environment.filters["with_code"] = with_code
    environment.globals.update(
        style=Markup(_STYLE), policy=POLICY, version=PRODUCT_VERSION, checks=all_checks()
    )
    return environment


def render(template: str, links: Links | None, **context: Any) -> str:
    return _environment().get_template(template).render(links=links, **context)


def render_study(page: StudyPage, links: Links | None = None) -> str:
    """With no `links` it is a report for outsiders, which names no file and links to nothing."""
    # Imported here, so that the health page does not wait for matplotlib.
    from brandlift_tasks.report import charts
    from brandlift_tasks.report.sections import sections

    return render(
        "study.html",
        links,
        page=page,
        kind_name=KIND_NAMES[page.kind],
        sections=sections(page),
        charts=charts.Charts(),
        max_rows=charts.MAX_ROWS,
        change_days=charts.change_days,
        embedded_csv=_embedded_csv(page) if page.tables and links is None else "",
    )


def write_study(page: StudyPage, path: Path) -> None:
    path.write_bytes(render_study(page).encode())


def _embedded_csv(page: StudyPage) -> str:
    # The gates' warnings may name files.
    table = page.tables[page.kind].drop(columns=["warnings", "config_hash"], errors="ignore")
    if page.day is None:
        table = table.drop(columns="question", errors="ignore")
    return f"data:text/csv;charset=utf-8;base64,{b64encode(to_csv(table).encode()).decode()}"
