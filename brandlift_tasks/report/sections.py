"""A study page has a section for each question of a lift study, or each attribution channel."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from brandlift_tasks.attribution.spec import HEADLINE
from brandlift_tasks.report import figures
from brandlift_tasks.report.figures import Scale
from brandlift_tasks.report.page import StudyPage
from brandlift_tasks.report.verdicts import Verdict, attribution_verdict, lift_verdict

MAX_CONTRASTS, TREND_ROWS = 10, 5
# A smaller stratum's description could single out its users.
MIN_STRATUM_USERS = 10
_NARROWEST_FIRST = ("respondents", "solicited", "all")


class Metric(NamedTuple):
    name: str
    value: str
    remark: str


@dataclass(frozen=True)
class Section:
    """`series` has the headline for every day and version, under the name `column`."""

    name: str
    column: str
    scale: Scale
    verdict: Verdict
    metrics: list[Metric]
    headline: Any
    estimates: pd.DataFrame
    series: pd.DataFrame | None
    parts: dict[str, Any]

    @property
    def trend(self) -> pd.DataFrame | None:
        return None if self.series is None else self.series[self.series["current"]]

    @property
    def sampled_days(self) -> list[Any]:
        """Evenly spaced rows of the trend, newest first. The last few days are often all alike."""
        assert self.trend is not None
        return list(self.trend.iloc[:: -math.ceil(len(self.trend) / TREND_ROWS)].itertuples())

    def version(self, published_at: Any) -> Any:
        """The headline as one attempt published it, if it had this question or channel."""
        assert self.series is not None
        return _first(self.series[self.series["published_at"] == published_at])


class Slice(NamedTuple):
    """One variable's levels, in the widest population that has it."""

    name: str
    population: str
    method: str
    overall: float
    levels: pd.DataFrame
    contrasts: pd.DataFrame
    pairs: int
    differing: int


def sections(page: StudyPage) -> list[Section]:
    if not page.tables:
        return []
    if page.kind == "lift":
        return [_question(page, name) for name in page.tables["lift"]["question"].unique()]
    channels = page.tables["attribution"].sort_values(
        "exposed_users", ascending=False, kind="stable"
    )
    return [_channel(page, name) for name in channels["channel"].unique()]


def _own(page: StudyPage, column: str, name: str) -> dict[str, pd.DataFrame]:
    return {table: rows[rows[column] == name] for table, rows in page.tables.items()}


def _first(rows: pd.DataFrame) -> Any:
    return next(rows.itertuples(), None)


def _is_total(rows: pd.DataFrame) -> pd.Series:
    # By method, since a user's own slice may be named "overall".
    return rows["method"].isin(("difference", "regression"))


def _question(page: StudyPage, name: str) -> Section:
    tables = _own(page, "question", name)
    rows = tables["lift"]
    totals = rows[_is_total(rows)]
    headline = _first(totals[totals["population"] == "all"])
    # Only a yes/no outcome has headroom.
    scale = Scale.to_show(headline.se, share=rows["headroom_lift"].notna().any())
    if (series := page.series) is not None:
        alike = series["lift"].isna() | (series["headroom_lift"].notna() == scale.share)
        chosen = (series["question"] == name) & (series["population"] == "all")
        series = series[chosen & _is_total(series) & alike]
    slices = [
        _slice(levels, tables["contrasts"], totals)
        for _, levels in rows[~_is_total(rows)].groupby(["slice", "method"], sort=False)
    ]
    return Section(
        name=name,
        column="lift",
        scale=scale,
        verdict=lift_verdict(headline, scale, page.final, page.config.get("design")),
        metrics=_lift_metrics(headline, scale),
        headline=headline,
        estimates=totals,
        series=series,
        parts={"slices": slices, "balance": tables["balance"], "funnel": tables.get("funnel")},
    )


