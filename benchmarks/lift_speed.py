"""Time `estimate_lift` beside the same three models on scikit-learn, glum and statsmodels.

    python benchmarks/lift_speed.py [--scale 0.02]

Everything runs on one thread, with 100 replicates. A peer builds its matrices once and starts each
replicate from its full fit. Its time is that set-up plus 100 times its best replicate of three.
"""

import argparse
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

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


def best_of(repeats: int, work: Callable[[], object]) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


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


def row(work: str, ours: float, peer: str, peer_s: float, target: float | None) -> dict:
    """`ratio` is how many times faster we are, and `target` the least that it should be."""
    figures = {"ours_s": ours, "peer": peer, "peer_s": peer_s, "ratio": peer_s / ours}
    return {"work": work, **figures, "target": target}


def race(work: str, study: Study, target: float | None, slices: tuple = ()) -> list[dict]:
    """A row against the fastest peer, then one against scikit-learn."""
    ours = time_ours(study, slices=slices)
    times = {peer: time_peer(study, peer, bool(slices)) for peer in PEERS}
    fastest = min(times, key=times.__getitem__)
    return [
        row(work, ours, fastest, times[fastest], target),
        row(f"{work}, against scikit-learn", ours, SKLEARN, times[SKLEARN], 20),
    ]


def slice_overhead(study: Study) -> list[dict]:
    """Thirty levels may add half to the time: a ratio of 2/3 against the same model unsliced."""
    frame, with_market = with_column(study, "market", 30)
    return [
        row(
            f"1M users, 30 {method} slice levels",
            time_ours((frame, settings), slices=[f"market:{method}"]),
            "brandlift without the slices",
            time_ours((frame, settings)),
            2 / 3,
        )
        for method, settings in (("subset", with_market), ("residual", study[1]))
    ]


def measure(scale: float = 1.0) -> list[dict]:
    """`scale` shrinks the larger studies, to check that the benchmark runs."""

    def study(users: int, solicited: int = 100_000, **options) -> Study:
        return make_study(
            max(int(users * scale), 20_000), max(int(solicited * scale), 8_000), **options
        )

    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        million = study(1_000_000)
        rows = race("50,000 users, 15,000 solicited", study(50_000, 15_000), 20)[:1]
        rows += race("1M users, 100,000 solicited", million, 40)
        for work, build, target, slices in [
            ("1M users, a continuous covariate", lambda: with_column(million, "x", None), 20, ()),
            ("10M users, 100,000 solicited", lambda: study(10_000_000), 150, ()),
            ("1M users, 200 columns", lambda: with_column(million, "market", 84), None, ()),
            ("1M users, 7 mutation slices", lambda: million, None, ("age:mutation",)),
            ("1M users, clusters of 50", lambda: study(1_000_000, cluster_size=50), None, ()),
            ("1M users, weights", lambda: study(1_000_000, weighted=True), None, ()),
        ]:
            rows += race(work, build(), target, slices)[:1]
        return rows + slice_overhead(million)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    table = pd.DataFrame(measure(parser.parse_args().scale))
    print(table.to_string(index=False, na_rep="", float_format="{:.3f}".format))
