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


def id_hash(column: str) -> str:
    """SQL for a 64-bit hash of an id.

    DuckDB's hash alone merges longer ids that differ only in every eighth byte, such as a date
    followed by a counter, so it also gets them shifted by four.
    """
    return f"if(strlen({column}) > 8, hash({column}, 'user' || {column}), hash({column}))"


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
