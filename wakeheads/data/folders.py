"""Plain folders of audio as utterances: a folder for each keyword, and some for everything else."""

import hashlib
import logging
import os
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wakeheads.data.audio import Source, loudest_channel, own_rate, read_blocks
from wakeheads.data.bad_audio import BadAudio
from wakeheads.data.identity import file_digest
from wakeheads.data.labels import FILLER, canonical, names_no_keyword
from wakeheads.data.lists import DataList, Utterance
from wakeheads.data.splits import Clip
from wakeheads.data.takes import cut_takes
from wakeheads.errors import InputError, some_of
from wakeheads.parallel import progress, thread_map

log = logging.getLogger(__name__)

LOSSLESS_SUFFIXES = {".wav", ".wave", ".w64", ".rf64", ".flac", ".aif", ".aiff", ".aifc", ".au", ".snd", ".sph", ".wv"}
AUDIO_SUFFIXES = LOSSLESS_SUFFIXES | {".mp3", ".mp2", ".ogg", ".oga", ".opus", ".m4a", ".m4b", ".mp4", ".mov", ".aac"}
AUDIO_SUFFIXES |= {".caf", ".mka", ".mkv", ".webm", ".weba", ".wma", ".amr", ".3gp", ".3gpp", ".ape"}
TEXT_SUFFIXES = {"", ".txt", ".md", ".json", ".csv", ".tsv", ".list", ".yaml", ".ini", ".db"}

SPLIT_FOLDERS = {"train": "train", "dev": "dev", "val": "dev", "valid": "dev", "validation": "dev", "test": "test"}
COPY_MARK = re.compile(r"(_?\d+|_COPY|_NEW|_OLD|_MORE)+(?=>)")  # As in `go (1)` and `go - Copy`.

LONGEST_FILLER_SECONDS, FILLER_PIECE_SECONDS = 30, 10
MAX_KEY_CHARACTERS = 80


class Found(NamedTuple):
    """An utterance, and either what decides its split or why its audio cannot be read."""

    utterance: Utterance
    clip: Clip | None
    problem: str | None = None


class _Place(NamedTuple):
    """What a file's path says of it. `folder` names its label, and `split` is one that the user chose."""

    folder: str
    speaker: str | None
    split: str | None


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX", "__pycache__"))


