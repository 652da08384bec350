"""Whether the controls reach far enough to stand for the exposed users."""

import numpy as np

from brandlift_tasks.attribution.auctions import Histories

MAX_UNSUPPORTED_SHARE = 0.15


def unsupported_share(auctions: Histories) -> float:
    lost = ~auctions.won
    if np.sum(lost & ~auctions.never_exposed) < 0.01 * lost.sum():
        return 0.0
    reach = np.sort(auctions.losing_runs)[-10:][0]
    return float(np.mean(auctions.exposed_total > reach)) if len(auctions.exposed_total) else 0.0
