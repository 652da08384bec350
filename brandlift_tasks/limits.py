"""Sizes past which input is refused at once, set well above what real data brings."""

MAX_LINE_BYTES = 2_000_000
MAX_COLUMNS = 2_000
MAX_LEVELS = 50_000
MAX_DESIGN_COLUMNS = 1_000
MAX_REPLICATES = 10_000
MAX_PATH_EVENTS = 100_000
