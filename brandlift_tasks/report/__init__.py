"""Pages for the Airflow UI, and the same study page as one file to send."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from brandlift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from brandlift_tasks.attribution import AttributionResult
    from brandlift_tasks.lift import LiftResult
    from brandlift_tasks.lift.spec import StudyDesign

__all__ = ["write_report"]


def write_report(
    result: LiftResult | AttributionResult,
    path: Path | str,
    *,
    title: str | None = None,
    design: StudyDesign | None = None,
) -> None:
    """Write a result as one HTML file, which holds no script and loads nothing.

    Args:
        result: From `estimate_lift` or `attribute`.
        path: The file to write; its name ends in .html.
        title: The report's heading.
        design: How a lift study's controls were chosen. Without it, the report says that its
            figures are causal only if they were randomized.
    """
    from brandlift_tasks.report.page import page_of_result
    from brandlift_tasks.report.render import write_study

    write_study(page_of_result(result, title, design), report_path(path))


def report_path(path: Path | str) -> Path:
    """Demanding the suffix keeps a slip of the hand from replacing a data file."""
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"Cannot write {path}: end its name in .html.")
    if not path.parent.is_dir():
        raise ConfigError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")
    return path
