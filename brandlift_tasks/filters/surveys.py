"""Which solicitations and answers count (sections 6.2 and 6.2.4)."""

from collections.abc import Mapping

import duckdb

from brandlift_tasks.config.studies import Filters, Question
from brandlift_tasks.durations import parse_duration
from brandlift_tasks.filters.audience import interval
from brandlift_tasks.ingest.settings import CHOICE_SEPARATOR
from brandlift_tasks.sql import literal

CHOICES = (
    f"list_transform(string_split(lower(answer), chr({ord(CHOICE_SEPARATOR)})), lambda c: trim(c))"
)


def build_offers(
    connection: duckdb.DuckDBPyConnection, filters: Filters, extra: Mapping[str, str]
) -> None:
    """Create the table `offers`, a row a solicitation, from `asked`, `answered` and `people`.

    A question with no solicitations at all takes each answer as one, and marks it `implied`.
    """
    min_gap, max_gap = (interval(parse_duration(gap)) for gap in (filters.min_gap, filters.max_gap))
    carried = "".join(f", {alias}" for alias in extra.values())
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE offers AS
        WITH requests AS (
            SELECT row_hash, question, user_id, time, false AS implied {carried} FROM asked
            UNION ALL BY NAME
            SELECT min(row_hash) AS row_hash, question, user_id, time, true AS implied
            FROM answered WHERE question NOT IN (SELECT question FROM asked) GROUP BY ALL
        ), history AS (
            SELECT requests.row_hash, implied, count(*) AS prior_impressions,
                max(shown.time) AS latest, bool_or(shown.served) AS served
            FROM shown JOIN requests
                ON shown.user_id = requests.user_id AND shown.time <= requests.time
            GROUP BY ALL
        )
        SELECT requests.*, treated, prior_impressions, history.served,
            epoch(time - latest) / 3600 AS gap,
            CASE WHEN user_id IS NULL THEN 'anonymous'
                 WHEN step IS DISTINCT FROM 'counted' THEN 'outside_audience'
                 WHEN latest IS NULL THEN 'before_any_impression'
                 WHEN time - first_time < {min_gap} THEN 'too_soon'
                 WHEN time - latest > {max_gap} THEN 'too_late'
                 ELSE 'counted' END AS step
        FROM requests LEFT JOIN history USING (row_hash, implied) LEFT JOIN people USING (user_id)
    """)


def build_replies(
    connection: duckdb.DuckDBPyConnection, filters: Filters, questions: Mapping[str, Question]
) -> None:
    """Create the table `replies`, a row an answer, each tied to the solicitation before it.

    Rows with one user, question and time are the choices of a single multi-select answer.
    """

    def seconds(duration: str | None) -> str:
        return repr(parse_duration(duration).total_seconds()) if duration else "NULL"

    outcome = " ".join(
        f"WHEN {literal(key)} THEN {_outcome(question)}" for key, question in questions.items()
    )
    numeric = ", ".join(literal(key) for key, q in questions.items() if q.family != "logistic")
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE replies AS
        WITH scored AS (
            SELECT *, CASE question {outcome} END AS score,
                list_contains([{numeric}]::VARCHAR[], question) AS is_number
            FROM answered
        ), ranked AS (
            SELECT *, max(score) OVER moment AS outcome,
                row_number() OVER (moment ORDER BY row_hash) AS choice,
                dense_rank() OVER (person ORDER BY time, CASE WHEN is_number THEN score END) AS turn
            FROM scored
            WINDOW person AS (PARTITION BY question, user_id, answer IS NULL),
                moment AS (PARTITION BY question, user_id, answer IS NULL, time)
        ), tied AS (
            SELECT ranked.*, people.treated, people.step AS standing,
                offer.row_hash AS offer, offer.step AS offer_step,
                max(turn) OVER (PARTITION BY ranked.question, ranked.user_id, answer IS NULL)
                    AS turns,
                coalesce(response_seconds, survey_seconds,
                    if(implied, NULL, epoch(ranked.time - offer.time))) AS response_time,
                CASE WHEN response_seconds IS NULL AND survey_seconds IS NOT NULL
                     THEN {seconds(filters.max_survey_time)}
                     ELSE {seconds(filters.max_response_time)} END AS slowest
            FROM ranked
            ASOF LEFT JOIN (
                SELECT question, user_id, time, step, implied, min(row_hash) AS row_hash
                FROM offers GROUP BY ALL
            ) AS offer ON ranked.question = offer.question AND ranked.user_id = offer.user_id
                AND ranked.time >= offer.time
            LEFT JOIN people ON people.user_id = ranked.user_id
        )
        SELECT *,
            CASE WHEN user_id IS NULL THEN 'anonymous'
                 WHEN standing IS DISTINCT FROM 'counted' THEN 'outside_audience'
                 WHEN answer IS NULL THEN 'blank'
                 WHEN turns > {filters.max_answers} OR turn > 1 THEN 'repeat_answer'
                 WHEN choice > 1 THEN 'further_choice'
                 WHEN offer_step IS DISTINCT FROM 'counted' THEN 'no_valid_solicitation'
                 WHEN outcome IS NULL OR NOT isfinite(outcome) THEN 'not_a_number'
                 WHEN response_time < {seconds(filters.min_response_time)} THEN 'too_fast'
                 WHEN response_time > slowest THEN 'too_slow'
                 ELSE 'counted' END AS step
        FROM tied;

        -- A user counts once: for the solicitation that they answered, or else for their first.
        CREATE OR REPLACE TEMP TABLE solicited AS
        SELECT offers.*, replies.row_hash AS reply
        FROM offers LEFT JOIN replies ON replies.step = 'counted'
            AND replies.offer = offers.row_hash AND replies.question = offers.question
        WHERE offers.step = 'counted'
        QUALIFY row_number() OVER (
            PARTITION BY offers.question, offers.user_id
            ORDER BY reply IS NULL, offers.time, offers.row_hash
        ) = 1
    """)


def _outcome(question: Question) -> str:
    if question.family != "logistic":
        return "TRY_CAST(answer AS DOUBLE)"
    positive = ", ".join(f"lower({literal(choice)})" for choice in question.positive)
    return f"list_has_any({CHOICES}, [{positive}])::DOUBLE"
