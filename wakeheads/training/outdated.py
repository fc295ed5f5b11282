"""An experiment's folder shows only the trainings of its latest run. Others took hours, so none is deleted."""

import logging
from collections.abc import Collection
from pathlib import Path

log = logging.getLogger(__name__)

OUTDATED = "outdated"


def keep_only(folder: Path, names: Collection[str]) -> None:
    """Move the other subfolders to `outdated` beside `folder`, and fetch back any of `names` that is there."""
    outdated = folder.with_name(OUTDATED)
    for training in sorted(folder.glob("*/")):
        if training.name not in names:
            outdated.mkdir(exist_ok=True)
            training.rename(outdated / training.name)
            log.info("moved %s to %s: it is of other code, settings or seeds", training, outdated)
    for name in names:
        if (outdated / name).is_dir():
            folder.mkdir(exist_ok=True)
            (outdated / name).rename(folder / name)
