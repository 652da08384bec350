"""Rows that were delivered more than once."""

from dataclasses import dataclass

import duckdb

from brandlift_tasks.ingest.settings import CHOICE_SEPARATOR


@dataclass(frozen=True)
class Copies:
    """Rows dropped as further copies of an event, and those among them with another user's id."""

    dropped: int
    reused: int


def deduplicate(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    query: str,
    table: str,
    *,
    in_memory: bool = False,
) -> Copies:
    """Create the view or table `name`: the query's rows, with the earliest of each `row_hash`.

    Only the repeated rows are sorted or copied. They stay in `{name}_copies`, where `copy`
    numbers them, so that those dropped can be counted by arm.
    """
    # The choices of a multi-select answer may be rows that share its event id.
    merged = f"""REPLACE (string_agg(DISTINCT answer, chr({ord(CHOICE_SEPARATOR)}) ORDER BY answer)
        OVER (PARTITION BY row_hash, time, user_id) AS answer)"""
    # A won auction may be in the loss log too, and 'impression' sorts first.
    order = "event, time" if table == "events" else "time"
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE {name}_copies AS
        WITH delivered AS NOT MATERIALIZED ({query})
        SELECT * {merged if table == "responses" else ""}, row_number() OVER same AS copy,
            user_id IS DISTINCT FROM first(user_id) OVER same AS reused
        FROM delivered AS copied
        WHERE row_hash IN (SELECT row_hash FROM delivered GROUP BY 1 HAVING count(*) > 1)
        WINDOW same AS (PARTITION BY row_hash ORDER BY {order}, copied);

        CREATE OR REPLACE TEMP {"TABLE" if in_memory else "VIEW"} {name} AS
        FROM ({query}) ANTI JOIN {name}_copies USING (row_hash)
        UNION ALL SELECT * EXCLUDE (copy, reused) FROM {name}_copies WHERE copy = 1;

        SELECT count(*), count(*) FILTER (reused) FROM {name}_copies WHERE copy > 1
    """)
    return Copies(*connection.fetchall()[0])
