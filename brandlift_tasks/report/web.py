"""The pages as a web app. Whoever mounts it supplies the workspace and the login check."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from pydantic import BeforeValidator

from brandlift_tasks import resources
from brandlift_tasks.config.studies import Day
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.errors import BrandliftError, suggest
from brandlift_tasks.export import to_csv
from brandlift_tasks.report import health, runbook
from brandlift_tasks.report.render import POLICY, Links, render, render_study
from brandlift_tasks.report.stored import UnknownStudyError, read_page
from brandlift_tasks.store.results import TABLE_KINDS, read_results

# The pages share an origin with Airflow's own, so nothing in them may ever run.
HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# A form sends a date that was left blank as an empty string.
OptionalDay = Annotated[Day | None, BeforeValidator(lambda text: text or None), Query()]


def create_app(
    open_workspace: Callable[[], Workspace], guards: Sequence[Callable[..., Any]]
) -> FastAPI:
    """Each of `guards` is a FastAPI dependency that every request must pass."""
    app = FastAPI(dependencies=[Depends(guard) for guard in guards], openapi_url=None)

    @app.get("/")
    def health_page(
        request: Request, until: OptionalDay = None, q: str = "", show: str = "", page: int = 1
    ) -> Response:
        found = health.read_health(open_workspace(), until, q, show, page)
        return _html(
            render(
                "health.html",
                _links(request),
                health=found,
                query={"q": q, "show": show, "until": until},
                standings=health.STANDINGS,
                max_remarks=health.MAX_REMARKS,
                span=timedelta(days=health.DAYS),
            )
        )

    @app.get("/studies/{name}")
    def study_page(request: Request, name: str, date: OptionalDay = None) -> Response:
        return _html(render_study(read_page(open_workspace(), name, date), _links(request)))

    @app.get("/studies/{name}/{table}.csv")
    def download(request: Request, name: str, table: str, date: OptionalDay = None) -> Response:
        if table not in TABLE_KINDS:
            return _error(request, 404, f"There is no such table. {suggest(table, TABLE_KINDS)}")
        rows = read_results(open_workspace().store, table, date, date, [name])
        if rows.empty:
            return _error(request, 404, f"No {table} rows are published for {name} on that day.")
        file = quote(f"{name}-{rows['date'].iloc[0]}-{table}.csv", safe="")
        saved_as = {"Content-Disposition": f"attachment; filename*=UTF-8''{file}"}
        return Response(to_csv(rows), media_type="text/csv", headers=HEADERS | saved_as)

    @app.get("/runbook")
    def runbook_page(request: Request) -> Response:
        body = runbook.to_html(resources.RUNBOOK.read_text(encoding="utf-8"))
        return _html(render("runbook.html", _links(request), body=body))

    @app.exception_handler(RequestValidationError)
    def bad_address(request: Request, error: RequestValidationError) -> Response:
        name = error.errors()[0]["loc"][1]
        wanted = "a whole number" if name == "page" else "a day, such as 2026-03-28"
        return _error(request, 400, f"In the address, {name} must be {wanted}.")

    @app.exception_handler(BrandliftError)
    @app.exception_handler(OSError)
    def cannot_read(request: Request, error: Exception) -> Response:
        return _error(request, 404 if isinstance(error, UnknownStudyError) else 500, str(error))

    return app


def _links(request: Request) -> Links:
    return Links(request.scope.get("root_path", ""))


def _html(text: str, status: int = 200) -> Response:
    return HTMLResponse(text, status, HEADERS)


def _error(request: Request, status: int, message: str) -> Response:
    return _html(render("error.html", _links(request), message=message), status)
