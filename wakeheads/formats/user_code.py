"""A Python file of the user's own, run only because they named it."""

import runpy
import sys
from functools import cache
from pathlib import Path
from typing import Any


def run_user_file(path: Path) -> dict[str, Any]:
    """The names that the file defines. It runs once, however often it is named, and again if it has changed."""
    return _run(path.resolve(), path.read_bytes())


@cache
def _run(path: Path, content: bytes) -> dict[str, Any]:
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # It may import its neighbours, as a script may.
    return runpy.run_path(str(path))
