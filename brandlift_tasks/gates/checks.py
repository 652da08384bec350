"""The checks that the suites define, and what a gate found for one study."""

import json
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from brandlift_tasks.resources import EXPECTATIONS


class Check(BaseModel):
    """One named limit. A study file can change its threshold, or waive it."""

    name: str
    suite: str
    measure: str
    threshold: float
    fix: str
    randomized_only: bool = False
    # Measured once for the audience, whatever the question.
    whole_study: bool = False


class Measurement(BaseModel):
    """What a stage saw of one study, or of one of its questions, for the gate that follows."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    question: str | None = None
    values: dict[str, float] = {}
    details: dict[str, str] = {}

    def set(self, check: str, value: float, detail: str = "", p_value: float | None = None) -> None:
        self.values[check] = value
        self.details[check] = detail
        if p_value is not None:
            self.values[f"{check}_p"] = p_value

    def count(self, check: str, problems: list[str]) -> None:
        more = f"; and {len(problems) - 3} more" if len(problems) > 3 else ""
        self.set(check, len(problems), "; ".join(p.rstrip(".") for p in problems[:3]) + more)


class Finding(BaseModel):
    """One check's verdict. `expected` is the most that the deciding rule allows."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    gate: str
    check: str
    question: str | None = None
    result: Literal["passed", "warned", "blocked", "waived"]
    observed: float
    expected: float
    detail: str = ""
    waiver: str = ""

    def describe(self) -> str:
        check = all_checks()[self.check]
        subject = f"{self.check} ({self.question})" if self.question else self.check
        detail = f" ({self.detail})" if self.detail else ""
        advice = f"Waived: {self.waiver}" if self.result == "waived" else check.fix
        return (
            f"{subject}: {check.measure} is {self.observed:.4g}, "
            f"expected at most {self.expected:.4g}{detail}. {advice}"
        )


def read_suite(name: str) -> dict[str, Any]:
    return json.loads((EXPECTATIONS / f"{name}.json").read_bytes())


@cache
def all_checks() -> dict[str, Check]:
    return {
        name: Check(name=name, suite=path.stem, **fields)
        for path in sorted(EXPECTATIONS.glob("*.json"))
        for name, fields in read_suite(path.stem)["meta"]["checks"].items()
    }
