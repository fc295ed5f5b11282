"""The one exception that stands for a fault in what the user supplied."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

MAX_NAMED = 20


class InputError(Exception):
    """Its message names the file, the cause and the remedy; the command line prints nothing else."""


def some_of(names: Sequence[str], separator: str = ", ") -> str:
    """The first few names and a count of the rest."""
    rest = f"{separator}and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return separator.join(names[:MAX_NAMED]) + rest


def check_version(path: Path, found: object, supported: int) -> None:
    if not isinstance(found, int) or found > supported:
        raise InputError(f"{path}: has format version {found}, newer than this release reads; upgrade wakeheads")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"{error.name} is not installed; in a checkout, run: pip install '.[{extra}]'") from None


def explain_json(error: Exception) -> str:
    remedy = "write each backslash twice, or use /" if "escape" in str(error) else "correct the syntax"
    return f"not valid JSON ({str(error).removeprefix('JSON is malformed: ')}); {remedy}"
