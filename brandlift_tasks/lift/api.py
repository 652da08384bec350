"""Brand lift from one frame."""

from collections.abc import Mapping, Sequence

import pandas as pd

from brandlift_tasks.lift.pooling import group_users
from brandlift_tasks.lift.spec import Average, FamilyName, LiftSpec, Look, StudyDesign, Value
from brandlift_tasks.lift.stages import LiftResult, bootstrap, extrapolate, fit_respondents


def estimate_lift(
    frame: pd.DataFrame,
    *,
    arm: str,
    treated: Value,
    outcome: str,
    control: Value | None = None,
    positive: Sequence[Value] = (),
    responded: str | None = None,
    solicited: str | None = None,
    exposed: str | None = None,
    weight: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    count: str | None = None,
    covariates: Sequence[str] = (),
    solicited_covariates: Sequence[str] = (),
    respondent_covariates: Sequence[str] = (),
    categorical: Sequence[str] = (),
    only_if_balanced: Sequence[str] = (),
    slices: Sequence[str] = (),
    buckets: Mapping[str, Sequence[float]] | None = None,
    family: FamilyName = "logistic",
    average: Average = "both",
    design: StudyDesign = "randomized",
    replicates: int = 100,
    confidence: float = 0.8,
    seed: int = 0,
    spend: float | None = None,
    target_lift: float = 0.02,
    look: Look | None = None,
    min_level_respondents: int = 20,
    min_slice_respondents: int = 50,
) -> LiftResult:
    """Estimate lift for respondents, the solicited and the whole audience, with intervals.

    Names and values match ignoring case and surrounding spaces.

    Args:
        frame: One row a user, respondent or not.
        arm: The column that holds each user's arm.
        treated: The treatment arm's value.
        outcome: The answer, empty for a non-respondent.
        control: The control arm's value, needed when there are more than two arms.
        positive: The answers that count as positive, alone or within a multi-select answer.
        responded: A yes/no column; where it is not yes, the user is a non-respondent.
        solicited: A yes/no column of who was offered the survey. Without it, everyone was.
        exposed: A yes/no column of who really saw the ad. Lift is then for those users.
        weight: Sampling weights, on any scale.
        cluster: The unit that was randomized, if not the user.
        strata: Strata within which users or clusters are resampled.
        count: How many identical users each row stands for.
        covariates: Known for everyone, as `name`, `log(name)` or `log1p(name)`.
        solicited_covariates: Known for the solicited.
        respondent_covariates: Known for respondents.
        categorical: Columns of numbers that are to be read as levels.
        only_if_balanced: Variables that the ad can affect, dropped if the arms differ in them.
        slices: `name`, or `name:subset`, `name:residual` or `name:mutation`.
        buckets: Lower edges for sliced numbers; by default they are cut at quartiles.
        family: `logistic` for yes/no outcomes, `linear` for amounts, `poisson` for counts.
        average: Whether predictions are averaged over `both` arms or the `treatment` arm.
        design: `observational` averages over the treatment arm and expects no balance.
        replicates: Bootstrap replicates.
        confidence: Of the intervals. The one-sided test has level (1 - confidence) / 2.
        seed: Of the bootstrap.
        spend: Spend to date, for the cost per lifted user.
        target_lift: The lift that `responses_needed` plans for.
        look: Which daily look this is, if the study is still running.
        min_level_respondents: Levels with fewer respondents merge into "other".
        min_slice_respondents: Rows with fewer respondents in an arm show no figures.
    """
    settings = {name: value for name, value in locals().items() if name != "frame"}
    return analyse(frame, LiftSpec(**settings))


def analyse(frame: pd.DataFrame, spec: LiftSpec) -> LiftResult:
    """The four stages in turn."""
    cells = group_users(frame, spec)
    return bootstrap(cells, extrapolate(cells, fit_respondents(cells)))
