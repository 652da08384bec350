"""A workspace: brandlift.toml, the study files, and the calendar that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from brandlift_tasks.config.alerts import Alerts
from brandlift_tasks.config.reading import Duration, Model, read_toml, validate
from brandlift_tasks.config.sources import TABLES, Source
from brandlift_tasks.config.studies import STUDY_MODELS, Kind, Study
from brandlift_tasks.errors import ConfigError, suggest
from brandlift_tasks.store.files import Store

SETTINGS_FILE = "brandlift.toml"


class Settings(Model):
    timezone: str = "UTC"
    store: str = "store"
    shards: int | None = Field(None, ge=1, le=256)
    start_after: Duration = "2h"
    marker_timeout: Duration = "6h"
    keep_work: Duration = "7d"
    sources: dict[str, Source] = {}
    defaults: dict[str, Any] = {}
    alerts: Alerts = Alerts()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone. Use one like Europe/Paris") from None
        return name

    @field_validator("defaults")
    @classmethod
    def _known_defaults(cls, defaults: dict[str, Any]) -> dict[str, Any]:
        known = {key for model in STUDY_MODELS.values() for key in model.model_fields}
        for key in defaults.keys() - known:
            raise ValueError(f"unknown key {key!r}. {suggest(key, sorted(known))}")
        return defaults

    @model_validator(mode="before")
    @classmethod
    def _complete_sources(cls, data: dict[str, Any]) -> dict[str, Any]:
        """A source named after a table needs neither `table` nor `path`."""
        sources = data.get("sources")
        for name, source in sources.items() if isinstance(sources, dict) else ():
            if isinstance(source, dict):
                source.setdefault("path", f"landing/{name}")
                if name in TABLES:
                    source.setdefault("table", name)
        return data


@dataclass(frozen=True)
class BrokenStudy:
    """A study file that cannot be used. It stops no other study."""

    kind: Kind
    error: str


class Workspace:
    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).resolve()
        file = self.root / SETTINGS_FILE
        if not file.is_file() and not (self.root / "studies").is_dir():
            raise ConfigError(
                f"{self.root} is not a workspace: it has no {SETTINGS_FILE} and no studies "
                "folder. Name one with -w, or make one with `brandlift init`."
            )
        data = read_toml(file, SETTINGS_FILE) if file.is_file() else {}
        self.settings = validate(Settings, data, SETTINGS_FILE)
        self.zone = ZoneInfo(self.settings.timezone)

    @cached_property
    def store(self) -> Store:
        return Store(self.locate(self.settings.store))

    def locate(self, path: str) -> str:
        """A URL as it is; a path from the workspace's root."""
        return path.rstrip("/") if "://" in path else str(self.root / Path(path).expanduser())

    @cached_property
    def sources(self) -> dict[str, Source]:
        """The configured sources, and landing/TABLE for each table that none is named after."""
        implied = {
            table: Source.model_validate({"table": table, "path": f"landing/{table}"})
            for table in TABLES
        }
        return {
            name: source.model_copy(update={"timezone": source.timezone or self.settings.timezone})
            for name, source in (implied | self.settings.sources).items()
        }

    def studies(self, names: Sequence[str] = ()) -> dict[str, Study | BrokenStudy]:
        """The named studies, or all of them."""
        paths = {
            path.stem: path
            for path in sorted((self.root / "studies").glob("[!.]*"))
            if path.suffix.lower() == ".toml"
        }
        for name in set(names) - paths.keys():
            raise ConfigError(f"There is no studies/{name}.toml. {suggest(name, paths)}")
        return {name: self._read_study(paths[name]) for name in sorted(set(names) or paths)}

    def due(
        self, kind: Kind, day: date, names: Sequence[str] = ()
    ) -> dict[str, Study | BrokenStudy]:
        """The studies that a run must account for. A broken file may be live, so it counts."""
        return {
            name: study
            for name, study in self.studies(names).items()
            if study.kind == kind and (isinstance(study, BrokenStudy) or study.is_live(day))
        }

    def _read_study(self, path: Path) -> Study | BrokenStudy:
        label = f"studies/{path.name}"
        kind: Kind = "lift"
        try:
            data = read_toml(path, label)
            written = data.get("kind", "lift")
            if written not in tuple(STUDY_MODELS):
                raise ConfigError(f"{label}: unknown kind. {suggest(str(written), STUDY_MODELS)}")
            kind = written
            model = STUDY_MODELS[kind]
            defaults = {k: v for k, v in self.settings.defaults.items() if k in model.model_fields}
            for key in {"filters", "thresholds"} & defaults.keys() & data.keys():
                if isinstance(data[key], dict) and isinstance(defaults[key], dict):
                    data[key] = defaults[key] | data[key]
            study = validate(model, defaults | data, label)
            for name in set(study.sources) - self.sources.keys():
                raise ConfigError(f"{label}: no source {name!r}. {suggest(name, self.sources)}")
        except ConfigError as error:
            return BrokenStudy(kind, str(error))
        except OSError as error:
            return BrokenStudy(kind, f"{label} cannot be opened: {error.strerror}.")
        return study

    def start_of(self, day: date) -> datetime:
        """When a day begins in the workspace's zone, as the naive UTC time that the store uses."""
        return datetime.combine(day, time(), self.zone).astimezone(UTC).replace(tzinfo=None)

    def end_of(self, day: date) -> datetime:
        return self.start_of(day + timedelta(days=1))

    def yesterday(self) -> date:
        return datetime.now(self.zone).date() - timedelta(days=1)

    def require_over(self, day: date) -> None:
        if day > self.yesterday():
            raise ConfigError(
                f"{day} is not over in {self.zone.key}. The latest day that can be analysed is "
                f"{self.yesterday()}."
            )
