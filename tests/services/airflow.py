"""A real Airflow for tests: `brandlift up` on a free port, and a client for its REST API."""

import json
import os
import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import httpx

from brandlift_tasks.orchestration.processes import Processes

LIFT, ATTRIBUTION = "brand_lift_daily", "attribution_daily"
PATIENCE = 600


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(find, what, timeout=PATIENCE, pause=0.5):
    """The first true value that `find` returns."""
    deadline = time.monotonic() + timeout
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return found


class Airflow:
    """`http` is logged in, for the API and the plugin's pages alike."""

    def __init__(self, url, user, password, process=None):
        self.url, self.user, self.password, self.process = url, user, password, process
        self.http = httpx.Client(base_url=url, timeout=120, trust_env=False)
        login = self.http.post("/auth/token", json={"username": user, "password": password})
        self.token = login.raise_for_status().json()["access_token"]
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    def api(self, method, path, body=None, **query):
        response = self.http.request(method, f"/api/v2/{path}", json=body, params=query)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def wait_for_dags(self):
        def parsed():
            errors = self.api("GET", "importErrors")["import_errors"]
            assert not errors, errors[0]["stack_trace"]
            return {LIFT, ATTRIBUTION} <= {dag["dag_id"] for dag in self.api("GET", "dags")["dags"]}

        wait_for(parsed, "the DAGs to be parsed")

    def log_in(self, page):
        """Sign a Playwright page in through the login form."""
        page.goto(self.url)
        page.locator("input[name=username]").fill(self.user)
        page.locator("input[name=password]").fill(self.password)
        page.locator("[type=submit]").click()
        page.get_by_role("link", name="Dags").first.wait_for()

    def trigger(self, dag=LIFT, **params):
        """Start a manual run, and return its id."""
        body = {"logical_date": None, "conf": json.loads(json.dumps(params, default=str))}
        return self.api("POST", f"dags/{dag}/dagRuns", body)["dag_run_id"]

    def runs(self, dag=LIFT, **query):
        return self.api("GET", f"dags/{dag}/dagRuns", limit=100, **query)["dag_runs"]

    def tasks(self, run_id, dag=LIFT):
        path = f"dags/{dag}/dagRuns/{quote(run_id)}/taskInstances"
        return self.api("GET", path, limit=100)["task_instances"]

    def clear(self, run_id, dag=LIFT):
        self.api("POST", f"dags/{dag}/dagRuns/{quote(run_id)}/clear", {"dry_run": False})

    def finish(self, run_id, dag=LIFT):
        """Wait for a run to end, and return its state."""

        def ended():
            state = self.api("GET", f"dags/{dag}/dagRuns/{quote(run_id)}")["state"]
            return state in ("success", "failed") and state

        return wait_for(ended, f"{run_id} to end", pause=1)


@contextmanager
def brandlift_up(root, *options, environment=None):
    """Serve a workspace. It starts yesterday's scheduled runs, as it does for a user."""
    port = free_port()
    program = str(Path(sys.executable).with_name("brandlift"))
    command = [program, "up", "-w", str(root), "--port", str(port), *map(str, options)]
    inherited = {n: value for n, value in os.environ.items() if not n.startswith("BRANDLIFT_")}
    with Processes(root / ".brandlift" / "test-logs") as processes:
        process = processes.start("up", command, inherited | (environment or {}))
        url = f"http://127.0.0.1:{port}"

        def announced():
            output = processes.log("up").read_text()
            assert process.poll() is None, output
            return f"Airflow is up at {url}" in output

        try:
            wait_for(announced, "brandlift up")
            ((user, password),) = json.loads(
                (root / ".brandlift/password.json").read_text()
            ).items()
            airflow = Airflow(url, user, password, process)
            airflow.wait_for_dags()
            yield airflow
        finally:
            processes.stop("up", grace=60)