def _all_files(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        found += [Path(parent, name) for name in names if not _is_hidden(name)]
    return sorted(found)


def audio_files(folder: Path) -> list[Path]:
    """At any depth. Files that are neither audio nor text by their names are left out aloud."""
    files = _all_files(folder)
    if others := [str(path) for path in files if path.suffix.lower() not in AUDIO_SUFFIXES | TEXT_SUFFIXES]:
        log.warning("left out %d file(s) whose names are not those of audio: %s", len(others), some_of(others))
    return [path for path in files if path.suffix.lower() in AUDIO_SUFFIXES]


def _keys(root: Path, files: Sequence[Path]) -> list[str]:
    keys: dict[str, str] = {}
    for path in files:
        name = unicodedata.normalize("NFC", "_".join(path.relative_to(root).with_suffix("").parts))
        key = re.sub(r"[^\w.-]+|\.\.+", "_", name)[-MAX_KEY_CHARACTERS:]
        if key.casefold() in keys:
            key += "_" + hashlib.sha256(bytes(path.relative_to(root))).hexdigest()[:8]
        keys[key.casefold()] = key
    return list(keys.values())


def list_of_files(folder: Path, txt: str = FILLER) -> DataList:
    """Every audio file under a folder, whole."""
    root = folder.resolve()
    if not (files := audio_files(root)):
        raise InputError(f"{folder}: has no audio files; name a folder or a list of some")
    keys = _keys(root, files)
    return DataList(folder, [Utterance(key, txt, wav=str(path)) for key, path in zip(keys, files, strict=True)])


def read_folder_list(root: Path) -> DataList:
    """What `prepare` finds, in one list. A file that cannot be read is one row, for its reader to report."""
    return DataList(root, [found.utterance for found in find_utterances(root)])


def find_utterances(root: Path, workers: int = 0) -> list[Found]:
    """A keyword's file gives one for each take in it, and a long filler one for each piece."""
    root = root.resolve()
    files = audio_files(root)
    places = _places(root, files)
    if loose := [path.name for path, place in places.items() if not place.folder]:
        remedy = "move each into its keyword's folder, or into a folder named `other`"
        raise InputError(f"{root}: no folder gives a label to {len(loose)} audio file(s): {some_of(loose)}; {remedy}")
    labels = _folder_labels(root, {place.folder for place in places.values()})

    def read(key_and_path: tuple[str, Path]) -> list[Found]:
        key, path = key_and_path
        place = places[path]
        return _parts(Utterance(key, labels[place.folder], wav=str(path), spk=place.speaker), place.split)

    found = []
    with progress("read audio", len(files), "file") as bar:
        for parts in thread_map(read, zip(_keys(root, files), files, strict=True), workers):
            found += parts
            bar.update()
    return found


def _places(root: Path, files: Sequence[Path]) -> dict[Path, _Place]:
    """The layout is label/split/speaker/file or split/label/speaker/file. Split and speaker may be left out."""
    tops = {SPLIT_FOLDERS.get(path.relative_to(root).parts[0].lower()) for path in files}
    splits_come_first = "train" in tops and bool(tops & {"dev", "test"})
    places = {}
    for path in files:
        folders = list(path.relative_to(root).parts[:-1])
        split = _take_split(folders) if splits_come_first else None
        folder = folders.pop(0) if folders else ""
        split = split or _take_split(folders)
        places[path] = _Place(folder, _speaker(folders, path.name), split)
    return places


def _take_split(folders: list[str]) -> str | None:
    """Removes the first folder, if it names a split."""
    return SPLIT_FOLDERS[folders.pop(0).lower()] if folders and folders[0].lower() in SPLIT_FOLDERS else None


def _speaker(folders: Sequence[str], file_name: str) -> str | None:
    """A subfolder is a speaker, and so is a name before `_nohash_`, as in Speech Commands."""
    if folders:
        return unicodedata.normalize("NFC", folders[0])
    speaker, mark, _ = file_name.partition("_nohash_")
    return speaker if mark else None


def _folder_labels(root: Path, folders: set[str]) -> dict[str, str]:
    names = {folder: str(canonical(f"<{folder}>")) for folder in sorted(folders)}
    negated = {f"<{no}_{name[1:]}" for name in names.values() for no in ("NOT", "NON")}
    labels = {folder: FILLER if names_no_keyword(name) or name in negated else name for folder, name in names.items()}
    for folder, label in labels.items():
        original = COPY_MARK.sub("", label)
        if original != label and original in labels.values():
            remedy = "move its files into that keyword's folder, or give it a name of its own"
            raise InputError(f"{root / folder}: may hold more of {original}, or another keyword; {remedy}")
    return labels


def _parts(whole: Utterance, chosen: str | None) -> list[Found]:
    try:
        digest, rate, spans = _listen(str(whole.wav), is_filler=whole.txt == FILLER)
    except BadAudio as reason:
        return [Found(whole, None, f"{whole.wav} ({reason})")]
    speaker, parts = str(whole.spk).casefold() if whole.spk else None, []
    for number, (start, end) in enumerate(spans):
        part = Utterance(whole.key, whole.txt, (end - start) / rate, whole.wav, spk=whole.spk)
        if len(spans) > 1:
            part.key, part.start, part.end = f"{whole.key}.part{number + 1}", start / rate, end / rate
        parts.append(Found(part, Clip(str(whole.txt), speaker, digest, number, chosen)))
    return parts


def _listen(path: str, is_filler: bool) -> tuple[str, int, list[tuple[int, int]]]:
    """A digest of a file's audio, its rate, and its utterances in samples."""
    source = Source(path, channel=None)
    rate, digest, size, kept = own_rate(source), hashlib.sha256(), 0, []
    for block in read_blocks(source, rate):
        digest.update(block.tobytes())
        size += len(block)
        if not is_filler:
            kept.append(block)
    if is_filler:
        pieces = size // (FILLER_PIECE_SECONDS * rate) if size > LONGEST_FILLER_SECONDS * rate else 1
        spans = list(pairwise([*(piece * FILLER_PIECE_SECONDS * rate for piece in range(pieces)), size]))
    else:
        spans = cut_takes(loudest_channel(np.concatenate(kept)), rate)
    # A lossy file's samples depend on the decoder's version, and a split must not.
    audio = digest.hexdigest()[:32] if Path(path).suffix.lower() in LOSSLESS_SUFFIXES else file_digest(path)
    return audio, rate, spans if len(spans) > 1 else [(0, size)]
