"""Brand lift from experiments, after "Methods for Measuring Brand Lift of Online Ads"."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from brandlift_tasks.lift.planning import responses_needed
from brandlift_tasks.lift.spec import LiftSpec, Look

if TYPE_CHECKING:
    from brandlift_tasks.lift.api import estimate_lift
    from brandlift_tasks.lift.cells import Cells
    from brandlift_tasks.lift.pooling import group_users
    from brandlift_tasks.lift.stages import (
        Extrapolation,
        LiftResult,
        RespondentFit,
        bootstrap,
        extrapolate,
        fit_respondents,
    )

__all__ = [
    "Cells",
    "Extrapolation",
    "LiftResult",
    "LiftSpec",
    "Look",
    "RespondentFit",
    "bootstrap",
    "estimate_lift",
    "extrapolate",
    "fit_respondents",
    "group_users",
    "responses_needed",
]

_HOMES = {"estimate_lift": "api", "Cells": "cells", "group_users": "pooling"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that checking a study's settings does not load pandas.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'stages')}"), name)
