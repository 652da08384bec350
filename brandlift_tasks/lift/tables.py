"""The result table and the table of contrasts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from brandlift_tasks.lift import intervals
from brandlift_tasks.lift.cells import Cells
from brandlift_tasks.lift.estimates import (
    EXPOSED_SHARE,
    ITT_LIFT,
    LIFT,
    POPULATIONS,
    TREATMENT,
    truncate,
)
from brandlift_tasks.lift.evidence import Evidence, overall
from brandlift_tasks.lift.planning import responses_needed
from brandlift_tasks.lift.sequential import status
from brandlift_tasks.lift.sums import slice_columns

OVERALL = "overall"
_CONTRAST_TEXT = ("population", "slice", "level", "versus", "method")
_CONTRAST_FIGURES = ("difference", "se", "lower", "upper", "confidence", "p_value")


class _Row(NamedTuple):
    population: int
    column: int
    slice: str
    level: str
    method: str
    n_control: int
    n_treatment: int
    users: int
    units: float
    exposed_users: float
    shown: bool
    flag: str


class Tables:
    """Built from the point estimates and the replicates, both as `estimate` gives them."""

    def __init__(self, cells: Cells, points: np.ndarray, replicates: np.ndarray) -> None:
        self.cells, self.spec = cells, cells.spec
        rows = sorted(_rows(cells), key=lambda row: (row.column > 0, row.population, row.column))
        self.rows: dict[str, Any] = dict(
            zip(_Row._fields, map(np.array, zip(*rows, strict=True)), strict=True)
        )
        at = slice(None), self.rows["population"], self.rows["column"]
        self.shown = self.rows["shown"] & np.isfinite(points[at][LIFT, :, 0])
        self.points = np.where(self.shown, points[at][..., 0], np.nan)
        self.treatment, self.lift = self.points[TREATMENT], self.points[LIFT]
        if cells.binary:
            self.treatment, self.lift = truncate(self.treatment, self.lift)
        # Replicates are not truncated, since that would shrink the standard error at the edge.
        drawn = replicates[at]
        self.drawn_lift = _centred(drawn[LIFT])
        self.drawn_baseline = _centred(drawn[TREATMENT] - drawn[LIFT])
        self.df = intervals.degrees_of_freedom(self.rows["units"], replicates.shape[-1])

    def lift_table(self) -> pd.DataFrame:
        spec, rows, lift = self.spec, self.rows, self.lift
        baseline = self.treatment - lift
        a, b = self.drawn_lift, self.drawn_baseline
        covariance = np.where(self.shown, np.stack([a * a, a * b, b * b]).sum(axis=-1), np.nan)
        se, quantile = np.sqrt(covariance[0]), intervals.t_quantile(self.df, spec.confidence)
        relative_lower, relative_upper = intervals.fieller(lift, baseline, covariance, quantile)
        p_value = intervals.upper_tail(np.where(lift == 0, 0, lift / se), self.df)
        binary = 1 if self.cells.binary else np.nan
        lifted_users = lift * rows["exposed_users"] * binary
        spend = np.where(rows["column"] == 0, np.nan if spec.spend is None else spec.spend, np.nan)
        truncated = np.abs(lift - self.points[LIFT]) > 1e-9
        flags = zip(rows["flag"], np.where(truncated, "truncated", ""), strict=True)
        return pd.DataFrame(
            {
                "population": np.array(POPULATIONS)[rows["population"]],
                **{name: rows[name] for name in ("slice", "level", "method")},
                "treatment": self.treatment,
                "baseline": baseline,
                "lift": lift,
                "se": se,
                "lower": lift - quantile * se,
                "upper": lift + quantile * se,
                "confidence": float(spec.confidence),
                "p_value": p_value,
                "relative_lift": lift / baseline,
                "relative_lower": relative_lower,
                "relative_upper": relative_upper,
                "headroom_lift": lift / (1 - baseline) * binary,
                "itt_lift": self.points[ITT_LIFT],
                "exposed_share": np.where(
                    rows["method"] == "descriptive", np.nan, self.points[EXPOSED_SHARE]
                ),
                **{name: rows[name] for name in ("n_treatment", "n_control", "users")},
                "lifted_users": lifted_users,
                "cost_per_lifted_user": spend / np.maximum(lifted_users, 0),
                "status": status(p_value, spec.look, spec.confidence),
                "flag": [", ".join(filter(None, pair)) for pair in flags],
                "responses_needed": self._responses_needed(baseline),
            }
        )

    def _responses_needed(self, baseline: np.ndarray) -> np.ndarray:
        """Further responses until each row can detect `target_lift` among the exposed."""
        spec, rows = self.spec, self.rows
        needed = np.full(len(baseline), np.nan)
        if spec.final or not self.cells.binary:
            return needed
        treated = self.cells.group != 0
        share = self.cells.users @ treated / self.cells.users.sum()
        exposed = np.nan_to_num(self.points[EXPOSED_SHARE], nan=1).clip(0.01, 1)
        for row, rate in enumerate(np.nan_to_num(baseline, nan=0.5)):
            lift = spec.target_lift * exposed[row]
            total = responses_needed(
                lift,
                baseline=min(max(rate, 1e-6), (1 - lift) * (1 - 1e-9)),
                treatment_share=share,
                confidence=spec.confidence,
            )
            needed[row] = max(total - rows["n_treatment"][row] - rows["n_control"][row], 0)
        return needed

    def contrasts(self) -> pd.DataFrame:
        """Each level's lift minus each earlier level's, with two-sided Holm p-values a slice."""
        rows, confidence = self.rows, self.spec.confidence
        pairs, figures = [np.empty((2, 0), int)], [np.empty((len(_CONTRAST_FIGURES), 0))]
        for population in range(len(POPULATIONS)):
            for _, columns in slice_columns(self.cells):
                within = (rows["column"] >= columns.start) & (rows["column"] < columns.stop)
                levels = np.flatnonzero(within & self.shown & (rows["population"] == population))
                if len(levels) < 2:
                    continue
                covariance = self.drawn_lift[levels] @ self.drawn_lift[levels].T
                i, j = np.tril_indices(len(levels), -1)
                se = np.sqrt(
                    np.maximum(covariance[i, i] + covariance[j, j] - 2 * covariance[i, j], 0)
                )
                difference = self.lift[levels[i]] - self.lift[levels[j]]
                # A pair has the degrees of freedom of its smaller level.
                smaller = np.where(self.df[levels[i]] < self.df[levels[j]], i, j)
                margin = intervals.t_quantile(self.df[levels], confidence)[smaller] * se
                tail = intervals.upper_tail(np.abs(difference) / se, self.df[levels][smaller])
                limits = difference - margin, difference + margin, np.full(len(se), confidence)
                pairs.append(np.stack([levels[i], levels[j]]))
                figures.append(np.stack([difference, se, *limits, intervals.holm(2 * tail)]))
        level, versus = np.concatenate(pairs, axis=1)
        names = np.array(POPULATIONS)[rows["population"]]
        text = [(names, level), (rows["slice"], level), (rows["level"], level)]
        text += [(rows["level"], versus), (rows["method"], level)]
        columns_ = [pd.array(values, dtype="str").take(chosen) for values, chosen in text]
        columns_ += list(np.concatenate(figures, axis=1))
        return pd.DataFrame(dict(zip(_CONTRAST_TEXT + _CONTRAST_FIGURES, columns_, strict=True)))


def count_incoherent(table: pd.DataFrame) -> int:
    """Rows whose figures contradict each other, which no data should be able to cause."""
    names = ("treatment", "baseline", "lift", "se", "lower", "upper")
    treatment, baseline, lift, se, lower, upper = (table[name].to_numpy() for name in names)
    low, ratio, high = (table[f"relative_{end}"].to_numpy() for end in ("lower", "lift", "upper"))
    coherent = np.isfinite(se) & (lower <= lift) & (lift <= upper)
    coherent &= (
        np.isclose(treatment - baseline, lift) & ~(low > ratio + 1e-9) & ~(ratio > high + 1e-9)
    )
    return int(np.count_nonzero(~coherent & ~np.isnan(lift)))


def _centred(draws: np.ndarray) -> np.ndarray:
    """Deviations whose products sum to covariances. A replicate that misses a slice adds none."""
    usable = np.isfinite(draws)
    size = usable.sum(axis=-1, keepdims=True)
    mean = np.where(usable, draws, 0).sum(axis=-1, keepdims=True) / size
    return np.where(usable, draws - mean, 0) / np.sqrt(np.where(size > 1, size - 1, np.nan))


def _rows(cells: Cells) -> Iterator[_Row]:
    whole = overall(cells)
    for population in range(len(POPULATIONS)):
        method = "regression" if population else "difference"
        yield _row(whole, population, 0, 0, (OVERALL, OVERALL, method))
    for slicing, columns in slice_columns(cells):
        evidence = Evidence(cells, slicing)
        for population in range(1, slicing.scope + 2):
            for level in np.flatnonzero(evidence.users[population - 1]).tolist():
                names = slicing.name, slicing.labels[level], slicing.method
                row = _row(evidence, population, columns.start + level, level, names)
                yield row._replace(shown=False, flag="unbalanced") if slicing.unbalanced else row


def _row(
    evidence: Evidence, population: int, column: int, level: int, names: tuple[str, str, str]
) -> _Row:
    method, shown = names[2], bool(evidence.enough[level])
    flags = {"descriptive": method == "descriptive"}
    flags["few_positives"] = shown and evidence.few_positives[level]
    real_users = POPULATIONS[population] == "all" and method != "mutation"
    return _Row(
        population,
        column,
        *names,
        n_control=int(evidence.respondents[0, level]),
        n_treatment=int(evidence.respondents[1, level]),
        users=int(evidence.users[max(population - 1, 0), level]),
        units=evidence.units[:, level].sum(),
        exposed_users=evidence.exposed_weight[level] if real_users else np.nan,
        shown=shown,
        flag=", ".join(flag for flag, raised in flags.items() if raised),
    )
