"""Ghost-ad experiments (section 3.2 of the near-impressions paper) with a known true effect."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from brandlift_tasks.simulate.paths import ChannelModel, SimulatedLog, simulate_paths


@dataclass(frozen=True)
class GhostAdExperiment:
    test_arm: SimulatedLog  # all that an observational method may see
    estimate: float  # the experiment's own estimate of the test arm's incremental conversions
    se: float


def simulate_ghost_ads(
    *, users: int, seed: int, model: ChannelModel, conversions: float = 0.2
) -> GhostAdExperiment:
    """Two arms of `users` each. In the control arm, a won auction is logged but shows no ad."""
    test, control = (
        simulate_paths(
            users=users, seed=2 * seed + arm, channels={"display": ads}, conversions=conversions
        )
        for arm, ads in enumerate([model, replace(model, effect=0)])
    )
    exposed, ghosts = (_conversions_after_winning(arm.events) for arm in (test, control))
    se = np.sqrt(exposed.var() / len(exposed) + ghosts.var() / len(ghosts))
    return GhostAdExperiment(
        test, len(exposed) * (exposed.mean() - ghosts.mean()), len(exposed) * se
    )


def _conversions_after_winning(events: pd.DataFrame) -> pd.Series:
    """One count for each user who won an auction."""
    first_win = events[events["event"] == "impression"].groupby("user_id")["time"].min()
    conversions = events[events["event"] == "conversion"]
    later = conversions["time"].to_numpy() > first_win.reindex(conversions["user_id"]).to_numpy()
    return conversions["user_id"][later].value_counts().reindex(first_win.index, fill_value=0)
