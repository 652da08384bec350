"""The headline: UDDA-NI with controls who may win later, weighted for those who do."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from brandlift_tasks.attribution.arrays import expand
from brandlift_tasks.attribution.auctions import Histories
from brandlift_tasks.attribution.backoff import Strata, stratify
from brandlift_tasks.attribution.overlap import Overlap, measure_overlap
from brandlift_tasks.attribution.resampling import BUNDLES, Estimate, by_bundle, replicate


@dataclass(frozen=True)
class WeightedFit:
    estimate: Estimate
    strata: Strata
    overlap: Overlap
    exact_share: float
    effective_controls: float  # Kish's, from the weights won(u) / lost(u)
    exposed_conversions: float
    control_conversions: int


def udda_ni_weighted(auctions: Histories, weights: np.ndarray) -> WeightedFit:
    """Σ over u of the exposed users' conversions, less won(u) times the controls' weighted mean.

    A control's conversion counts at each near impression in the window before it, with weight
    odds = won(u) / lost(u), times 1 + odds for each later one that it passed. That sum telescopes
    to Π (1 + odds) − 1 over those near impressions, so a conversion needs only one weight.
    Near impressions after `end` multiply the weight, but start no comparison of their own.
    """
    strata = stratify(auctions)
    count = len(strata.won)
    late = auctions.late[strata.example]
    matched = (strata.lost > 0) & ~late

    converts = auctions.converts
    credited = auctions.won[converts] & matched[strata.of[converts]]
    bundle, outcomes = auctions.bundle[converts][credited], auctions.outcomes[credited]
    observed = np.array([np.bincount(bundle, outcome, BUNDLES) for outcome in outcomes.T])

    # Auctions are in time order, so a conversion with any in the period starts with one.
    counted = ~auctions.late[auctions.control_first]
    first, stop = auctions.control_first[counted], auctions.control_stop[counted]
    conversion, auction = expand(first, stop)
    passed = csr_array(
        (np.ones(len(auction)), (conversion, strata.of[auction])), shape=(len(first), count)
    )
    passed_in_period, passed_late = passed[:, ~late], passed[:, late]
    control_bundle = auctions.bundle[first]
    control_outcomes = np.array([np.ones(len(first)), auctions.control_value[counted]])
    won, lost = (
        by_bundle(strata.of[side], auctions.bundle[side], count)
        for side in (auctions.won, ~auctions.won)
    )

    def expected_without_ads(drawn: np.ndarray) -> np.ndarray:
        log_weight = np.log1p((won @ drawn) / np.maximum(lost @ drawn, 1))
        times_drawn = drawn[control_bundle]
        # A user who was not drawn is in no count, so nothing bounds their weight: mask it first.
        present = times_drawn > 0
        weight = np.expm1(passed_in_period @ log_weight[~late] * present) * times_drawn
        if passed_late.nnz:
            weight *= np.exp(passed_late @ log_weight[late] * present)
        return control_outcomes @ weight

    without_ads = replicate(expected_without_ads, weights, max(count, len(first)))
    overlap = measure_overlap(auctions, strata)
    exposed_users = max(strata.won[~late].sum(), 1)
    matched_users = strata.won[matched].sum()
    squared_odds = np.sum(strata.won[matched] ** 2 / strata.lost[matched])
    return WeightedFit(
        estimate=Estimate(
            draws=observed @ weights - without_ads,
            exposed_users=int(strata.won[~late].sum()),
            matched_share=matched_users / exposed_users,
            unseen_error=tuple(overlap.unseen_share * without_ads[:, 0]),
        ),
        strata=strata,
        overlap=overlap,
        exact_share=strata.exactly_matched / exposed_users,
        effective_controls=matched_users**2 / squared_odds if squared_odds else 0.0,
        exposed_conversions=observed[0].sum(),
        control_conversions=len(first),
    )
