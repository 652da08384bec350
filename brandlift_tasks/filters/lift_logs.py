"""A lift study's logs, filtered down to one row a user and question."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import duckdb
import pandas as pd

from brandlift_tasks.config.studies import DERIVED, LiftStudy, lowered
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.durations import parse_duration
from brandlift_tasks.filters.audience import build_people
from brandlift_tasks.filters.funnel import Funnel
from brandlift_tasks.filters.logs import aliased, between, one_of, scan
from brandlift_tasks.filters.surveys import build_offers, build_replies
from brandlift_tasks.ingest.copies import deduplicate
from brandlift_tasks.sql import literal, quote
from brandlift_tasks.store.files import Store
from brandlift_tasks.store.inventory import Share, tables_for

COUNT_COLUMN = "users_in_row"
# Studies are read from the store together, and held in memory, up to this many impressions.
ROWS_IN_MEMORY = 1_000_000
_EVENT = ("row_hash", "time", "user_id", "campaign_id")
_COLUMNS = {
    "impressions": (*_EVENT, "arm", "served"),
    "solicitations": (*_EVENT, "question_id"),
    "responses": (*_EVENT, "question_id", "answer", "response_seconds", "survey_seconds"),
    "users": ("user_id", "time", "first_seen"),
}


def open_tables(
    connection: duckdb.DuckDBPyConnection,
    store: Store,
    studies: Sequence[tuple[LiftStudy, Mapping[str, Share]]],
) -> None:
    """Name the four tables for some studies that read the same sources.

    Small studies share one pass over the files, and are held in memory by campaign. A large one
    streams them.
    """
    small = _fits_in_memory(shares for _, shares in studies)
    if small:
        # Their queries are too short to gain from threads, which would only slow other tasks.
        connection.execute("SET threads = 1")
    campaigns = one_of("campaign_id", (c for study, _ in studies for c in study.campaigns))
    covariates = sorted({name for study, _ in studies for name in study.columns})
    for table, columns in _COLUMNS.items():
        files = {file.data: file for _, shares in studies for file in shares[table].files}
        rows = f"FROM ({scan(store, files.values(), [*columns, *covariates])})"
        if small and table == "users":
            # No stored column starts with an underscore, so no study's covariate can clash.
            reached = "SELECT DISTINCT user_id, campaign_id AS _campaign FROM impressions"
            rows += f" JOIN ({reached}) USING (user_id) ORDER BY _campaign"
        elif small:
            rows += f" WHERE {campaigns} ORDER BY campaign_id"
        connection.execute(f"CREATE TEMP {'TABLE' if small else 'VIEW'} {table} AS {rows}")


def _fits_in_memory(studies: Iterable[Mapping[str, Share]]) -> bool:
    return sum(shares["impressions"].rows for shares in studies) <= ROWS_IN_MEMORY


class LiftLogs:
    """Runs the filters for one study, on a connection that `open_tables` has prepared."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        workspace: Workspace,
        study: LiftStudy,
        shares: Mapping[str, Share],
        day: date,
    ) -> None:
        self.connection, self.study = connection, study
        self.aliases = {name: f"c{number}" for number, name in enumerate(study.columns)}
        self.held = {
            table: [
                n for n in study.columns if n in share.columns and table in tables_for(study, n)
            ]
            for table, share in shares.items()
        }
        start, cutoff = workspace.start_of(study.start), workspace.end_of(day)
        own = one_of("campaign_id", study.campaigns)
        exposures = f"{own} AND {between(start, min(cutoff, workspace.end_of(study.end)))}"
        self.survey_rows = f"{own} AND {between(start, cutoff)}"
        questions = {lowered(key): question for key, question in study.questions.items()}
        surveys = f"{self.survey_rows} AND {one_of('lower(question_id)', questions)}"
        common, question = "row_hash, time, user_id", "lower(question_id) AS question"
        views = {
            "shown": (
                "impressions",
                "campaign_id, arm = 'treatment' AS treated, served",
                exposures,
            ),
            "asked": ("solicitations", question, surveys),
            "answered": (
                "responses",
                f"{question}, answer, response_seconds, survey_seconds",
                surveys,
            ),
        }
        small = _fits_in_memory([shares])
        self.copies = {
            table: deduplicate(
                connection,
                view,
                f"SELECT {common}, {cells} {aliased(self.aliases, self.held[table])} "
                f"FROM {table} WHERE {where}",
                table,
                in_memory=small,
            )
            for view, (table, cells, where) in views.items()
        }
        self.knows_cookie_age = "first_seen" in shares["users"].columns
        in_users: dict[str, list[str]] = {}
        for file in shares["users"].files:
            for name in self.held["users"]:
                if name in file.columns and name not in in_users.setdefault(file.source, []):
                    in_users[file.source].append(name)
        build_people(
            connection,
            f"(FROM users WHERE {one_of('_campaign', study.campaigns)})" if small else "users",
            self.aliases,
            set(self.held["impressions"]),
            {source: sorted(names) for source, names in in_users.items() if names},
            parse_duration(study.filters.min_cookie_age) if self.knows_cookie_age else None,
            cutoff,
        )
        asked = {name: self.aliases[name] for name in self.held["solicitations"]}
        build_offers(connection, study.filters, asked)
        build_replies(connection, study.filters, questions)
        self.funnel = Funnel(connection)
        self.knows_served, self.solicited_questions, self.timed_questions = connection.execute("""
            SELECT (SELECT count(served) > 0 FROM people WHERE treated),
                (SELECT coalesce(list(DISTINCT question), []) FROM offers WHERE NOT implied),
                (SELECT coalesce(list(DISTINCT question), []) FROM replies WHERE response_time >= 0)
        """).fetchall()[0]

    def not_applied(self, question: str) -> list[str]:
        """The filters that have nothing to go on."""
        return [
            *([] if self.knows_cookie_age else ["short_lived_cookie"]),
            *([] if lowered(question) in self.timed_questions else ["too_fast", "too_slow"]),
        ]

    def users(self, question: str, *, grouped: bool) -> pd.DataFrame:
        """The estimator's input. Grouped, equal users share a row; otherwise each has an id."""
        cells = {
            "arm": "if(people.treated, 'treatment', 'control')",
            "solicited": "offer.user_id IS NOT NULL",
            "outcome": "reply.outcome",
            "campaign": "people.campaign",
            "frequency": "people.frequency",
            "gap": "offer.gap",
            "prior_impressions": "offer.prior_impressions",
            "response_time": "reply.response_time",
        }
        if self.knows_served:
            # An answer reflects only the ads served before the survey.
            served = "if(offer.user_id IS NULL, people.served, offer.served)"
            cells["exposed"] = f"people.treated AND coalesce({served}, false)"
        for name, alias in self.aliases.items():
            holders = {"impressions": "people", "users": "people"}
            holders |= {"solicitations": "offer", "responses": "reply"}
            found = {
                f"{h}.{alias}": None for table, h in holders.items() if name in self.held[table]
            }
            cells[name] = f"coalesce({', '.join(found) or 'NULL::VARCHAR'})"
        if grouped:
            used = {*self.study.variables, *self.study.derived_covariates}
            cells = {
                name: cell for name, cell in cells.items() if name in used or name not in DERIVED
            }
            cells[COUNT_COLUMN] = "count(*)"
        else:
            cells = {"user_id": "people.user_id"} | cells
        rows: Any = self.connection.sql(f"""
            SELECT {", ".join(f"{cell} AS {quote(name)}" for name, cell in cells.items())}
            FROM people
            LEFT JOIN (FROM solicited WHERE question = {literal(lowered(question))}) AS offer
                ON offer.user_id = people.user_id
            LEFT JOIN replies AS reply ON reply.row_hash = offer.reply
            WHERE people.step = 'counted' {"GROUP BY ALL" if grouped else "ORDER BY 1"}
        """).to_arrow_table()
        return rows.to_pandas(strings_to_categorical=grouped, self_destruct=True)
