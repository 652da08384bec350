"""The audience: one row a user with a virtual impression, as of the first one (section 6.2.4)."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import duckdb

from brandlift_tasks.sql import literal, quote


def build_people(
    connection: duckdb.DuckDBPyConnection,
    users: str,
    columns: Mapping[str, str],
    in_impressions: set[str],
    in_users: Mapping[str, Sequence[str]],
    min_cookie_age: timedelta | None,
    cutoff: datetime,
) -> None:
    """Create the table `people` from `shown`, and the table or query `users`.

    `columns` gives each covariate's alias, and `in_users` the covariates of each source of
    users. `step` is "counted" for the audience, or else the filter that removed the user.
    """
    snapshots, joins = [], []
    candidates = {
        name: [f"opening.{alias}"] if name in in_impressions else []
        for name, alias in columns.items()
    }
    for number, (source, names) in enumerate(sorted(in_users.items())):
        cells = [f"profile.{quote(name)}::VARCHAR" for name in names]
        picked = ", ".join(
            f"{cell} AS {columns[name]}" for name, cell in zip(names, cells, strict=True)
        )
        snapshots.append(f""", snapshot{number} AS (
            SELECT user_id, {picked} FROM {users} AS profile JOIN totals USING (user_id)
            WHERE _source = {literal(source)} AND coalesce(time <= totals.first_time, true)
            QUALIFY row_number() OVER (
                PARTITION BY user_id ORDER BY time DESC NULLS LAST, {", ".join(cells)}
            ) = 1)""")
        joins.append(f"LEFT JOIN snapshot{number} USING (user_id)")
        for name in names:
            candidates[name].append(f"snapshot{number}.{columns[name]}")
    covariates = "".join(
        f", coalesce({', '.join(found)}) AS {columns[name]}"
        for name, found in candidates.items()
        if found
    )
    short_lived = "false"
    if min_cookie_age is not None:
        joins.append(f"""LEFT JOIN (
            SELECT user_id, min(first_seen) AS first_seen FROM {users}
            WHERE coalesce(time < TIMESTAMP '{cutoff}', true) GROUP BY 1) USING (user_id)""")
        short_lived = f"first_time - first_seen < {interval(min_cookie_age)}"

    # The first row is found as the least of (time, row_hash) packed into one number: unlike
    # arg_min of text, that has a fixed size, so the grouping can spill to disk.
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE people AS
        WITH totals AS (
            SELECT user_id, count(*) AS frequency, min(time) AS first_time,
                bool_or(treated) <> bool_and(treated) AS both_arms, bool_or(served) AS served,
                (min(epoch_us(time)::UHUGEINT << 64 | row_hash) & {2**64 - 1}::UHUGEINT)::UBIGINT
                    AS first_row
            FROM shown WHERE user_id IS NOT NULL GROUP BY 1
        ){"".join(snapshots)}
        SELECT user_id, opening.treated, frequency, first_time, totals.served,
            opening.campaign_id AS campaign,
            CASE WHEN both_arms THEN 'both_arms'
                 WHEN {short_lived} THEN 'short_lived_cookie'
                 ELSE 'counted' END AS step
            {covariates}
        FROM totals {" ".join(joins)}
        JOIN (SELECT * EXCLUDE (user_id) FROM shown) AS opening ON opening.row_hash = first_row
    """)


def interval(length: timedelta) -> str:
    return f"to_microseconds({length // timedelta(microseconds=1)})"
