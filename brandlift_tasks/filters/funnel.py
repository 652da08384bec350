"""How many rows or users each filter removed from each arm. The steps add up to the input."""

from collections import Counter
from collections.abc import Sequence

import duckdb
import pandas as pd

STEPS = {
    "impressions": ("duplicate", "anonymous", "counted"),
    "users": ("both_arms", "short_lived_cookie", "counted"),
    "solicitations": (
        *("duplicate", "anonymous", "outside_audience", "before_any_impression"),
        *("too_soon", "too_late", "further_solicitation", "counted"),
    ),
    "responses": (
        *("duplicate", "anonymous", "outside_audience", "blank", "repeat_answer"),
        *("further_choice", "no_valid_solicitation", "not_a_number", "too_fast", "too_slow"),
        "counted",
    ),
}
ARMS = {True: "treatment", False: "control", None: "unknown"}

_COUNTS = """
    SELECT '', 'impressions', 'duplicate', treated, count(*) FROM shown_copies WHERE copy > 1
    GROUP BY ALL UNION ALL
    SELECT '', 'impressions', if(user_id IS NULL, 'anonymous', 'counted'), treated, count(*)
    FROM shown GROUP BY ALL UNION ALL
    SELECT '', 'users', step, treated, count(*) FROM people GROUP BY ALL UNION ALL
    SELECT question, kind, 'duplicate', treated, count(*) FROM (
        SELECT question, user_id, 'solicitations' AS kind FROM asked_copies WHERE copy > 1
        UNION ALL SELECT question, user_id, 'responses' FROM answered_copies WHERE copy > 1
    ) LEFT JOIN people USING (user_id) GROUP BY ALL UNION ALL
    SELECT question, 'solicitations', if(step = 'counted', 'further_solicitation', step), treated,
        count(*) FROM offers GROUP BY ALL UNION ALL
    SELECT question, 'solicitations', 'counted', treated, count(*) FROM solicited
    GROUP BY ALL UNION ALL
    SELECT question, 'responses', step, treated, count(*) FROM replies GROUP BY ALL
"""


class Funnel:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._counts: Counter[tuple[str, str, str, bool | None]] = Counter()
        for question, table, step, treated, count in connection.execute(_COUNTS).fetchall():
            self._counts[question, table, step, treated] += count
            if (table, step) == ("solicitations", "counted"):
                self._counts[question, table, "further_solicitation", treated] -= count

    def by_arm(self, question: str, table: str, *steps: str) -> tuple[int, int]:
        """The treatment and control counts over some steps, or over all of them."""
        treatment, control = (
            sum(self._counts[question, table, step, arm] for step in steps or STEPS[table])
            for arm in (True, False)
        )
        return treatment, control

    def total(self, question: str, table: str, *steps: str) -> int:
        return sum(
            self._counts[question, table, step, arm]
            for step in steps or STEPS[table]
            for arm in ARMS
        )

    def table(self, question: str, not_applied: Sequence[str]) -> pd.DataFrame:
        """A question's funnel. `not_applied` names the filters that had no data to use."""
        rows = []
        for table, steps in STEPS.items():
            owner = question if table in ("solicitations", "responses") else ""
            counts = {
                step: [self._counts[owner, table, step, arm] for arm in ARMS] for step in steps
            }
            total = [sum(column) for column in zip(*counts.values(), strict=True)]
            rows += [
                (table, step, *by_arm, step not in not_applied)
                for step, by_arm in {"input": total, **counts}.items()
            ]
        return pd.DataFrame(rows, columns=["table", "step", *ARMS.values(), "applied"])
