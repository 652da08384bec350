"""### Brand lift, daily

An Airflow DAG that analyses every live lift study through one day, and publishes what passes
its gates.

**Red run?** Open the log of `verdict`: it names each study, the check that stopped it and the
fix. Other studies are already published. Fix the cause, then clear the whole run, or trigger one
with that `day` and the study in `studies`.

**Backfills** may run in any order and in parallel.
"""

from brandlift_tasks.orchestration.daily import daily_dag

dag = daily_dag(
    "lift",
    {
        "filter": "lift_filter.filter_lift",
        "fit": "lift_models.fit",
        "extrapolate": "lift_models.extrapolate",
        "bootstrap": "lift_models.bootstrap",
    },
    doc=__doc__,
)
