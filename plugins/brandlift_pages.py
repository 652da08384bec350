"""brandlift's pages in the Airflow UI, for users who may read both daily DAGs."""

import asyncio
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

PREFIX = "/brandlift"
AIRFLOW_ROOT = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")


@cache
def _app() -> Any:
    from airflow.api_fastapi.core_api.security import requires_access_dag

    from brandlift_tasks.orchestration.environment import DAG_IDS, current_workspace
    from brandlift_tasks.report.web import create_app

    guards = [requires_access_dag("GET", param_dag_id=dag_id) for dag_id in DAG_IDS.values()]
    return create_app(current_workspace, guards)


class Pages:
    """Builds the app at the first request, because every task loads this file."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        app = await asyncio.to_thread(_app)
        await app(scope, receive, send)


class BrandliftPlugin(AirflowPlugin):
    name = "brandlift"
    fastapi_apps = [{"name": "brandlift", "app": Pages(), "url_prefix": PREFIX}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            "name": "brandlift",
            "href": f"{AIRFLOW_ROOT}{PREFIX}/",
            "destination": "nav",
            "url_route": "brandlift",
            "nav_top_level": True,
        }
    ]
