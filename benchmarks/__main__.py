"""Print the speed table of docs/performance.md: python -m benchmarks [GROUP ...]"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

from benchmarks.table import HEADER

GROUPS = {
    "lift": "lift_speed.measure",
    "attribution": "attribution_speed.measure",
    "ingest": "ingest_speed.measure",
    "day-28": "pipeline_speed.day_28",
    "small-files": "pipeline_speed.small_files",
    "huge-studies": "pipeline_speed.huge_studies",
    "many-studies": "pipeline_speed.many_studies",
    "pages": "pages_speed.measure",
    "start-up": "pipeline_speed.start_up",
}


def print_rows(group: str) -> None:
    module, function = GROUPS[group].split(".")
    for row in getattr(import_module(f"benchmarks.{module}"), function)():
        print(row, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=", ".join(GROUPS))
    groups = parser.parse_args().groups or GROUPS
    print(HEADER, flush=True)
    for group in groups:
        # A process each, so that one group's memory does not weigh on the next.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(print_rows, group).result()
