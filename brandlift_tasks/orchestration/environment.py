"""The one place where brandlift reads or sets environment variables for Airflow."""

import os
from pathlib import Path

from brandlift_tasks.config.alerts import Alerts
from brandlift_tasks.config.reading import read_toml, validate
from brandlift_tasks.config.workspace import SETTINGS_FILE, Workspace
from brandlift_tasks.errors import ConfigError
from brandlift_tasks.resources import DAGS, PLUGINS

WORKSPACE_VARIABLE = "BRANDLIFT_WORKSPACE"
DAG_IDS = {"lift": "brand_lift_daily", "attribution": "attribution_daily"}
FRESHNESS_DAG_ID = "brandlift_freshness"


def current_workspace() -> Workspace:
    """The workspace that this Airflow serves, read afresh."""
    if WORKSPACE_VARIABLE not in os.environ:
        raise ConfigError(f"Set {WORKSPACE_VARIABLE} to the workspace's folder.")
    return Workspace(os.environ[WORKSPACE_VARIABLE])


def current_alerts() -> Alerts:
    """Read apart from the other settings, since their being broken is a thing to alert about."""
    try:
        data = read_toml(Path(os.environ[WORKSPACE_VARIABLE], SETTINGS_FILE), SETTINGS_FILE)
        return validate(Alerts, data.get("alerts", {}), SETTINGS_FILE)
    except (KeyError, OSError, ConfigError):
        return Alerts()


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


def server_environment(
    workspace: Workspace, home: Path, *, host: str, port: int, slots: int, database: str | None
) -> dict[str, str]:
    """For `brandlift up`. Of the caller's Airflow settings it keeps only those for metrics."""
    url = f"http://{host}:{port}"
    settings = {
        "API__HOST": host,
        "API__PORT": port,
        "API__BASE_URL": url,
        "API__INSTANCE_NAME": "brandlift",
        "CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "CORE__PLUGINS_FOLDER": PLUGINS,
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
        "CORE__HOSTNAME_CALLABLE": "socket.gethostname",
        "CORE__PARALLELISM": slots,
        "CORE__MAX_ACTIVE_TASKS_PER_DAG": slots,
        "CORE__DEFAULT_POOL_TASK_SLOT_COUNT": slots,
        # A run is a chain of short tasks, and each link waits for these two.
        "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": 0.3,
        "WORKERS__MIN_HEARTBEAT_INTERVAL": 1,
        # The API shares its cores with the tasks, so it may be slow without being down.
        "WORKERS__EXECUTION_API_TIMEOUT": 30,
        # Tasks that a stop cut short are picked up this soon after the next start.
        "SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": 20,
        "DAG_PROCESSOR__PARSING_PROCESSES": 1,
        "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 120,
    }
    if database:
        settings["DATABASE__SQL_ALCHEMY_CONN"] = database
    metrics = {n: value for n, value in os.environ.items() if n.startswith("AIRFLOW__METRICS__")}
    return (
        airflow_environment(workspace, home)
        | metrics
        | {f"AIRFLOW__{name}": str(value) for name, value in settings.items()}
    )
