"""UDDA-NI, exactly as in section 2.2 of the paper."""

import numpy as np

from brandlift_tasks.attribution.arrays import number_pairs
from brandlift_tasks.attribution.auctions import Auctions
from brandlift_tasks.attribution.matching import Members, compare
from brandlift_tasks.attribution.resampling import Estimate


def udda_ni(auctions: Auctions, weights: np.ndarray) -> Estimate:
    """Step 3b: controls are never exposed, and have a near impression after the same path."""
    stratum = number_pairs(auctions.upstream, auctions.match)
    members = Members(stratum, auctions.bundle, auctions.converts, auctions.outcomes)
    exposed = members.where(auctions.won & ~auctions.late)
    return compare(exposed, members.where(auctions.never_exposed & ~auctions.late), weights)
