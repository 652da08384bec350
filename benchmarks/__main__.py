"""Print the speed table of docs/performance.md: python -m benchmarks [GROUP ...]"""

import argparse

from benchmarks.table import HEADER, in_child, print_rows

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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=", ".join(GROUPS))
    groups = parser.parse_args().groups or GROUPS
    print(HEADER, flush=True)
    for group in groups:
        in_child(print_rows, GROUPS[group])
