"""What a split is: a clip's follows from its speaker, or else from its audio, so that it never changes.

Chance may leave a small corpus without some label in some split. The exceptions made then are kept
in a file in the corpus's folder, which later runs obey.
"""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from wakeheads.data.labels import FILLER
from wakeheads.data.lists import SPLITS
from wakeheads.errors import InputError, check_version
from wakeheads.formats.atomic import write_file
from wakeheads.formats.documents import read_json

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
EXCEPTIONS = "wakeheads_splits.json"
CYCLE = ("train", "dev", "train", "train", "test", "train", "train")  # About 70, 15 and 15%.

Split = Literal["train", "dev", "test"]


def split_of(name: str, number: int = 0) -> str:
    """The split of a speaker or a recording, or of the recording's part `number`. Parts take turns."""
    drawn = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])
    return CYCLE[(drawn + number) % len(CYCLE)]


class Clip(NamedTuple):
    """Part `number` of the recording with the digest `audio`. `chosen` is a split that the user has picked."""

    label: str
    speaker: str | None
    audio: str
    number: int = 0
    chosen: str | None = None

    @property
    def take(self) -> str:
        return f"{self.audio}:{self.number}"


class _Exceptions(msgspec.Struct):
    version: int = FORMAT_VERSION
    speakers: dict[str, Split] = {}
    by_take: dict[str, list[str]] = {}  # For a label, the speakers whose takes are in several splits.
    takes: dict[str, Split] = {}

    def split(self, clip: Clip) -> str:
        if clip.chosen:
            return clip.chosen
        if clip.speaker is None or clip.speaker in self.by_take.get(clip.label, ()):
            return self.takes.get(clip.take) or split_of(clip.audio, clip.number)
        return self.speakers.get(clip.speaker) or split_of(clip.speaker)

    def lacking(self, clips: Sequence[Clip]) -> list[Split]:
        filled = set(map(self.split, clips))
        return [split for split in ("train", "test", "dev") if split not in filled]

    def fill(self, clips: Sequence[Clip], unit: Literal["speaker", "take"]) -> None:
        """Give each split that has none of the clips one speaker or take of the split that has most."""
        moved = self.speakers if unit == "speaker" else self.takes
        for empty in self.lacking(clips):
            members = defaultdict(set)
            for clip in clips:
                if getattr(clip, unit) and not clip.chosen:
                    members[self.split(clip)].add(getattr(clip, unit))
            fullest = max((members[split] for split in SPLITS), key=len)
            if len(fullest) > 1:
                moved[min(fullest)] = empty


def assign_splits(clips: Sequence[Clip], folder: Path) -> list[str]:
    """Each clip's split. Every split gets some of every label."""
    path = folder / EXCEPTIONS
    exceptions = read_json(path, _Exceptions) if path.exists() else _Exceptions()
    check_version(path, exceptions.version, FORMAT_VERSION)
    before = msgspec.json.encode(exceptions)
    by_label: dict[str, list[Clip]] = defaultdict(list)
    for clip in clips:
        by_label[clip.label].append(clip)

    # A speaker may move only if no earlier run can have placed them, which takes a keyword in every split.
    keywords = [own for label, own in by_label.items() if label != FILLER]
    if not path.exists() and all(map(exceptions.lacking, keywords)):
        for own in by_label.values():
            if len({clip.speaker for clip in own}) >= len(SPLITS):
                exceptions.fill(own, "speaker")
    for label, own in by_label.items():
        if exceptions.lacking(own):
            exceptions.by_take[label] = sorted({clip.speaker for clip in own if clip.speaker})
            exceptions.fill(own, "take")
        if lacking := exceptions.lacking(own):
            cause = f"too few different recordings of {label} to give the {lacking[0]} split one"
            raise InputError(f"{folder}: {cause}; it takes three or more")
        if exceptions.by_take.get(label):
            log.warning("%s has too few speakers to keep apart, so the test will not show how others fare", label)

    if (after := msgspec.json.encode(exceptions)) != before:
        try:
            write_file(path, msgspec.json.format(after))
        except OSError as error:
            cause = f"cannot be written ({error.strerror}), and so small a corpus needs it to keep its splits"
            raise InputError(f"{path}: {cause}; prepare a copy in a folder of your own") from None
        log.info("wrote %s; keep it with the recordings, so that their splits stay the same", path)
    return [exceptions.split(clip) for clip in clips]
