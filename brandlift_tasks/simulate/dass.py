"""DASS-style browsing, for the four scenarios of the near-impressions paper (section 3.1).

The transition matrix follows a third party's transcription of the DASS paper's appendix. How
much the ads change it is this module's own choice, as the paper's parameters are not public.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
import pandas as pd

Scenario = Literal["browsing", "conversion", "dissimilar", "targeting"]
SCENARIOS: dict[Scenario, str] = {
    "browsing": "Ads change browsing",
    "conversion": "Ads change conversion",
    "dissimilar": "Dissimilar browsing",
    "targeting": "Ad targeting",
}

BRANDED, GENERIC, PAID_VISIT, VISIT, SITE, VIDEO, CONVERSION, END = range(8)
_TRANSITIONS = np.array(
    [
        [0.01, 0.07, 0, 0.05, 0.33, 0.00, 0.00, 0.54],
        [0.01, 0.07, 0, 0.03, 0.34, 0.00, 0.00, 0.55],
        [0.01, 0.07, 0, 0.03, 0.33, 0.00, 0.03, 0.53],
        [0.01, 0.07, 0, 0.04, 0.33, 0.00, 0.03, 0.52],
        [0.01, 0.06, 0, 0.03, 0.32, 0.06, 0.00, 0.52],
        [0.01, 0.06, 0, 0.03, 0.32, 0.06, 0.00, 0.52],
        [0.01, 0.07, 0, 0.03, 0.34, 0.00, 0.00, 0.55],
    ]
)
_EVENTS = ("impression", "near_impression", "visit", "conversion")
# In the targeting scenario, users who are never served convert at this relative rate.
_UNTARGETED_CONVERSION = 0.2


@dataclass(frozen=True)
class DassLog:
    events: pd.DataFrame
    truth: float  # expected conversions with the ads, less those without, given who was exposed
    censored_users: int  # users with no event in the log


def simulate_dass(
    scenario: Scenario,
    *,
    effect: float,
    users: int,
    seed: int,
    share_of_voice: float = 0.4,
    impressible_share: float = 0.6,
    one_draw_a_user: bool = False,
    frequency_cap: int = 100,
    start: datetime = datetime(2026, 3, 1),
) -> DassLog:
    """Users move between activities, and an impressible one's site view holds an auction.

    From a user's first impression on, `effect` is the relative rise in their chance to search for
    or visit the advertiser or, in the `conversion` scenario, to convert on a visit. In
    `dissimilar`, users start anywhere, so that many never see a site. With `one_draw_a_user`, a
    user wins all their auctions or none, and then the paper's estimator has no bias.
    """
    random = np.random.default_rng(seed)
    chains = _chains(scenario, effect)
    gain = _future_conversions(chains[1]) - _future_conversions(chains[0])
    cumulative = np.cumsum(chains, axis=2)[:, :, :-1]

    user = np.arange(users)
    state = np.full(users, SITE)
    if scenario == "dissimilar":
        # Those who start at the end do nothing at all, as most people who see no ad do.
        state = random.choice([SITE, GENERIC, VIDEO, END], users, p=[0.35, 0.1, 0.1, 0.45])
    targeted = random.random(users) < impressible_share
    lucky = random.random(users) < share_of_voice
    impressions = np.zeros(users, dtype=np.int32)
    truth = 0.0
    steps: list[pd.DataFrame] = []
    while (active := state != END).any():
        user, state = user[active], state[active]
        auction = (state == SITE) & targeted[user] & (impressions[user] < frequency_cap)
        wins = lucky[user] if one_draw_a_user else random.random(len(user)) < share_of_voice
        won = auction & wins
        truth += gain[SITE] * np.count_nonzero(won & (impressions[user] == 0))
        impressions[user[won]] += 1
        event = np.select([won, auction, state == VISIT, state == CONVERSION], range(4), -1)
        seen = event >= 0
        steps.append(pd.DataFrame({"user": user[seen], "event": event[seen], "step": len(steps)}))
        chain = np.where(targeted[user], impressions[user] > 0, 2)
        state = (random.random((len(user), 1)) >= cumulative[chain, state]).sum(axis=1)

    rows = pd.concat(steps, ignore_index=True)
    events = pd.DataFrame(
        {
            "time": np.datetime64(start, "us") + rows["step"].to_numpy().astype("timedelta64[h]"),
            "user_id": rows["user"],
            "event": pd.Categorical.from_codes(rows["event"], _EVENTS),
        }
    )
    return DassLog(events, float(truth), users - rows["user"].nunique())


def _chains(scenario: Scenario, effect: float) -> np.ndarray:
    """Transition matrices for users who are unexposed, exposed, and not targeted."""
    _, exposed, untargeted = chains = np.array([_TRANSITIONS] * 3)
    exposed[:, [CONVERSION] if scenario == "conversion" else [BRANDED, GENERIC, VISIT]] *= (
        1 + effect
    )
    if scenario == "targeting":
        untargeted[:, CONVERSION] *= _UNTARGETED_CONVERSION
    return chains / chains.sum(axis=2, keepdims=True)


def _future_conversions(chain: np.ndarray) -> np.ndarray:
    """From each state, the expected number of conversions still to come."""
    return np.linalg.solve(np.eye(END) - chain[:, :END], chain[:, CONVERSION])
