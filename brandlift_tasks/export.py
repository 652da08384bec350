"""Result tables as CSV, JSON or Parquet."""

import json
import math
from pathlib import Path

import pandas as pd

from brandlift_tasks.errors import ConfigError

# A spreadsheet runs a cell that starts like this, unless the cell is a plain number.
_FORMULA = r"^(?![-+]?\d+(?:\.\d+)?$)(?=\s*[=+\-@]|[\t\r])"


def to_csv(table: pd.DataFrame) -> str:
    """CSV in which text that looks like a formula starts with an apostrophe."""
    inert = table.copy()
    for name in table.select_dtypes(include=["object", "string", "category"]):
        inert[name] = table[name].astype("string[python]").str.replace(_FORMULA, "'", regex=True)
    return inert.to_csv(index=False, lineterminator="\n")


def to_json(table: pd.DataFrame) -> str:
    """A list of rows. JSON has no infinity, so an unbounded limit is "inf" or "-inf"."""
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    for row in rows:
        row.update({k: str(v) for k, v in row.items() if isinstance(v, float) and math.isinf(v)})
    return json.dumps(rows, indent=1, default=str)


def write_table(table: pd.DataFrame, path: Path) -> None:
    match path.suffix.lower():
        case ".parquet":
            table.to_parquet(path, index=False)
        case ".csv":
            path.write_text(to_csv(table), encoding="utf-8")
        case _:
            raise ConfigError(f"Cannot write {path}: end its name in .parquet or .csv.")
