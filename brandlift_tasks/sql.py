"""DuckDB connections, and quoting for the text that goes into their queries."""

import shutil
import tempfile
import uuid
import weakref
from pathlib import Path

import duckdb

# Larger joins and sorts spill to disk, which keeps a whole task under 4 GB.
MEMORY_LIMIT = "2GB"


def connect() -> duckdb.DuckDBPyConnection:
    """An in-memory database that works in UTC and never downloads an extension."""
    spill = Path(tempfile.gettempdir()) / f"brandlift-spill-{uuid.uuid4().hex}"
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": str(spill),
        }
    )
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    weakref.finalize(connection, shutil.rmtree, spill, ignore_errors=True)
    return connection


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
