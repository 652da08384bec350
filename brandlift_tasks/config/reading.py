"""TOML into models, with errors that name the file, the key and the fix."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from brandlift_tasks.durations import parse_duration
from brandlift_tasks.errors import ConfigError, suggest

ModelT = TypeVar("ModelT", bound=BaseModel)


def _checked_duration(text: str) -> str:
    parse_duration(text)
    return text


Duration = Annotated[str, AfterValidator(_checked_duration)]


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )


def read_toml(path: Path, label: str) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ConfigError(
            f"{label} is not valid TOML: {error}. Correct it and save it as UTF-8."
        ) from None


def validate(model: type[ModelT], data: dict[str, Any], label: str) -> ModelT:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(model, problem) for problem in error.errors())
        raise ConfigError(f"{label}: {' '.join(problems)}") from None


def _explain(model: type[BaseModel], problem: Any) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        *parents, name = problem["loc"]
        return f"Unknown key {key!r}. {suggest(name, _model_at(model, parents).model_fields)}"
    if problem["type"] == "missing":
        return f"The key {key!r} is missing. Add it."
    if problem["type"] == "tuple_type":
        return f"{key}: write a list, in square brackets."
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    stop = "" if message.endswith("?") else "."
    return f"{key}: {message}{stop}" if key else f"{message}{stop}"


def _model_at(model: type[BaseModel], keys: list[Any]) -> type[BaseModel]:
    for key in keys:
        if key in model.model_fields:
            model = next(_models_in(model.model_fields[key].annotation), model)
    return model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
