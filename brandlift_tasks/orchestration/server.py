"""A whole Airflow for one workspace on this machine, listening on 127.0.0.1 alone."""

import fcntl
import json
import os
import secrets
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.errors import BrandliftError, ConfigError
from brandlift_tasks.orchestration.environment import server_environment
from brandlift_tasks.orchestration.processes import Processes

HOST = "127.0.0.1"
USER = "admin"
START_TIMEOUT_SECONDS = 600

_AIRFLOW = [sys.executable, "-P", "-m", "airflow"]
_PRELOADED = [sys.executable, "-P", "-m", "brandlift_tasks.orchestration.preloaded"]
# Log servers would listen on every interface, and the UI reads the same files from disk.
_COMPONENTS = {
    "api-server": [*_AIRFLOW, "api-server"],
    "dag-processor": [*_AIRFLOW, "dag-processor"],
    "triggerer": [*_AIRFLOW, "triggerer", "--skip-serve-logs"],
    "scheduler": [*_PRELOADED, "scheduler", "--skip-serve-logs"],
}


@dataclass(frozen=True)
class Server:
    url: str
    password: str = field(repr=False)
    password_file: Path
    processes: Processes


@contextmanager
def serving(workspace: Workspace, port: int, slots: int, database: str | None) -> Iterator[Server]:
    """Airflow's components, up and healthy. Leaving the block ends them and their tasks."""
    home = workspace.root / ".brandlift" / "airflow"
    # It holds the keys that sign logins.
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    password_file = home.with_name("password.json")
    url = f"http://{HOST}:{port}"
    with ExitStack() as stack:
        stack.enter_context(_only_server(home, url))
        _require_free(port)
        password = _password(password_file)
        environment = server_environment(
            workspace, home, host=HOST, port=port, slots=slots, database=database
        ) | {
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(password_file),
        }
        processes = stack.enter_context(Processes(home / "logs"))
        if processes.start("database", [*_AIRFLOW, "db", "migrate"], environment).wait():
            raise ConfigError(
                "Airflow could not set up its database. Check --database, and that the server is "
                f"running. The log is {processes.log('database')}."
            )
        processes.stop("database")
        for name, command in _COMPONENTS.items():
            processes.start(name, command, environment)
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not is_healthy(port):
            processes.require_running()
            if time.monotonic() > deadline:
                raise BrandliftError(f"Airflow did not start. Its logs are in {processes.logs}.")
            time.sleep(0.5)
        yield Server(url, password, password_file, processes)


@contextmanager
def _only_server(home: Path, url: str) -> Iterator[None]:
    with (home / "up.lock").open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise ConfigError(
                f"This workspace is already served {lock.read()}. Use that one, or stop it first."
            ) from None
        lock.truncate(0)
        lock.write(f"at {url} by process {os.getpid()}")
        lock.flush()
        yield


def _require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
            "Choose another with --port."
        ) from None


def _password(file: Path) -> str:
    """The saved password, or a new one that only this user can read."""
    if not file.exists():
        file.touch(mode=0o600)
        file.write_text(json.dumps({USER: secrets.token_urlsafe(18)}))
    try:
        return json.loads(file.read_text())[USER]
    except (ValueError, LookupError, TypeError):
        raise ConfigError(f"{file} is damaged. Delete it to get a new password.") from None


def is_healthy(port: int) -> bool:
    """Whether the API answers, and reports a heartbeat from each of the other components."""
    connection = HTTPConnection(HOST, port, timeout=10)
    try:
        connection.request("GET", "/api/v2/monitor/health")
        health = json.load(connection.getresponse())
    except (OSError, HTTPException, ValueError):
        return False
    finally:
        connection.close()
    parts = ("metadatabase", "scheduler", "triggerer", "dag_processor")
    return all(health[part]["status"] == "healthy" for part in parts)
