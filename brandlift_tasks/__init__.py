"""Measure what online ads cause: `estimate_lift` for experiments, `attribute` for auction logs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from brandlift_tasks.errors import BrandliftError

if TYPE_CHECKING:
    from brandlift_tasks.attribution import attribute
    from brandlift_tasks.lift import estimate_lift

__all__ = ["BrandliftError", "attribute", "estimate_lift"]

_HOMES = {"estimate_lift": "lift", "attribute": "attribution"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `brandlift --help` and DAG parsing do not load pandas.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
