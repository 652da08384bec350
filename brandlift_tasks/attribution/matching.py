"""Steps 3 and 4 of section 2.2: compare exposed users with controls, stratum by stratum."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from brandlift_tasks.attribution.arrays import sum_by_key
from brandlift_tasks.attribution.resampling import Estimate, by_bundle, replicate


@dataclass(frozen=True)
class Members:
    """The users on one side of the comparison, a row for each stratum that they are in."""

    stratum: np.ndarray
    bundle: np.ndarray
    converts: np.ndarray
    outcomes: np.ndarray  # (conversions, value), only for the rows that convert

    def where(self, keep: np.ndarray) -> Self:
        rows = np.flatnonzero(keep)
        outcomes = self.outcomes.compress(keep.compress(self.converts), axis=0)
        return type(self)(
            self.stratum.take(rows), self.bundle.take(rows), self.converts.take(rows), outcomes
        )

    def totals(self, kept: np.ndarray) -> list[csr_array]:
        """Users, conversions and value by bundle, in the strata that `kept` marks."""
        rows = np.flatnonzero(self.converts)
        converters = self.stratum.take(rows), self.bundle.take(rows), len(kept)
        totals = [by_bundle(self.stratum, self.bundle, len(kept))]
        totals += [by_bundle(*converters, outcome) for outcome in self.outcomes.T]
        return [total[kept] for total in totals]


def compare(
    exposed: Members,
    controls: Members,
    weights: np.ndarray,
    *,
    silent_controls: np.ndarray | None = None,
) -> Estimate:
    """The sum over strata of n(T=1) · (c(T=1) − c(T=0)). A stratum with no control earns nothing.

    `silent_controls` counts, by stratum, further controls who have no events at all.
    """
    strata = 1 + max(exposed.stratum.max(initial=0), controls.stratum.max(initial=0))
    silent = np.zeros(strata) if silent_controls is None else silent_controls[:strata]
    exposed_count = sum_by_key(exposed.stratum, strata)
    control_count = sum_by_key(controls.stratum, strata) + silent
    matched = (exposed_count > 0) & (control_count > 0)
    exposed_users, *exposed_outcomes = exposed.totals(matched)
    control_users, *control_outcomes = controls.totals(matched)

    # Where no control converts there is nothing to subtract, and most long paths are like that.
    live = np.flatnonzero(np.diff(control_outcomes[0].indptr))
    exposed_users, control_users = exposed_users[live], control_users[live]
    control_outcomes = [outcome[live] for outcome in control_outcomes]
    silent, control_count = silent[matched][live, None], control_count[matched][live]

    def expected_without_ads(drawn: np.ndarray) -> np.ndarray:
        won, lost = exposed_users @ drawn, control_users @ drawn + silent
        # A replicate that misses all of a stratum's controls keeps their rate in the sample.
        odds, orphans = won / np.maximum(lost, 1), won * (lost == 0)
        return np.array(
            [
                np.einsum("sr,sr->r", odds, outcome @ drawn)
                + outcome.sum(axis=1) / control_count @ orphans
                for outcome in control_outcomes
            ]
        )

    observed = np.array([outcome.sum(axis=0) for outcome in exposed_outcomes]) @ weights
    users = len(exposed.stratum)
    return Estimate(
        draws=observed - replicate(expected_without_ads, weights, len(live)),
        exposed_users=users,
        matched_share=exposed_count[matched].sum() / max(users, 1),
    )
