"""### Attribution with near impressions, daily

An Airflow DAG that estimates each live attribution study's incremental conversions through one
day, and publishes what passes its gates.

**Red run?** The log of `verdict` names each study that was stopped, why, and the fix. After the
fix, clear the whole run, or trigger one with that `day` and the study in `studies`.
"""

from brandlift_tasks.orchestration.daily import daily_dag

dag = daily_dag(
    "attribution",
    {"filter": "attribution.filter_events", "attribute": "attribution.estimate"},
    doc=__doc__,
)
