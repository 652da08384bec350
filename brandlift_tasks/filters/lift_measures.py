"""What the gate after the lift filters checks."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches

from scipy.special import bdtr, ndtr

from brandlift_tasks.config.studies import lowered
from brandlift_tasks.filters.lift_logs import LiftLogs
from brandlift_tasks.filters.surveys import CHOICES
from brandlift_tasks.gates.checks import Measurement
from brandlift_tasks.sql import literal

# With this many answers, even a 2% choice goes unpicked less than once in a million.
CERTAIN_ANSWERS = 700
# Fewer will do when a common answer is spelt much like the choice.
CERTAIN_ANSWERS_IF_MISSPELT = 300
# Rarer answers may be free text, which stays out of messages.
MIN_QUOTED = 5
_SURVEY_FILTERS = {
    "solicitations": ("before_any_impression", "too_soon", "too_late"),
    "responses": ("repeat_answer", "no_valid_solicitation", "too_fast", "too_slow"),
}

ByArm = tuple[int, int]


class LiftMeasures:
    def __init__(self, logs: LiftLogs) -> None:
        self.logs, self.funnel, self.study = logs, logs.funnel, logs.study
        self.audience = self.funnel.by_arm("", "users", "counted")
        held = [
            name for name in logs.aliases if name in logs.held["impressions"] + logs.held["users"]
        ]
        cluster = next((n for n in held if n == self.study.cluster), None)
        unit = f"DISTINCT {logs.aliases[cluster]}" if cluster else "*"
        exposed_controls, treated_units, control_units, *known = logs.connection.execute(f"""
            SELECT count(*) FILTER (served AND NOT treated),
                count({unit}) FILTER (treated), count({unit}) FILTER (NOT treated)
                {"".join(f", count({logs.aliases[name]})" for name in held)}
            FROM people WHERE step = 'counted'
        """).fetchall()[0]
        self.units = (treated_units, control_units)
        self.common = Measurement()
        self._assignment(exposed_controls)
        # A slice may be of a variable that only one arm has, such as watch time.
        modelled = self.study.modelled_for_everyone
        least, name = min(
            ((n, name) for n, name in zip(known, held, strict=True) if name in modelled),
            default=(sum(self.audience), ""),
        )
        self.common.set("missing_values", 1 - _share(least, sum(self.audience), 1), name)

    def _assignment(self, exposed_controls: int) -> None:
        planned, (treated, controls) = self.study.treatment_share, self.units
        share, units = _share(treated, treated + controls, planned), treated + controls
        tail = (
            min(bdtr(treated, units, planned), bdtr(controls, units, 1 - planned)) if units else 1
        )
        self.common.set(
            "sample_ratio",
            abs(share - planned),
            f"{share:.1%} treated, {planned:.1%} planned",
            min(1.0, 2 * tail),
        )
        both = self.funnel.total("", "users", "both_arms")
        self.common.set("both_arms", _share(both, self.funnel.total("", "users")))
        self.common.set("exposed_controls", _share(exposed_controls, self.audience[1]))
        rows = {
            table: self.funnel.total("", table)
            + sum(self.funnel.total(lowered(key), table) for key in self.study.questions)
            for table in self.logs.copies
        }
        reused, table = max((_share(c.reused, rows[t]), t) for t, c in self.logs.copies.items())
        self.common.set("reused_event_ids", reused, f"in {table}" if reused else "")

    def of(
        self, question: str, diagnostics: Mapping[str, float], imbalanced: Mapping[str, str]
    ) -> Measurement:
        """`diagnostics` are the estimator's; `imbalanced` names each balance check's covariate."""
        measurement = self.common.model_copy(update={"question": question}, deep=True)
        self._rates(lowered(question), measurement)
        self._answers(question, measurement)
        for check, key in (
            ("covariate_balance", "balance"),
            ("respondent_balance", "respondent_balance"),
        ):
            size, p_value = diagnostics.get(f"{key}_size", 0), diagnostics.get(f"{key}_p", 1)
            measurement.set(check, abs(size), imbalanced.get(check, ""), p_value)
        return measurement

    def _rates(self, question: str, measurement: Measurement) -> None:
        by_arm = self.funnel.by_arm
        rates = {
            "short_lived_cookie": (by_arm("", "users", "short_lived_cookie"), by_arm("", "users"))
        }
        for table, steps in _SURVEY_FILTERS.items():
            reached = by_arm(question, table, *steps, "counted")
            rates |= {step: (by_arm(question, table, step), reached) for step in steps}
        measurement.set("filter_rates", *self._worst(rates, relative=False))
        solicited = by_arm(question, "solicitations", "counted")
        rates = {"solicited": (solicited, self.audience)}
        if question in self.logs.solicited_questions:
            rates["responded"] = (by_arm(question, "responses", "counted"), solicited)
        measurement.set("response_rates", *self._worst(rates, relative=True))

    def _worst(
        self, rates: Mapping[str, tuple[ByArm, ByArm]], *, relative: bool
    ) -> tuple[float, str, float]:
        """The gap, description and p-value of the rate that speaks most against equal arms."""
        tests = []
        for name, (events, totals) in rates.items():
            treatment, control = map(_share, events, totals)
            # Users of one cluster may act alike, so a test counts no more of them than clusters.
            sizes = tuple(map(min, totals, self.units))
            p_value = min(1.0, _two_rates_p(treatment, control, sizes) * len(rates))
            gap = abs(treatment - control)
            gap = _share(gap, max(treatment, control)) if relative else gap
            detail = f"{name}: {treatment:.1%} of treatment, {control:.1%} of control"
            tests.append((gap if p_value < 1e-6 else 0, -p_value, gap, detail))
        _, negative_p, gap, detail = max(tests)
        return gap, detail, -negative_p

    def _answers(self, question: str, measurement: Measurement) -> None:
        key, connection = lowered(question), self.logs.connection
        answers = self.funnel.total(key, "responses") - self.funnel.total(
            key, "responses", "duplicate", "blank", "further_choice"
        )
        kept = self.funnel.total(key, "responses", "counted")
        removed = {s: self.funnel.total(key, "responses", s) for s in _LOSSES}
        mostly = f"mostly {max(removed, key=removed.__getitem__)}" if kept < answers else ""
        measurement.set("lost_answers", 1 - _share(kept, answers, 1), mostly)
        measurement.values["answers"] = answers
        others = []
        if not answers:
            query = f"SELECT DISTINCT question_id FROM responses WHERE {self.logs.survey_rows}"
            named = {lowered(name) for name in self.study.questions}
            others = sorted(
                n for (n,) in connection.execute(query).fetchall() if lowered(n) not in named
            )
        measurement.set(
            "missing_question", bool(others), f"found {', '.join(others[:5])}" if others else ""
        )

        positive = [lowered(choice) for choice in self.study.questions[question].positive]
        chosen: Counter[str] = Counter()
        if positive:
            query = f"""SELECT choice, count(*) FROM (SELECT unnest({CHOICES}) AS choice
                FROM replies WHERE question = {literal(key)}) GROUP BY 1 ORDER BY 1"""
            chosen.update(dict(connection.execute(query).fetchall()))
        _check_choices(positive, chosen, measurement)


_LOSSES = ("anonymous", "outside_audience", "not_a_number", *_SURVEY_FILTERS["responses"])


def _check_choices(positive: list[str], chosen: Counter[str], measurement: Measurement) -> None:
    common = [choice for choice, count in chosen.most_common(20) if count >= MIN_QUOTED]
    unmatched = [choice for choice in positive if choice not in chosen] if chosen else []
    others = set(common) - set(positive)
    misspelt = any(
        get_close_matches(choice, others, cutoff=0.8) or any(choice in other for other in others)
        for choice in unmatched
    )
    all_unmatched = bool(unmatched) and len(unmatched) == len(positive)
    found = f"the commonest answers are {', '.join(map(repr, common[:5]))}" if common else ""
    detail = "; ".join(filter(None, (", ".join(map(repr, unmatched)), found))) if unmatched else ""
    measurement.set("unmatched_answers", len(unmatched), detail)
    needed = CERTAIN_ANSWERS_IF_MISSPELT if misspelt else CERTAIN_ANSWERS
    certain = (all_unmatched or misspelt) and chosen.total() >= needed
    measurement.values["unmatched_for_certain"] = certain

    def is_joined(answer: str) -> bool:
        parts = {part.strip() for part in re.split("[,;|]", answer)}
        return answer not in positive and parts & set(positive) != set() and parts <= chosen.keys()

    measurement.set("joined_answers", sum(n for answer, n in chosen.items() if is_joined(answer)))


def _share(part: float, whole: float, empty: float = 0.0) -> float:
    return part / whole if whole else empty


def _two_rates_p(first: float, second: float, sizes: tuple[int, ...]) -> float:
    """Two-sided, with a continuity correction so that a few rare events raise no alarm."""
    if not all(sizes):
        return 1.0
    pooled = (first * sizes[0] + second * sizes[1]) / sum(sizes)
    inverse = 1 / sizes[0] + 1 / sizes[1]
    spread = math.sqrt(max(0.0, pooled * (1 - pooled)) * inverse)
    return 2 * ndtr(-_share(max(0.0, abs(first - second) - inverse / 2), spread))
