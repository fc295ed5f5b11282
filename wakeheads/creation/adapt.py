"""`adapt`: a detector file and folders of its mistakes, to a better file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wakeheads.creation.corrections import Corrector
from wakeheads.creation.finished import as_detector, keywords_of
from wakeheads.creation.learner import Learner
from wakeheads.creation.method import Method
from wakeheads.creation.pretrained import home, read_pretrained
from wakeheads.data.audio import durations, read_recording
from wakeheads.data.folders import list_of_files
from wakeheads.data.keywords import canonical
from wakeheads.errors import InputError
from wakeheads.formats.atomic import refuse_to_overwrite
from wakeheads.heads.verifier.whisper import RATE, runner
from wakeheads.stream.detector_file import read_detector, write_detector

MAX_CLIPS, MAX_MINUTES = 500, 30


@dataclass(frozen=True)
class Change:
    """Counts of the given clips, before and after. They were learnt from, so new ones will do less well."""

    keyword: str
    false_wakes: tuple[int, int]
    missed: tuple[int, int]

    def __str__(self) -> str:
        false_wakes, missed = ("{} before, {} now".format(*counts) for counts in (self.false_wakes, self.missed))
        return f"{self.keyword}: on the clips given, false wakes: {false_wakes}; missed: {missed}."


def adapt(
    model: str | Path,
    out_model: str | Path,
    *,
    false_wakes: str | Path | None = None,
    missed: str | Path | None = None,
    keyword: str | None = None,
    encoder: str | Path | None = None,
    workers: int = 0,
) -> list[Change]:
    """Write a corrected copy of a detector that `create` made. Each clip in `missed` holds `keyword` once."""
    if not false_wakes and not missed:
        raise InputError("there is nothing to learn from; pass --false_wakes, --missed or both")
    refuse_to_overwrite(Path(out_model), Path(model))
    file = read_detector(model)
    negatives, positives = (_read_clips(Path(folder)) if folder else [] for folder in (false_wakes, missed))
    missed_keyword = _missed_keyword([head.name for head in file.heads], keyword) if positives else None
    always_on, stored = read_pretrained(Path(encoder) if encoder else None, workers)
    keywords = keywords_of(file, always_on)
    if keywords is None:
        remedy = "pass its --encoder; for a detector from `export`, add the clips to your lists and run `fit` again"
        raise InputError(f"{model}: was not made by `create` with this encoder; {remedy}")
    learner = Learner(always_on, runner(file.verifier) if file.verifier else None, stored.background, Method(), workers)
    corrector = Corrector(learner, home())

    corrected, changes = [], []
    for old in keywords:
        own_positives = positives if old.phrase == missed_keyword else []
        new = corrector.corrected(old, own_positives, negatives)
        wrong_wakes = corrector.wakes(old, negatives), corrector.wakes(new, negatives)
        misses = [len(own_positives) - corrector.wakes(version, own_positives) for version in (old, new)]
        corrected.append(new)
        changes.append(Change(old.phrase, wrong_wakes, (misses[0], misses[1])))
    write_detector(out_model, as_detector(corrected, always_on, file.verifier))
    return changes


def _read_clips(folder: Path) -> list[np.ndarray]:
    """With a pause after each, since a saved clip ends where the detector decided."""
    data = list_of_files(folder)
    if len(data) > MAX_CLIPS or durations(data).sum() > MAX_MINUTES * 60:
        cause = f"holds over {MAX_CLIPS} clips or {MAX_MINUTES} minutes"
        raise InputError(f"{folder}: {cause}; give so much to `create`, as --background or --recordings")
    return [np.pad(read_recording(data.audio_path(row), RATE), (0, RATE // 2)) for row in data.utterances]


def _missed_keyword(keywords: Sequence[str], named: str | None) -> str:
    matches = [own for own in keywords if named is None or canonical(f"<{own}>") == canonical(f"<{named}>")]
    if len(matches) != 1:
        raise InputError(f"say which phrase was missed, with --keyword and one of: {', '.join(keywords)}")
    return matches[0]
