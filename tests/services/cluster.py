"""The services of docker-compose.yml as processes on loopback, with an S3 server beside them.

Commands, settings and health checks are read from that file. Only addresses and paths change.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from base64 import urlsafe_b64encode
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from brandlift_tasks.orchestration.processes import Processes
from brandlift_tasks.orchestration.server import is_healthy
from tests.services.airflow import Airflow, free_port, wait_for

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools" / "bin"
SECRETS = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "JWT_SECRET", "API_SECRET_KEY", "ADMIN_PASSWORD")
SERVERS = ("api-server", "dag-processor", "triggerer", "scheduler")
WORKERS = ("worker-1", "worker-2")


def compose_config(variables):
    command = [TOOLS / "docker-compose", "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


def required_variables():
    return {name: secrets.token_hex(32) for name in SECRETS} | {
        "FERNET_KEY": urlsafe_b64encode(secrets.token_bytes(32)).decode(),
        "BRANDLIFT_WORKSPACE": "/srv/brandlift",
        "BRANDLIFT_UID": "1000",
    }


def wait_for_port(processes, port):
    def is_open():
        processes.require_running()
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    wait_for(is_open, f"port {port}")


@contextmanager
def s3_server(folder):
    """The environment that reaches it."""
    key, secret, port = "brandlift", secrets.token_hex(16), free_port()
    user = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    ports = {f"{part}.port": free_port() for part in ("master", "volume", "filer")}
    ports |= {f"{part}.port.grpc": free_port() for part in ("master", "volume", "filer", "s3")}
    options = ports | {
        **{"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": folder, "master.telemetry": "false"},
        **{"s3.port": port, "s3.port.iceberg": 0, "s3.config": folder / "s3.json"},
        **{"master.volumeSizeLimitMB": 64, "volume.max": 30, "volume.minFreeSpace": "100MiB"},
    }
    with Processes(folder) as processes:
        flags = [f"-{name}={value}" for name, value in options.items()]
        processes.start("S3 server", [TOOLS / "weed", "server", "-s3", *flags], cwd=folder)
        wait_for_port(processes, port)
        yield {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        }
        processes.stop("S3 server", grace=0)


class Cluster:
    """Each service has a home, a temporary folder and a copy of the workspace of its own."""

    def __init__(self, folder, workspace, variables, overrides):
        self.folder, self.workspace, self.overrides = folder, workspace, overrides
        self.ports = {name: free_port() for name in ("postgres", "redis", "api-server")}
        self.variables = required_variables() | variables
        self.variables["BRANDLIFT_PORT"] = str(self.ports["api-server"])
        text = compose_config(self.variables).stdout.replace("$$", "$")
        for name, port in {"postgres": 5432, "redis": 6379, "api-server": 8080}.items():
            text = text.replace(f"{name}:{port}", f"127.0.0.1:{self.ports[name]}")
        self.services = json.loads(text.replace("/opt/brandlift", str(ROOT)))["services"]
        self.services |= dict.fromkeys(WORKERS, self.services["worker"])
        self.processes = Processes(folder / "logs")

    def environment(self, name):
        home = self.folder / name
        if not home.exists():
            shutil.copytree(self.workspace, home / "workspace")
            (home / "tmp").mkdir()
        settings = self.services[name]["environment"]
        return {
            # Another choice of BLAS kernel rounds float32 differently.
            **{key: value for key, value in os.environ.items() if key.startswith("OPENBLAS")},
            **{key: value for key, value in settings.items() if value is not None},
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "HOSTNAME": name,
            "TMPDIR": str(home / "tmp"),
            "AIRFLOW_HOME": str(home),
            "BRANDLIFT_WORKSPACE": str(home / "workspace"),
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(self.ports["api-server"]),
            "PGPORT": str(self.ports["postgres"]),
            **self.overrides,
        }

    def start(self, name, *more):
        if name in WORKERS:
            more = ("--celery-hostname", name, "--pid", self.folder / name / secrets.token_hex(4))
        command = [*self.services[name]["command"], *map(str, more)]
        return self.processes.start(name, command, self.environment(name), cwd=self.folder / name)

    def check_health(self, name):
        form, *command = self.services[name]["healthcheck"]["test"]
        command = ["sh", "-c", *command] if form == "CMD-SHELL" else command
        return subprocess.run(command, env=self.environment(name), capture_output=True, text=True)

    def start_postgres(self, data):
        settings = self.services["postgres"]["environment"]
        # Debian keeps the server's programs off PATH.
        debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
        initdb = Path(max(debian, default=shutil.which("initdb"))).resolve()
        owner = {"cwd": data} | ({"user": "postgres"} if os.geteuid() == 0 else {})
        (data / "password").write_text(settings["POSTGRES_PASSWORD"])
        if "user" in owner:
            shutil.chown(data, owner["user"])
        login = ["--username", settings["POSTGRES_USER"]]
        secured = ["--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--no-sync"]
        subprocess.run([initdb, "db", *login, *secured], check=True, capture_output=True, **owner)
        address = ["-h", "127.0.0.1", "-p", str(self.ports["postgres"])]
        server = [initdb.with_name("postgres"), "-D", "db", "-k", "", *address]
        self.processes.start("postgres", server, **owner)
        wait_for(lambda: self.check_health("postgres").returncode == 0, "PostgreSQL")
        create = [initdb.with_name("createdb"), *address, *login, settings["POSTGRES_DB"]]
        subprocess.run(create, env={"PGPASSWORD": settings["POSTGRES_PASSWORD"]}, check=True)


@contextmanager
def running_cluster(folder, workspace, variables, overrides):
    """`variables` are those of .env, and `overrides` go into every service's environment."""
    cluster = Cluster(folder, workspace, variables, overrides)
    processes, port = cluster.processes, cluster.ports["api-server"]
    with ExitStack() as stack:
        # Outside pytest's folder, which PostgreSQL's own user may not enter.
        data = Path(stack.enter_context(TemporaryDirectory()))
        stack.callback(lambda: processes.stop(*processes.running, grace=3))
        cluster.start_postgres(data)
        cluster.start("redis", "--bind", "127.0.0.1", "--port", cluster.ports["redis"])
        assert cluster.start("setup").wait() == 0, processes.log("setup").read_text()
        processes.stop("setup")
        for name in (*SERVERS, *WORKERS):
            cluster.start(name)
        wait_for(lambda: processes.require_running() or is_healthy(port), "the services")
        password = cluster.variables["ADMIN_PASSWORD"]
        cluster.airflow = Airflow(f"http://127.0.0.1:{port}", "admin", password)
        cluster.airflow.wait_for_dags()
        yield cluster
