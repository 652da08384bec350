"""What became of a file's rows. Holds counts only: no user id and no cell's value."""

from datetime import date

from pydantic import BaseModel


class KeyDay(BaseModel):
    """Stored rows of one campaign (for events, advertiser; "" if none) on one day."""

    key: str
    day: date | None
    rows: int
    anonymous: int


class FileSummary(BaseModel):
    """`rows` were stored, `anonymous` among them; `rejected` and `skipped` rows were not."""

    rows: int
    rejected: int
    anonymous: int
    skipped: int
    reasons: dict[str, int]
    columns: list[str]
    counts: list[KeyDay]
