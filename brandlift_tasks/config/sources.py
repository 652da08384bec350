"""Sources: where a table's files land, and how to read them."""

import hashlib
import re
from datetime import date

from pydantic import field_validator

from brandlift_tasks.ingest.settings import ParseSettings

# The first table of each kind is the one that it cannot do without.
KIND_TABLES = {
    "lift": ("impressions", "users", "solicitations", "responses"),
    "attribution": ("events",),
}
TABLES = (*KIND_TABLES["lift"], *KIND_TABLES["attribution"])


class Source(ParseSettings):
    """`path` is a folder or file, in the workspace or at a URL. `marker` is relative to it."""

    path: str
    marker: str | None = None

    @field_validator("marker")
    @classmethod
    def _marker_names_the_day(cls, marker: str | None) -> str | None:
        if marker is not None and "{day}" not in marker and "%d" not in marker:
            raise ValueError('name the day in the marker, as in "{day}/_SUCCESS" or "%Y%m%d.done"')
        return marker

    def marker_for(self, day: date) -> str | None:
        return self.marker and day.strftime(self.marker.replace("{day}", "%Y-%m-%d"))

    def is_marker(self, path: str) -> bool:
        pattern = re.sub(
            r"%\w", r"\\d+", re.escape((self.marker or "").replace("{day}", "%Y-%m-%d"))
        )
        return bool(self.marker and re.fullmatch(pattern, path))

    def parse_key(self, day_zone: str) -> str:
        """Changes whenever the same file would be stored or counted differently."""
        settings = self.model_dump_json(exclude={"path", "marker"}, exclude_defaults=True)
        return hashlib.sha256(f"{settings}{day_zone}".encode()).hexdigest()[:16]
