import pandas as pd

from brandlift_tasks.lift import estimate_lift

ROLES = {"arm": "arm", "treated": "treatment", "outcome": "outcome"}


def analyse(campaign, frame=None, **changes):
    return estimate_lift(campaign.frame if frame is None else frame, **campaign.settings | changes)


def headline(result, population="all"):
    return levels(result, "overall", population).iloc[0]


def levels(result, name, population="all", method=None):
    table = result.table
    rows = table[(table["population"] == population) & (table["slice"] == name)]
    return rows[rows["method"] == method if method else slice(None)].set_index("level")


def counted(*rows, columns=()):
    """A frame from (arm, *columns, users, positive rate), where no rate means no answers."""
    records = []
    for *values, users, rate in rows:
        if rate is None:
            records.append((*values, None, users))
        else:
            positives = round(users * rate)
            records += [(*values, 1, positives), (*values, 0, users - positives)]
    return pd.DataFrame(records, columns=["arm", *columns, "outcome", "count"])


def assert_same(left, right):
    pd.testing.assert_frame_equal(left.table, right.table, rtol=1e-6, atol=1e-7)
