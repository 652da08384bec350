"""Match the names of columns, events and channels however they are spelt."""

import re
from collections.abc import Iterable

from brandlift_tasks.errors import InputError, suggest


def name_key(name: object) -> str:
    """Drops case, spaces and punctuation, but keeps "TV+" from "TV" and "1-12" from "11-2"."""
    text = re.sub(r"(?<=\d)[\W_]+(?=\d)", "+", str(name).casefold())
    return re.sub(r"[^\w+]|_", "", text)


def find_column(name: str, columns: Iterable[str], *, required: bool = True) -> str | None:
    columns = list(columns)
    matches = [column for column in columns if column == name] or [
        column for column in columns if name_key(column) == name_key(name)
    ]
    if len(matches) > 1:
        raise InputError(f"The columns {matches} could each be {name!r}. Keep or name only one.")
    if required and not matches:
        raise InputError(f"There is no column {name!r}. {suggest(name, columns)}")
    return matches[0] if matches else None
