"""Time `estimate_lift` beside the same three models on scikit-learn, glum and statsmodels.

Everything runs on one thread, with 100 replicates. A peer builds its matrices once and starts each
replicate from its full fit. Its time is that set-up plus 100 times its best replicate of three.
"""

import time
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.table import Row, best_of
from brandlift_tasks.lift import estimate_lift
from brandlift_tasks.simulate.campaign import COVARIATES, simulate_campaign
from tests.lift.reference import ThreeModels, statsmodels_fit

REPLICATES = 100
SKLEARN = "scikit-learn newton-cholesky"
Study = tuple[pd.DataFrame, dict]


def sklearn_fit(design, y, weight, start):
    """It takes no fractional outcome, so such a row is given twice: as a yes and as a no."""
    model = LogisticRegression(
        solver="newton-cholesky", C=np.inf, fit_intercept=False, warm_start=True, tol=1e-6
    )
    if start is not None:
        model.coef_ = start[None].copy()
    yes, no = np.flatnonzero(weight * y), np.flatnonzero(weight * (1 - y))
    weights = np.append((weight * y)[yes], (weight * (1 - y))[no])
    labels = np.repeat([1, 0], [len(yes), len(no)])
    return model.fit(design[np.append(yes, no)], labels, sample_weight=weights).coef_[0]


def glum_fit(design, y, weight, start):
    """Without an intercept glum rescales `start_params` wrongly, so the start is an offset."""
    zeros, drawn = np.zeros(design.shape[1]), np.flatnonzero(weight)
    start, x = zeros if start is None else start, design[drawn]
    model = GeneralizedLinearRegressor(
        family="binomial", alpha=0, fit_intercept=False, start_params=zeros, gradient_tol=1e-6
    )
    return start + model.fit(x, y[drawn], sample_weight=weight[drawn], offset=x @ start).coef_


def drawn_statsmodels_fit(design, y, weight, start):
    drawn = np.flatnonzero(weight)
    return statsmodels_fit(design[drawn], y[drawn], weight[drawn], start)


PEERS = {SKLEARN: sklearn_fit, "glum": glum_fit, "statsmodels": drawn_statsmodels_fit}


def make_study(users: int, solicited: int, **options) -> Study:
    """15% of the solicited answer. There are 32 columns for everyone, and 36 for respondents."""
    campaign = simulate_campaign(
        users, solicited_share=solicited / users, response_rate=0.15, survey_bias=0.3, **options
    )
    frame, rng = campaign.frame, np.random.default_rng(1)
    frame["response_time"] = np.where(frame["outcome"].notna(), rng.integers(2, 31, users), np.nan)
    # The peers do not merge rare levels.
    extra = {"respondent_covariates": ["log(response_time)"], "min_level_respondents": 1}
    return frame, campaign.settings | extra


def with_column(study: Study, name: str, levels: int | None) -> Study:
    """Add a covariate with that many levels, or a continuous one."""
    frame, settings = study
    rng = np.random.default_rng(2)
    values = rng.normal(size=len(frame))
    if levels:
        labels = [f"{name} {level}" for level in range(levels)]
        values = pd.Categorical.from_codes(rng.integers(levels, size=len(frame)), labels)
    return frame.assign(**{name: values}), settings | {"covariates": [*COVARIATES, name]}


def time_ours(study: Study, **changes) -> float:
    return best_of(3, lambda: estimate_lift(study[0], **study[1] | changes))


def time_peer(study: Study, peer: str, mutate_age: bool = False) -> float:
    frame, settings = study
    start = time.perf_counter()
    models = ThreeModels(frame, settings, PEERS[peer])
    baseline, treatment = models.rates(models.weight)[-1]
    setup = time.perf_counter() - start
    ours = estimate_lift(frame, **settings | {"replicates": 10}).table["lift"][3]
    if abs(treatment - baseline - ours) > 1e-3:
        raise RuntimeError(f"{peer} estimates {treatment - baseline}, and brandlift {ours}.")
    rng = np.random.default_rng(3)
    cluster = frame["cluster"].to_numpy() if "cluster" in settings else slice(None)
    units = len(frame) if isinstance(cluster, slice) else cluster.max() + 1

    def replicate() -> None:
        weight = rng.poisson(size=units)[cluster] * models.weight
        models.rates(weight)
        for model in models.models if mutate_age else ():
            # Age's dummies follow the intercept. The rest of the prediction is computed once.
            ages = slice(1, 1 + frame["age"].cat.categories.size)
            rest = model.x @ model.beta - model.x[:, ages] @ model.beta[ages]
            own = weight[model.users]
            for effect in model.beta[ages]:
                own @ expit(rest + effect)

    return setup + REPLICATES * best_of(3, replicate)


def race(work: str, study: Study, target: float | None, slices: tuple = ()) -> list[Row]:
    """A row against the fastest peer, then one against scikit-learn."""
    ours = time_ours(study, slices=slices)
    times = {peer: time_peer(study, peer, bool(slices)) for peer in PEERS}
    fastest = min(times, key=times.__getitem__)
    return [
        Row(f"Lift: {work}", ours, fastest, times[fastest], faster=target),
        Row(f"Lift: {work}", ours, SKLEARN, times[SKLEARN], faster=20),
    ]


def slice_overhead(study: Study) -> Iterator[Row]:
    frame, with_market = with_column(study, "market", 30)
    for method, settings in ("subset", with_market), ("residual", study[1]):
        sliced = time_ours((frame, settings), slices=[f"market:{method}"])
        whole = time_ours((frame, settings))
        yield Row(f"Lift: 1M users, 30 {method} slices", sliced, "no slices", whole, within=1.5)


def measure() -> Iterator[Row]:
    def study(users: int = 1_000_000, solicited: int = 100_000, **options) -> Study:
        return make_study(users, solicited, **options)

    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        million = study()
        yield race("50,000 users, 15,000 solicited", study(50_000, 15_000), 20)[0]
        yield from race("1M users, 100,000 solicited", million, 40)
        for work, build, target, slices in [
            ("1M users, a continuous covariate", lambda: with_column(million, "x", None), 20, ()),
            ("10M users, 100,000 solicited", lambda: study(10_000_000), 150, ()),
            ("1M users, 200 columns", lambda: with_column(million, "market", 84), None, ()),
            ("1M users, 7 mutation slices", lambda: million, None, ("age:mutation",)),
            ("1M users, clusters of 50", lambda: study(cluster_size=50), None, ()),
            ("1M users, weights", lambda: study(weighted=True), None, ()),
        ]:
            yield race(work, build(), target, slices)[0]
        yield from slice_overhead(million)
