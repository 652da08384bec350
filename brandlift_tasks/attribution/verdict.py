"""When to withhold the headline: a wrong figure is worse than none."""

from dataclasses import dataclass

from brandlift_tasks.attribution.auctions import Histories
from brandlift_tasks.attribution.overlap import MAX_UNSUPPORTED_SHARE
from brandlift_tasks.attribution.weighted import WeightedFit

OK, NOT_ENOUGH_DATA, NO_NEAR_IMPRESSIONS = "ok", "not_enough_data", "no_near_impressions"

MIN_EFFECTIVE_CONTROLS = 10
MIN_MATCHED_SHARE = 0.9
# The headline is withheld on a strong suspicion of an attributed-only feed, the rest on proof.
SUSPECT_FEED_P, BROKEN_FEED_P = 1e-3, 1e-6
FEED_FAULT = (
    "users who only lost auctions almost never convert, so the log seems to hold only conversions"
    " that were attributed to an impression. Supply a feed of all conversions"
)


@dataclass(frozen=True)
class Verdict:
    status: str
    reason: str = ""
    poor_overlap: bool = False


def judge(fit: WeightedFit, auctions: Histories, attributed_only_p: float) -> Verdict:
    if not (~auctions.won & ~auctions.late).any():
        return Verdict(
            NO_NEAR_IMPRESSIONS,
            "no near impression comes before a user's first impression. Log lost auctions as"
            " near_impression events, or lower nearness",
        )
    if attributed_only_p < SUSPECT_FEED_P:
        return Verdict(NOT_ENOUGH_DATA, FEED_FAULT)
    if fit.effective_controls < MIN_EFFECTIVE_CONTROLS:
        return Verdict(
            NOT_ENOUGH_DATA,
            f"it has {fit.effective_controls:.0f} effective controls and needs"
            f" {MIN_EFFECTIVE_CONTROLS}. Wait for more data, or lower nearness",
        )
    if fit.estimate.matched_share < MIN_MATCHED_SHARE:
        return Verdict(
            NOT_ENOUGH_DATA,
            f"only {fit.estimate.matched_share:.0%} of exposed users have a control with a like"
            " score, time and match_on values. Match on less, or lower nearness",
            poor_overlap=True,
        )
    if not fit.control_conversions:
        return Verdict(
            NOT_ENOUGH_DATA,
            "no control has converted. Wait for more data, and check that the feed holds all"
            " conversions, not only attributed ones",
        )
    if (share := fit.overlap.unsupported_share) > MAX_UNSUPPORTED_SHARE:
        return Verdict(
            NOT_ENOUGH_DATA,
            f"{share:.0%} of exposed users' conversions follow more auctions than almost any"
            " control goes through unexposed. Try a shorter window",
            poor_overlap=True,
        )
    return Verdict(OK)
