"""The command that serves a workspace: a scheduler and Airflow's UI."""

import os
import signal
import time
from contextlib import suppress
from typing import Annotated

import typer

from brandlift_tasks.cli.options import HERE, WorkspaceOption
from brandlift_tasks.cli.output import note

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_DATABASE_HELP = "Airflow's database, as postgresql://USER@HOST/NAME; by default SQLite."


def up(
    workspace: WorkspaceOption = HERE,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The UI's port.")] = 8080,
    slots: Annotated[
        int | None, typer.Option(min=1, max=256, help="Tasks at once; by default one a core.")
    ] = None,
    database: Annotated[
        str | None, typer.Option(metavar="URL", envvar="BRANDLIFT_DATABASE", help=_DATABASE_HELP)
    ] = None,
) -> None:
    """Run the scheduler and the UI on 127.0.0.1, until Ctrl-C."""
    from brandlift_tasks.config.workspace import Workspace
    from brandlift_tasks.orchestration.server import USER, serving

    opened = Workspace(workspace)
    for number in _STOP_SIGNALS:
        # Under nohup, a closed terminal is no reason to stop.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    note("Starting Airflow.")
    with (
        suppress(KeyboardInterrupt),
        serving(opened, port, slots or os.cpu_count() or 1, database) as server,
    ):
        print(
            f"Airflow is up at {server.url}\n"
            f"  user      {USER}\n"
            f"  password  {server.password}  (kept in {server.password_file})\n"
            f"  logs      {server.processes.logs}\n"
            "Press Ctrl-C to stop.",
            flush=True,
        )
        while True:
            server.processes.require_running()
            time.sleep(1)
    note("Stopped.")


def _stop(*_: object) -> None:
    # A second Ctrl-C must not cut the stop short and leave processes behind.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
