"""A Python file of the user's own, run only because they named it."""

import runpy
import sys
from pathlib import Path
from typing import Any

_LAST_RUNS: dict[tuple[Path, bytes], dict[str, Any]] = {}


def run_user_file(path: Path, again: bool = False) -> dict[str, Any]:
    """The names that the file defines. Unless it has changed or `again` is set, its last run serves."""
    path = path.resolve()
    key = (path, path.read_bytes())
    if again or key not in _LAST_RUNS:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # It may import its neighbours, as a script may.
        _LAST_RUNS[key] = runpy.run_path(str(path))
    return _LAST_RUNS[key]
