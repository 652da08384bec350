"""Study files: what to measure, over which days, and how strict the gates are."""

import hashlib
import json
import math
from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, model_validator

from brandlift_tasks.config.reading import Duration, Model
from brandlift_tasks.durations import parse_duration
from brandlift_tasks.errors import suggest
from brandlift_tasks.gates.checks import all_checks
from brandlift_tasks.ingest.settings import normalise_name
from brandlift_tasks.limits import MAX_REPLICATES

Kind = Literal["lift", "attribution"]
Family = Literal["logistic", "linear", "poisson"]


def lowered(text: str) -> str:
    """As DuckDB's `lower`, a letter at a time. Python's differs for a final Σ and for İ."""
    return "".join(letter.lower()[0] for letter in text)


def _known_check(name: str) -> str:
    if name not in all_checks():
        raise ValueError(f"there is no check named {name!r}. {suggest(name, all_checks())}")
    return name


CheckName = Annotated[str, AfterValidator(_known_check)]
Day = Annotated[date, Field(ge=date(2000, 1, 1), le=date(2200, 1, 1))]
Text = Annotated[str, AfterValidator(str.strip), Field(min_length=1)]


class Waiver(Model):
    check: CheckName
    start: Day
    end: Day
    reason: Text


class BaseStudy(Model):
    start: Day
    end: Day | None = None
    sources: tuple[str, ...] = ()
    spend: NonNegativeFloat | dict[Day, NonNegativeFloat | dict[str, NonNegativeFloat]] | None = (
        None
    )
    grace_days: int = Field(3, ge=0, le=365)
    replicates: int = Field(100, ge=10, le=MAX_REPLICATES)
    confidence: float = Field(0.8, gt=0, lt=1)
    seed: int = 0
    thresholds: dict[CheckName, NonNegativeFloat] = {}
    waivers: tuple[Waiver, ...] = ()

    @model_validator(mode="after")
    def _dates_in_order(self) -> Self:
        for start, end in (self.start, self.end), *((w.start, w.end) for w in self.waivers):
            if end and end < start:
                raise ValueError(f"end ({end}) is before start ({start}). Swap them")
        return self

    @property
    def follow_up(self) -> timedelta:
        """How long after the last exposure an outcome still counts."""
        raise NotImplementedError

    @property
    def final_day(self) -> date | None:
        if self.end is None:
            return None
        open_days = math.ceil(self.follow_up / timedelta(days=1))
        return self.end + timedelta(days=open_days + self.grace_days)

    def is_live(self, day: date) -> bool:
        return self.start <= day <= (self.final_day or day)

    def exposure_days(self, day: date) -> tuple[date, date]:
        """The first and last day of the exposures that a run for `day` analyses."""
        return self.start, min(self.end or day, day)

    def waivers_on(self, day: date) -> dict[str, str]:
        return {w.check: w.reason for w in self.waivers if w.start <= day <= w.end}

    def spend_to_date(self, day: date) -> float | dict[str, float] | None:
        """A total, or one by channel. None while a total is still being spent or a table lags."""
        if not isinstance(self.spend, dict):
            return self.spend if self.end and day >= self.end else None
        first, last = self.exposure_days(day)
        amounts = [amount for when, amount in self.spend.items() if first <= when <= last]
        if not amounts or max(self.spend) < last:
            return None
        by_channel = [amount for amount in amounts if isinstance(amount, dict)]
        if len(by_channel) < len(amounts):
            return sum(sum(a.values()) if isinstance(a, dict) else a for a in amounts)
        channels = sorted({channel for amount in by_channel for channel in amount})
        return {name: sum(amount.get(name, 0) for amount in by_channel) for name in channels}

    def seed_for(self, *names: str) -> int:
        digest = hashlib.sha256(repr((self.seed, *names)).encode()).digest()
        return int.from_bytes(digest[:7])

    @property
    def config_hash(self) -> str:
        # A daily spend table grows every day without changing the analysis.
        skipped = {"spend"} if isinstance(self.spend, dict) else set()
        settings = self.model_dump(mode="json", exclude=skipped, exclude_defaults=True)
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


class Question(Model):
    positive: tuple[Text, ...] = ()
    family: Family = "logistic"

    @model_validator(mode="after")
    def _positive_fits_family(self) -> Self:
        if self.family == "logistic" and not self.positive:
            raise ValueError(
                'name the favourable answers, as in positive = ["Acme"], or for a number set '
                'family = "linear" or "poisson"'
            )
        if self.family != "logistic" and self.positive:
            raise ValueError(f"a {self.family} question has numeric answers. Remove `positive`")
        return self


class Filters(Model):
    min_cookie_age: Duration = "24h"
    min_gap: Duration = "1h"
    max_gap: Duration = "7d"
    min_response_time: Duration = "2s"
    max_response_time: Duration = "30s"
    max_survey_time: Duration | None = None
    max_answers: int = Field(1, ge=1)


# Variables that the filter stage works out from the logs, and who has them.
DERIVED = {
    "frequency": "covariates",
    "gap": "solicited_covariates",
    "prior_impressions": "solicited_covariates",
    "response_time": "respondent_covariates",
}
RESERVED = ("user_id", "arm", "solicited", "outcome", "exposed", "users_in_row")
DefaultCovariate = Literal["frequency", "gap", "prior_impressions"]


def _split_term(term: str) -> tuple[str, str, str]:
    """The column, transform and `:method` of a covariate or slice."""
    from brandlift_tasks.lift.spec import parse_term

    name, colon, method = term.partition(":")
    column, transform = parse_term(name)
    return normalise_name(column), transform, colon + method.strip()


