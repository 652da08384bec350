"""The `airflow` command, for a scheduler or worker whose tasks are forked from it.

A task then starts with the stages and Great Expectations imported, which is most of its cost.
"""

import pkgutil
from importlib import import_module

from brandlift_tasks import stages
from brandlift_tasks.gates.suite import great_expectations

if __name__ == "__main__":
    from airflow.__main__ import main

    great_expectations()
    for module in pkgutil.iter_modules(stages.__path__, f"{stages.__name__}."):
        import_module(module.name)
    import_module("airflow.sdk.execution_time.task_runner")
    import_module("airflow.dag_processing.dagbag")
    import_module("brandlift_tasks.orchestration.daily")
    main()
