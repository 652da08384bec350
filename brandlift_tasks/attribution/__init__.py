"""Attribution from auction logs: "Near Impressions for Observational Causal Ad Impact"."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from brandlift_tasks.attribution.spec import DEFAULT_THRESHOLDS, HEADLINE, METHODS, AttributionSpec

if TYPE_CHECKING:
    from brandlift_tasks.attribution.estimate import attribute
    from brandlift_tasks.attribution.result import AttributionResult
    from brandlift_tasks.attribution.summary import summarise_log

__all__ = [
    "DEFAULT_THRESHOLDS",
    "HEADLINE",
    "METHODS",
    "AttributionResult",
    "AttributionSpec",
    "attribute",
    "summarise_log",
]

_MODULES = {"attribute": "estimate", "AttributionResult": "result", "summarise_log": "summary"}


def __getattr__(name: str) -> Any:
    # Study files are checked against the spec without loading pandas or DuckDB.
    if name in _MODULES:
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)
    raise AttributeError(name)
