"""Long-running child processes that log to files and are stopped together, leaving none behind."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from brandlift_tasks.errors import BrandliftError

STOP_GRACE_SECONDS = 15


class Processes:
    def __init__(self, logs: Path) -> None:
        logs.mkdir(parents=True, exist_ok=True)
        self.logs = logs
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(*self.running)

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def start(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        **options: Any,
    ) -> subprocess.Popen[bytes]:
        with self.log(name).open("ab") as log:
            # In a session of its own, a child gets Ctrl-C only through `stop`.
            self.running[name] = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )
        return self.running[name]

    def require_running(self) -> None:
        for name, process in self.running.items():
            if process.poll() is not None:
                raise BrandliftError(
                    f"The {name} stopped with status {process.returncode}. "
                    f"Its log is {self.log(name)}."
                )

    def stop(self, *names: str, grace: float = STOP_GRACE_SECONDS) -> None:
        """Ask each to end, then kill whatever is left of it and its descendants."""
        children = [self.running.pop(name) for name in names]
        family = _family(children)
        for tick in range(round(grace * 10)):
            if all(child.poll() is not None for child in children):
                break
            # Asked again every few seconds, since Airflow's scheduler can lose a signal.
            for child in children if tick % 40 == 0 else ():
                child.terminate()
            time.sleep(0.1)
        family |= _family(children)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for child in children:
            child.wait()


def _family(children: Sequence[subprocess.Popen[bytes]]) -> set[psutil.Process]:
    """The children and their descendants, with those orphaned by a child that has died."""
    sessions = {child.pid for child in children}
    family = set()
    for process in psutil.process_iter():
        with suppress(psutil.NoSuchProcess, ProcessLookupError, PermissionError):
            if os.getsid(process.pid) in sessions:
                family |= {process, *process.children(recursive=True)}
    return family
