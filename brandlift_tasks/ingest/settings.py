"""How a source's files map onto a table. Needs only pydantic, so that config loads quickly."""

import codecs
import re
import unicodedata
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, BeforeValidator, ConfigDict, field_validator, model_validator

from brandlift_tasks.errors import suggest
from brandlift_tasks.ingest.presets import PRESETS

CHOICE_SEPARATOR = "\x1f"

Table = Literal["impressions", "users", "solicitations", "responses", "events"]

REQUIRED: dict[str, tuple[str, ...]] = {
    "impressions": ("time", "user_id", "campaign_id", "arm"),
    "users": ("user_id",),
    "solicitations": ("time", "user_id", "campaign_id", "question_id"),
    "responses": ("time", "user_id", "campaign_id", "question_id", "answer"),
    "events": ("time", "user_id", "event"),
}
OPTIONAL: dict[str, tuple[str, ...]] = {
    "impressions": ("event_id", "served"),
    "users": ("event_id", "first_seen", "time"),
    "solicitations": ("event_id",),
    "responses": ("event_id", "response_seconds", "survey_seconds"),
    "events": (
        "event_id",
        "advertiser_id",
        "channel",
        "campaign_id",
        "value",
        "score",
        "winning_score",
    ),
}
ARMS = ("treatment", "control")
EVENTS = ("impression", "near_impression", "conversion")


@lru_cache(maxsize=4096)
def normalise_name(header: str) -> str:
    """A header in lower snake case: "Active View: Viewable" is active_view_viewable."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", header).lower()))


def name_key(header: str) -> str:
    """What two headers share if they differ only in case, spaces and punctuation."""
    return normalise_name(header).replace("_", "")


def _as_text(value: Any) -> Any:
    """TOML reads 101, true and 2026-03-01 as other types, where a file's cell is text."""
    return value if isinstance(value, str | list | tuple | dict) else str(value).lower()


Text = Annotated[str, BeforeValidator(_as_text)]
OneOrMore = Annotated[
    list[Text], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]


class Rule(BaseModel):
    """In rows where each `when` column holds one of its values, set the `then` columns."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    when: dict[str, OneOrMore]
    then: dict[str, Text]


class ParseSettings(BaseModel):
    """Everything that decides which rows come out of a file. docs/inputs.md has examples."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    table: Table
    preset: str | None = None
    # Our name -> the file's header, or several of which the first that is there counts.
    columns: dict[str, str | list[str]] = {}
    # Our name -> {the file's value: our value}, ignoring case. "" is an empty cell on either side.
    values: dict[str, dict[Text, Text]] = {}
    constants: dict[str, Text] = {}
    rules: list[Rule] = []
    # Column -> values. Other rows are skipped on purpose, as are won bids under `outbid_only`.
    only: dict[str, OneOrMore] = {}
    outbid_only: bool = False
    keep: Literal["all", "mapped"] | list[str] = "all"

    timezone: str | None = None
    # A strptime pattern, "epoch" (seconds, however few) or "excel" (serial days).
    time_format: str | None = None
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None

    # For wide exports: question id -> its column, its choices' columns, or {choice: column}.
    questions: dict[str, str | list[str] | dict[str, str]] = {}
    answer_separator: str | None = None
    # Whether "Yes, often" and "$24,999" are one choice each though the separator is a comma.
    separator_in_labels: bool = False
    # A pattern for file names with the groups `part` and `generation`; see `superseded`.
    reissues: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("preset"), str):
            return given
        name = normalise_name(given["preset"])
        if name not in PRESETS:
            raise ValueError(f"there is no preset {given['preset']!r}. {suggest(name, PRESETS)}")
        preset = dict(PRESETS[name])
        # Whichever way the user fills a column, it replaces the preset's way.
        for ours, theirs in ("columns", "constants"), ("constants", "columns"):
            if isinstance(filled := given.get(theirs), dict):
                preset[ours] = {k: v for k, v in preset.get(ours, {}).items() if k not in filled}
        return _merge(preset, {**given, "preset": name})

    @field_validator("columns", "values", "constants")
    @classmethod
    def _normalise_names(cls, by_name: dict[str, Any]) -> dict[str, Any]:
        return {normalise_name(name): setting for name, setting in by_name.items()}

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str | None) -> str | None:
        try:
            return name if name is None else ZoneInfo(name).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone, such as 'Europe/Paris'") from None

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, pattern: str | None) -> str | None:
        if pattern not in (None, "epoch", "excel") and not re.search("%[Yy]", pattern or ""):
            raise ValueError("give 'epoch', 'excel' or a pattern such as '%d/%m/%Y %H:%M'")
        return pattern

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            return name if name is None else codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding, such as 'cp1252'") from None

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, mark: str | None) -> str | None:
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError("give one character, such as ';'")
        return mark

    @field_validator("reissues")
    @classmethod
    def _check_reissues(cls, pattern: str | None) -> str | None:
        try:
            if pattern and not {"part", "generation"} <= set(re.compile(pattern).groupindex):
                raise ValueError("the pattern needs the groups (?P<part>) and (?P<generation>)")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.questions and self.table != "responses":
            raise ValueError("`questions` is only for the responses table")
        if both := sorted(set(self.columns) & set(self.constants)):
            raise ValueError(f"{both[0]} is in both `columns` and `constants`: remove one")
        for name, ours in ("arm", ARMS), ("event", EVENTS):
            for theirs, value in self.values.get(name, {}).items():
                backwards = normalise_name(theirs) in ours and name == "event"
                if value and normalise_name(value) not in ours and (backwards or name == "arm"):
                    raise ValueError(
                        f"values.{name} maps the file's value to ours ({', '.join(ours)}), "
                        f'as in {{ "its name in the file" = "{ours[0]}" }}'
                    )
        return self


def _merge(preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    merged = dict(preset)
    for key, value in given.items():
        if isinstance(value, dict) and isinstance(preset.get(key), dict):
            merged[key] = _merge(preset[key], value)
        elif value is not None:
            merged[key] = value
    return merged


def superseded(paths: list[str], settings: ParseSettings) -> set[str]:
    """The paths for whose part of the log, such as an hour, there is a later generation."""
    if not settings.reissues:
        return set()
    found = {path: re.search(settings.reissues, PurePosixPath(path).name) for path in paths}
    issues = {path: (m["part"], m["generation"] or "") for path, m in found.items() if m}
    # Longer first, so that generation 10 follows generation 9.
    latest = dict(sorted(issues.values(), key=lambda issue: (len(issue[1]), issue[1])))
    return {path for path, (part, generation) in issues.items() if generation != latest[part]}


def is_data_file(name: str) -> bool:
    """False for markers, checksums, locks and unfinished downloads. All else is read or refused."""
    base = PurePosixPath(name).name.lower()
    return not (
        base.startswith((".", "~$", "_success", "_started_", "_committed_"))
        or base.endswith((".tmp", ".part", ".partial", ".crc", ".crdownload", ".gstmp"))
        or base in {"_metadata", "_common_metadata", "thumbs.db", "desktop.ini"}
    )
