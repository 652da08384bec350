"""Where the DAG files, the UI plugin, the suites and the runbook are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries these inside the package; a checkout has them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "dags").is_dir() else _PACKAGE.parent

DAGS = _ROOT / "dags"
PLUGINS = _ROOT / "plugins"
EXPECTATIONS = _ROOT / "expectations"
RUNBOOK = _ROOT / "docs" / "runbook.md"
