"""Adding your own statistics, variants, losses and classifiers beside the paper's."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from wakeheads.errors import InputError
from wakeheads.formats.user_code import run_user_file
from wakeheads.heads.estimators import CLASSIFIERS, check_estimator
from wakeheads.heads.features import PAPER_STATISTICS, PAPER_VARIANTS, STATISTICS, VARIANTS, Features, Statistic
from wakeheads.heads.losses import LOSSES, PAPER_LOSSES, Loss
from wakeheads.heads.slopes import slope_table

OTHER_ROWS = ("baseline", "fit", "fit-small", "verifier")  # Of a sweep's tables, where a variant's name stands.


class HeadChoice(NamedTuple):
    """`loss` names a loss or a classifier."""

    variant: str
    loss: str
    seed: int


def add_statistic(name: str, statistic: Statistic) -> None:
    """`statistic(h, p)` takes (n, 2K+1, H) windows and their (n, 1) posteriors, and gives (n, size)."""
    _check_name(name, PAPER_STATISTICS)
    STATISTICS[name] = statistic


def add_variant(name: str, statistics: Sequence[str]) -> None:
    """A head's features: these statistics, joined in this order."""
    _check_name(name, [*PAPER_VARIANTS, *OTHER_ROWS], VARIANTS)
    names = (statistics,) if isinstance(statistics, str) else tuple(statistics)
    if not names or len(set(names)) < len(names) or not set(names) <= set(STATISTICS):
        raise InputError(f"the variant {name} is {list(names)}; name some of {', '.join(STATISTICS)}, each once")
    VARIANTS[name] = names


def add_loss(name: str, loss: Loss) -> None:
    """`loss(m)` or `loss(m, y)` gives, in NumPy, the loss at each margin m = y·f. Its slope is found for you."""
    _check_name(name, [*PAPER_LOSSES, *CLASSIFIERS], LOSSES)
    slope_table(loss)  # Refuses now what training would refuse later.
    LOSSES[name] = loss


def add_classifier(name: str, classifier: Any) -> None:
    """An unfitted scikit-learn-style classifier, to be named wherever a loss is."""
    _check_name(name, list(LOSSES), CLASSIFIERS)
    check_estimator(classifier)
    CLASSIFIERS[name] = classifier


def _check_name(name: str, reserved: Sequence[str], added: Iterable[str] = ()) -> None:
    """Names become parts of file names, without their dots. Adding a name again replaces it, as in a notebook."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][\w.+-]{0,39}", name):
        raise InputError(f"{name!r} cannot be a name; use up to 40 letters, digits and . _ + -")
    for other in [*reserved, *(other for other in added if other != name)]:
        if other.replace(".", "").casefold() == name.replace(".", "").casefold():
            raise InputError(f"the name {name} is taken by {other}; choose another")


@contextmanager
def extended(paths: Iterable[str | PathLike]) -> Iterator[None]:
    """Runs the user's own Python files. What they add lasts as long as the block."""
    tables: list[dict[str, Any]] = [STATISTICS, VARIANTS, LOSSES, CLASSIFIERS]
    before = [dict(table) for table in tables]
    try:
        for path in map(Path, paths):
            try:
                run_user_file(path, again=True)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
        yield
    finally:
        for table, entries in zip(tables, before, strict=True):
            table.clear()
            table.update(entries)


def loss_or_classifier(name: str) -> Any:
    known = LOSSES | CLASSIFIERS
    if name not in known:
        raise InputError(f"{name!r} is not a loss or a classifier; choose from {', '.join(known)}, or add it")
    return known[name]


def check_choice(variant: str, loss: str) -> None:
    Features.of(variant)
    loss_or_classifier(loss)
