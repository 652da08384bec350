"""The one place where brandlift reads or sets environment variables for Airflow."""

import os
from pathlib import Path

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.errors import ConfigError
from brandlift_tasks.resources import DAGS

WORKSPACE_VARIABLE = "BRANDLIFT_WORKSPACE"
DAG_IDS = {"lift": "brand_lift_daily", "attribution": "attribution_daily"}


def current_workspace() -> Workspace:
    """The workspace that this Airflow serves, read afresh."""
    if WORKSPACE_VARIABLE not in os.environ:
        raise ConfigError(f"Set {WORKSPACE_VARIABLE} to the workspace's folder.")
    return Workspace(os.environ[WORKSPACE_VARIABLE])


def airflow_environment(workspace: Workspace, home: Path) -> dict[str, str]:
    """For an Airflow of brandlift's own. Settings meant for another Airflow are left behind."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")
    }
    return inherited | {
        WORKSPACE_VARIABLE: str(workspace.root),
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(DAGS),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
    }
