"""The paper's estimator, written out plainly on one row a user, for any library's regression.

It shares no code with the product. The tests check against it and the benchmarks race it.
"""

import re

import numpy as np
import pandas as pd
from scipy.special import expit


def covariate_matrix(frame, covariates, training, weight):
    """The intercept, a dummy for every level, and numbers centred on the training rows."""
    columns = [np.ones((len(frame), 1))]
    for covariate in covariates:
        match = re.fullmatch(r"(log1p|log)\((.+)\)", covariate)
        values = getattr(np, match[1])(frame[match[2]]) if match else frame[covariate]
        if not pd.api.types.is_numeric_dtype(values):
            columns.append(pd.get_dummies(values).to_numpy())
            continue
        missing = values.isna().to_numpy()
        mean = np.average(values[training & ~missing], weights=weight[training & ~missing])
        columns.append((values - mean).fillna(0).to_numpy()[:, None])
        if missing.any():
            columns.append(missing[:, None])
    return np.hstack(columns)


def dummy_rows(design, weight):
    """A row for each column but the intercept and Z, with v = sd·√(skewness² + 4)."""
    centred = design - np.average(design, axis=0, weights=weight)
    sd = np.sqrt(np.average(centred**2, axis=0, weights=weight))
    skewness = np.average(centred**2 * centred, axis=0, weights=weight) / np.maximum(sd, 1e-9) ** 3
    v = np.where(sd > 1e-9, sd * np.sqrt(skewness**2 + 4), 1)
    return np.delete(np.diag(v), [0, design.shape[1] // 2], axis=0)


def statsmodels_fit(design, y, weight, start):
    import statsmodels.api as sm

    model = sm.GLM(y, design, family=sm.families.Binomial(), var_weights=weight)
    return model.fit(start_params=start, wls_method="lstsq").params


class Regression:
    """Equation 1 with the dummy observations of section 2.4. It predicts for the rows `users`."""

    def __init__(self, frame, covariates, z, training, users, weight, fit):
        known = training | users
        x = covariate_matrix(frame[known], covariates, training[known], weight[known])
        self.training, self.users = np.flatnonzero(training), np.flatnonzero(users)
        self.x, trained = x[users[known]], x[training[known]]
        design = np.hstack([trained, trained * z[training, None]])
        self.dummies = dummy_rows(design, weight[training])
        self.design = np.vstack([design, self.dummies])
        self.unit, self.fit, self.start = weight[training].mean(), fit, None

    def predict(self, y, weight):
        """ŷ₀ and ŷ₁. The first fit is where later ones start."""
        extra = np.ones(len(self.dummies))
        y = np.append(y[self.training], extra / 2)
        weight = np.append(weight[self.training] / self.unit, 4 * extra)
        beta = self.fit(self.design, y, weight, self.start)
        if self.start is None:
            self.start = beta
        self.beta = beta.reshape(2, -1).cumsum(axis=0).T
        return expit(self.x @ self.beta)


class ThreeModels:
    """The table in section 2.3.2, for a binary outcome."""

    def __init__(self, frame, settings, fit=statsmodels_fit):
        self.z = (frame[settings["arm"]] == settings["treated"]).to_numpy()
        self.y = frame[settings["outcome"]].to_numpy(float)
        self.weight = frame["weight"].to_numpy() if "weight" in settings else np.ones(len(frame))
        responded, solicited = ~np.isnan(self.y), frame[settings["solicited"]].to_numpy()
        everyone = list(settings["covariates"])
        asked = everyone + list(settings.get("solicited_covariates", ()))
        answered = asked + list(settings.get("respondent_covariates", ()))
        self.models = [
            Regression(frame, covariates, self.z, training, users, self.weight, fit)
            for covariates, training, users in [
                (answered, responded, responded),
                (asked, responded, solicited & ~responded),
                (everyone, solicited, ~solicited),
            ]
        ]

    def predictions(self, weight):
        """Equation 9, for respondents, the other solicited and the rest."""
        first, second, third = self.models
        respondents, others = first.predict(self.y, weight), second.predict(self.y, weight)
        composite = self.y.copy()
        composite[second.users] = np.where(self.z[second.users], others[:, 1], others[:, 0])
        return respondents, others, third.predict(composite, weight)

    def rates(self, weight, among=None):
        """The baseline and treatment rates of each population, optionally within a subset."""
        chosen = weight if among is None else weight * among
        parts = [chosen[model.users] for model in self.models]
        sums = [w @ p for w, p in zip(parts, self.predictions(weight), strict=True)]
        return np.cumsum(sums, axis=0) / np.cumsum([w.sum() for w in parts])[:, None]
