"""Last touch: the standard model, which credits a whole conversion to the latest impression."""

import numpy as np

from brandlift_tasks.attribution.auctions import by_channel
from brandlift_tasks.attribution.log import Log
from brandlift_tasks.attribution.resampling import BUNDLES, Estimate
from brandlift_tasks.attribution.vocabulary import CONVERSION, IMPRESSION


def last_touch(log: Log, weights: np.ndarray) -> dict[int, Estimate]:
    """That impression must be in the study's period, and at most one window old."""
    channels = len(log.vocabulary.channels)
    exposed_users = np.zeros(channels, dtype=np.int64)
    credits = np.zeros((channels, BUNDLES, 2))
    for paths in log.blocks:
        kind = log.kinds(paths)
        impressions = np.flatnonzero(kind == IMPRESSION)
        if not len(impressions):
            continue
        for channel, rows in by_channel(log, paths, impressions):
            users = paths.user[rows[log.in_period(paths.time[rows])]]
            exposed_users[channel] += np.count_nonzero(np.diff(users, prepend=-1))
        conversions = np.flatnonzero(kind == CONVERSION)
        latest = impressions[np.searchsorted(impressions, conversions) - 1]
        credited = (
            (latest < conversions)
            & (paths.user[latest] == paths.user[conversions])
            & (paths.time[conversions] - paths.time[latest] <= log.spec.window_us)
            & log.in_period(paths.time[latest])
        )
        latest, value = latest[credited], np.nan_to_num(paths.amount[conversions[credited]])
        cells = (log.channels(paths, latest), paths.bundle[latest])
        np.add.at(credits, cells, np.column_stack([np.ones(len(value)), value]))
    return {
        channel: Estimate(credits[channel].T @ weights, int(exposed_users[channel]), np.nan)
        for channel in np.flatnonzero(exposed_users).tolist()
    }
