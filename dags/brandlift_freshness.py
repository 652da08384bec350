"""### Freshness, hourly

An Airflow DAG that alerts when a daily run is late or a study's results have gone stale, and sums
up a backfill's failed runs in one message.

**Red run?** The check itself could not run: `brandlift.toml` is broken or the store is out of
reach. The log of `check` says which, and the daily runs are likely stopped too.
"""

from brandlift_tasks.orchestration.freshness import freshness_dag

dag = freshness_dag(doc=__doc__)
