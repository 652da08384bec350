"""Attribution estimates against experiments, by the metric of section 3.2."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from brandlift_tasks.attribution.names import find_column
from brandlift_tasks.errors import InputError

# ε is within this for 95% of experiments, if the method is exactly right.
CRITICAL = 1.96
_EXPERIMENT = ("experiment", "experiment_estimate", "experiment_incremental")
_EXPERIMENT_SE = ("experiment_se", "standard_error", "se")
_ESTIMATE = ("incremental", "estimate", "method_estimate")


@dataclass(frozen=True)
class Validation:
    studies: pd.DataFrame  # a row for each study and method; ε is blank where it gave no estimate
    methods: pd.DataFrame


def validate(
    frame: pd.DataFrame, *, experiment: str | None = None, se: str | None = None
) -> Validation:
    """Eq. 1: ε = (a method's estimate − the experiment's) / the experiment's standard error.

    `frame` has the columns `experiment` and `experiment_se`, or those named. It either has a row
    for each study and method, with `method` and `incremental`, or a row for each study and a
    column for each method. An optional `study` column names the studies.
    """
    se = _column(frame, [se] if se else _EXPERIMENT_SE)
    method = find_column("method", frame.columns, required=False)
    estimate = _column(frame, _ESTIMATE) if method else None
    candidates = _EXPERIMENT if method else (*_EXPERIMENT, *_ESTIMATE)
    experiment = _column(frame, [experiment] if experiment else candidates)
    study = find_column("study", frame.columns, required=False)
    frame = frame.reset_index(drop=True)
    known = pd.DataFrame(
        {
            "study": frame[study] if study else frame.index + 1,
            "experiment": _numbers(frame[experiment]),
            "experiment_se": _numbers(frame[se]),
        }
    )
    if not (usable := known["experiment"].notna() & (known["experiment_se"] > 0)).all():
        raise InputError(
            f"Study {known['study'][~usable].iloc[0]} needs a figure in {experiment!r} and a"
            f" standard error above 0 in {se!r}. Correct or remove its row."
        )
    if method:
        if frame[method].isna().any():
            raise InputError(f"Column {method!r} has an empty cell. Name the method in every row.")
        parts = [known.assign(method=frame[method], incremental=_numbers(frame[estimate]))]
    else:
        # A column with no number in it is a label, such as the advertiser.
        rest = frame.drop(columns=[study, experiment, se], errors="ignore")
        names = [name for name in rest if pd.to_numeric(rest[name], errors="coerce").notna().any()]
        parts = [known.assign(method=name, incremental=_numbers(rest[name])) for name in names]
    if frame.empty or not parts:
        raise InputError("There is no estimate to check. Add a column for each method.")

    columns = ["study", "method", "incremental", "experiment", "experiment_se"]
    studies = pd.concat(parts, ignore_index=True)[columns]
    if (repeated := studies.duplicated(["study", "method"])).any():
        raise InputError(
            f"Study {studies['study'][repeated].iloc[0]} has two rows for one method."
            " Keep one, or give them different study names."
        )
    studies["epsilon"] = (studies["incremental"] - studies["experiment"]) / studies["experiment_se"]
    methods = studies.groupby("method", sort=False)["epsilon"].agg(
        studies="size",
        answered="count",
        median_epsilon="median",
        median_abs_epsilon=lambda epsilon: epsilon.abs().median(),
        share_within=lambda epsilon: (epsilon.dropna().abs() < CRITICAL).mean(),
    )
    return Validation(studies, methods.reset_index())


def _column(frame: pd.DataFrame, names: list[str] | tuple[str, ...]) -> str:
    found = (find_column(name, frame.columns, required=False) for name in names)
    return next(filter(None, found), None) or str(find_column(names[0], frame.columns))


def _numbers(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    if (column.notna() & ~np.isfinite(numbers)).any():
        raise InputError(f"Column {column.name!r} has a cell that is not a number. Correct it.")
    return numbers