def _slice(levels: pd.DataFrame, contrasts: pd.DataFrame, totals: pd.DataFrame) -> Slice:
    population = max(levels["population"].unique(), key=_NARROWEST_FIRST.index)
    levels = levels[levels["population"] == population]
    first = _first(levels)
    same = (contrasts["slice"] == first.slice) & (contrasts["method"] == first.method)
    pairs = contrasts[same & (contrasts["population"] == population)]
    return Slice(
        name=first.slice,
        population=population,
        method=first.method,
        overall=totals.loc[totals["population"] == population, "lift"].iloc[0],
        levels=levels,
        contrasts=pairs.sort_values("p_value", kind="stable").head(MAX_CONTRASTS),
        pairs=len(pairs),
        differing=int((pairs["p_value"] < 1 - first.confidence).sum()),
    )


def _lift_metrics(row: Any, scale: Scale) -> list[Metric]:
    metrics = []
    if not math.isnan(row.lift):
        limits = (figures.percent(x, signed=True) for x in (row.relative_lower, row.relative_upper))
        relative = figures.between(*limits)
        if math.isinf(row.relative_upper):
            relative = f"Interval {relative}: the baseline may be zero"
        metrics += [
            Metric("Absolute lift", scale.change(row.lift) + scale.unit, scale.interval(row)),
            Metric("Relative lift", figures.percent(row.relative_lift, signed=True), relative),
        ]
    if not math.isnan(row.lift) and scale.share:
        headroom = figures.percent(row.headroom_lift, signed=True)
        exposed = row.lifted_users / row.lift if row.lift else math.nan
        users = figures.between(*(figures.number(exposed * end) for end in (row.lower, row.upper)))
        metrics += [
            Metric("Headroom lift", headroom, "Of those not already positive"),
            Metric("Lifted users", figures.number(row.lifted_users), users),
            _cost("lifted user", row.cost_per_lifted_user, row.status == "lift_detected"),
        ]
    arms = f"{row.n_treatment:,} treatment, {row.n_control:,} control"
    metrics.append(Metric("Responses", f"{row.n_treatment + row.n_control:,}", arms))
    return metrics


def _cost(unit: str, cost: float, detected: bool) -> Metric:
    if not detected:
        return Metric(f"Cost per {unit}", figures.MISSING, "Needs a detected effect")
    if math.isnan(cost):
        return Metric(f"Cost per {unit}", figures.MISSING, "Spend to date is not known")
    value = figures.number(cost, 2) if cost >= 0.1 else figures.amount(cost)
    return Metric(f"Cost per {unit}", value, "In the currency of the spend")


def _channel(page: StudyPage, name: str) -> Section:
    tables = _own(page, "channel", name)
    rows, strata = tables["attribution"], tables["strata"]
    headline, about = _first(rows[rows["method"] == HEADLINE]), _first(tables["channels"])
    scale = Scale(decimals=int(rows["se"].min() < 1))
    if (series := page.series) is not None:
        series = series[(series["channel"] == name) & (series["method"] == HEADLINE)]
    return Section(
        name=name,
        column="incremental",
        scale=scale,
        verdict=attribution_verdict(headline, about.reason, scale, page.final),
        metrics=_channel_metrics(headline, scale) if headline and headline.status == "ok" else [],
        headline=headline,
        estimates=rows,
        series=series,
        parts={
            "about": about,
            "thresholds": tables["thresholds"].sort_values("nearness"),
            "strata": strata[
                strata["exposed_users"].ge(MIN_STRATUM_USERS) & strata["controls"].gt(0)
            ],
        },
    )


def _channel_metrics(row: Any, scale: Scale) -> list[Metric]:
    metrics = [Metric("Added conversions", scale.change(row.incremental), scale.interval(row))]
    if not math.isnan(row.incremental_value):
        money = Scale.to_show(row.value_se, share=False)
        limits = figures.between(money.change(row.value_lower), money.change(row.value_upper))
        metrics.append(Metric("Added value", money.change(row.incremental_value), limits))
    matched = f"{figures.percent(row.matched_share)} have a control"
    return [
        *metrics,
        _cost("added conversion", row.cost_per_incremental, row.lower > 0),
        Metric("Exposed users", figures.number(row.exposed_users), matched),
    ]