def variable_of(term: str) -> str:
    """The column behind a covariate or slice: `age` for `age`, `log1p(age)` or `age:subset`."""
    return _split_term(term)[0]


def _as_stored(term: str) -> str:
    column, transform, method = _split_term(term)
    return (f"{transform}({column})" if transform else column) + method


Term = Annotated[Text, AfterValidator(_as_stored)]
Column = Annotated[Text, AfterValidator(normalise_name)]


class LiftStudy(BaseStudy):
    kind: Literal["lift"] = "lift"
    campaigns: tuple[Text, ...] = Field(min_length=1)
    end: Day
    questions: dict[Text, Question] = Field(min_length=1)
    design: Literal["randomized", "observational"] = "randomized"
    treatment_share: float = Field(0.7, gt=0, lt=1)
    average: Literal["both", "treatment"] | None = None
    covariates: tuple[Term, ...] = ()
    solicited_covariates: tuple[Term, ...] = ()
    respondent_covariates: tuple[Term, ...] = ()
    derived_covariates: tuple[DefaultCovariate, ...] = ("frequency", "gap", "prior_impressions")
    categorical: tuple[Column, ...] = ()
    slices: tuple[Term, ...] = ()
    buckets: dict[Column, tuple[float, ...]] = {}
    weight: Column | None = None
    cluster: Column | None = None
    strata: Column | None = None
    target_lift: float = Field(0.02, gt=0)
    min_level_respondents: int = Field(20, ge=1)
    min_slice_respondents: int = Field(50, ge=1)
    filters: Filters = Filters()

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        for name in set(self.variables) & set(RESERVED):
            raise ValueError(
                f"{name!r} cannot be a covariate or slice. Give that column another name under "
                "the source's `columns`"
            )
        if len(set(map(lowered, self.questions))) < len(self.questions):
            raise ValueError("two questions have the same id but for letter case. Keep one")
        self.options(next(iter(self.questions.values())).family)
        return self

    @property
    def follow_up(self) -> timedelta:
        return parse_duration(self.filters.max_gap)

    @property
    def variables(self) -> list[str]:
        """Every variable that the study names, derived ones included."""
        terms = (
            *self.covariates,
            *self.solicited_covariates,
            *self.respondent_covariates,
            *self.slices,
            *filter(None, (self.weight, self.cluster, self.strata)),
        )
        return list(dict.fromkeys(map(variable_of, terms)))

    @property
    def columns(self) -> list[str]:
        """The variables that must come from the user's files."""
        return [name for name in self.variables if name not in {*DERIVED, "campaign"}]

    @property
    def modelled_for_everyone(self) -> set[str]:
        terms = (*self.covariates, *filter(None, (self.weight, self.cluster, self.strata)))
        return set(map(variable_of, terms))

    def options(self, family: Family, **run_options: Any) -> Any:
        """The estimator's settings, for the frame that the filter stage builds."""
        from brandlift_tasks.lift.spec import LiftSpec

        terms: dict[str, Any] = {
            group: list(getattr(self, group)) for group in dict.fromkeys(DERIVED.values())
        }
        named = {variable_of(term) for group in terms.values() for term in group}
        defaults = [name for name in self.derived_covariates if name not in named]
        for name in defaults:
            terms[DERIVED[name]].append(f"log1p({name})")
        if len(self.campaigns) > 1 and "campaign" not in named:
            terms["covariates"].append("campaign")
        randomized = self.design == "randomized"
        return LiftSpec(
            arm="arm",
            treated="treatment",
            control="control",
            outcome="outcome",
            solicited="solicited",
            family=family,
            design=self.design,
            average=self.average or ("both" if randomized else "treatment"),
            only_if_balanced=defaults,
            categorical=[
                *self.categorical,
                *{"campaign"} & {*self.variables, *terms["covariates"]},
            ],
            buckets={"frequency": (1, 2), "gap": (0, 6, 24, 72)} | self.buckets,
            **terms,
            **self.model_dump(include=_PASSED_TO_LIFT),
            **run_options,
        )


_PASSED_TO_LIFT = {
    *("slices", "weight", "cluster", "strata", "replicates", "confidence", "target_lift"),
    *("min_level_respondents", "min_slice_respondents"),
}


class AttributionStudy(BaseStudy):
    kind: Literal["attribution"] = "attribution"
    rolling_days: int | None = Field(None, ge=1, le=3650)
    advertiser: Text | None = None
    window: Duration = "30d"
    lookback: Duration = "30d"
    nearness: float = Field(0.8, ge=0, le=1)
    nearness_margin: NonNegativeFloat | None = None
    match_on: tuple[Column, ...] = ()
    censored_users: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _ends_or_rolls(self) -> Self:
        if (self.end is None) == (self.rolling_days is None):
            raise ValueError("give either `end` or, for an always-on study, `rolling_days`")
        return self

    @property
    def follow_up(self) -> timedelta:
        return parse_duration(self.window)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.match_on))

    def exposure_days(self, day: date) -> tuple[date, date]:
        first, last = super().exposure_days(day)
        if self.rolling_days:
            first = max(first, day - timedelta(days=self.rolling_days - 1))
        return first, last


Study = LiftStudy | AttributionStudy
STUDY_MODELS: dict[Kind, type[Study]] = {"lift": LiftStudy, "attribution": AttributionStudy}
