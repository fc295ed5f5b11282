"""wekws lists and a dictionary from a corpus as downloaded, or from plain folders of audio."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from wakeheads.data.audio import BadAudio, Source, UnreadableAudio, audio_seconds, report_skipped
from wakeheads.data.keywords import FILLER, canonical, format_dictionary
from wakeheads.data.lists import SPLITS, Utterance, format_list
from wakeheads.errors import InputError
from wakeheads.formats.atomic import write_file
from wakeheads.formats.documents import local_path, read_json
from wakeheads.parallel import progress

SNIPS_FOLDER = "hey_snips_research_6k_en_train_eval_clean_ter"
MOBVOI_AUDIO, MOBVOI_INDEX = "mobvoi_hotword_dataset", "mobvoi_hotword_dataset_resources"
MOBVOI_KEYWORDS = ("<HI_XIAOWEN>", "<NIHAO_WENWEN>")


@dataclass
class Corpus:
    keywords: Sequence[str]
    splits: dict[str, list[Utterance]] = field(default_factory=lambda: {split: [] for split in SPLITS})

    def files(self) -> dict[str, str]:
        """The text of the three lists and the dictionary, by relative path."""
        lists = {f"{split}.list": format_list(utterances) for split, utterances in self.splits.items()}
        return lists | {f"dict/{name}": text for name, text in format_dictionary(self.keywords).items()}

    def write(self, folder: Path) -> None:
        for name, text in self.files().items():
            write_file(folder / name, text)

    def measure(self, skip_unreadable: bool) -> None:
        """Take each duration from the audio's header, as wekws does."""
        problems = []
        with progress("measure audio", sum(map(len, self.splits.values())), "clip") as bar:
            for split, utterances in self.splits.items():
                for utterance in utterances:
                    try:
                        utterance.duration = audio_seconds(Source(utterance.wav or ""))
                    except BadAudio as reason:
                        problems.append(f"{utterance.wav} ({reason})")
                    bar.update()
                self.splits[split] = [utterance for utterance in utterances if utterance.duration is not None]
        if problems and not skip_unreadable:
            raise UnreadableAudio(problems)
        report_skipped(problems)


class _SnipsRow(Struct):
    id: str
    is_hotword: bool
    duration: float
    audio_file_path: str
    worker_id: str | int | None = None


class _MobvoiRow(Struct):
    utt_id: str
    keyword_id: int
    speaker_id: str | int | None = None


def _holding(folders: Sequence[Path], marker: str) -> Path:
    """Archives unpack one level deeper or not, depending on the tool."""
    for folder in folders:
        if (folder / marker).exists():
            return folder
    raise InputError(f"{folders[0]}: has no {marker}; name the folder that the corpus was unpacked into")


def read_snips(folder: Path) -> Corpus:
    root, corpus = _holding([folder / SNIPS_FOLDER, folder], "train.json").resolve(), Corpus(["<HEY_SNIPS>"])
    for split, utterances in corpus.splits.items():
        for row in read_json(root / f"{split}.json", list[_SnipsRow]):
            if row.duration > 0:
                text = corpus.keywords[0] if row.is_hotword else FILLER
                wav = root / local_path(row.audio_file_path)
                utterances.append(Utterance(row.id, text, wav=str(wav), spk=row.worker_id))
    return corpus


def read_mobvoi(folder: Path) -> Corpus:
    root = _holding([folder, folder.resolve().parent], MOBVOI_INDEX).resolve()
    corpus = Corpus(MOBVOI_KEYWORDS)
    labels = {-1: FILLER, **dict(enumerate(MOBVOI_KEYWORDS))}
    for split, utterances in corpus.splits.items():
        for index in (root / MOBVOI_INDEX / f"{side}_{split}.json" for side in "pn"):
            for row in read_json(index, list[_MobvoiRow]):
                if row.keyword_id not in labels:
                    raise InputError(f"{index}: {row.utt_id} has keyword_id {row.keyword_id}; it must be 0, 1 or -1")
                wav = os.path.join(root, MOBVOI_AUDIO, f"{row.utt_id}.wav")
                utterances.append(Utterance(row.utt_id, labels[row.keyword_id], wav=wav, spk=row.speaker_id))
    return corpus


AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff"}
UNSUPPORTED_AUDIO_SUFFIXES = {".m4a", ".aac", ".mp4", ".wma", ".webm", ".amr", ".3gp"}  # Named as unreadable.
FILLER_FOLDERS = {FILLER, "<OTHER>", "<OTHERS>", "<NEGATIVE>", "<NEGATIVES>", "<BACKGROUND>", "<NOISE>"}
SPLIT_SHARES = {"train": 0.7, "dev": 0.15, "test": 0.15}


def audio_files(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() in AUDIO_SUFFIXES | UNSUPPORTED_AUDIO_SUFFIXES)


def read_folders(root: Path) -> Corpus:
    """A folder for each keyword and one named `other`. A subfolder, or a name before `_nohash_`, is a speaker."""
    root, keys = root.resolve(), set()
    utterances: list[Utterance] = []
    for folder in sorted(path for path in root.iterdir() if path.is_dir() and not path.name.startswith((".", "__"))):
        label = canonical(f"<{folder.name}>")
        for path in audio_files(folder):
            parts = path.relative_to(folder).parts
            speaker = (
                parts[0] if len(parts) > 1 else path.name.partition("_nohash_")[0] if "_nohash_" in path.name else None
            )
            key = stem = re.sub(r"[^\w.-]+", "_", "_".join(path.relative_to(root).with_suffix("").parts))[-80:]
            if key.casefold() in keys:
                key = f"{stem}_{len(utterances)}"
            keys.add(key.casefold())
            utterances.append(Utterance(key, FILLER if label in FILLER_FOLDERS else label, wav=str(path), spk=speaker))
    labels = list(dict.fromkeys(str(utterance.txt) for utterance in utterances))
    if FILLER not in labels or len(labels) < 2:
        layout = "a folder of audio for each keyword, and a folder named `other` of audio without them"
        raise InputError(f"{root}: is not Hey Snips or Mobvoi, so it needs {layout}")
    corpus = Corpus([label for label in labels if label != FILLER])
    _deal(utterances, corpus)
    for split, members in corpus.splits.items():
        if lacking := set(labels) - {str(utterance.txt) for utterance in members}:
            cause = f"too few speakers or clips of {min(lacking)} to give the {split} split one"
            raise InputError(f"{root}: {cause}; each subfolder is one speaker, and it takes three or more")
    return corpus


def _deal(utterances: list[Utterance], corpus: Corpus) -> None:
    """Give each speaker, or each clip without one, to the split that is furthest behind in its labels."""
    units: dict[str, list[Utterance]] = {}
    for utterance in utterances:
        units.setdefault(f"speaker {utterance.spk}".casefold() if utterance.spk else utterance.key, []).append(
            utterance
        )
    dealt = {split: Counter[object]() for split in SPLITS}
    for name in sorted(units, key=lambda name: hashlib.sha256(name.encode()).digest()):
        labels = Counter(utterance.txt for utterance in units[name])
        ahead = {
            split: (all(dealt[split][label] for label in labels), sum(dealt[split][label] for label in labels) / share)
            for split, share in SPLIT_SHARES.items()
        }
        split = min(SPLITS, key=ahead.__getitem__)
        dealt[split].update(labels)
        corpus.splits[split] += units[name]
    for members in corpus.splits.values():
        members.sort(key=lambda utterance: utterance.key)


def reader_for(folder: Path) -> Callable[[Path], Corpus]:
    if (folder / SNIPS_FOLDER).is_dir() or (folder / "train.json").is_file():
        return read_snips
    if (folder / MOBVOI_INDEX).is_dir() or folder.resolve().name in (MOBVOI_AUDIO, MOBVOI_INDEX):
        return read_mobvoi
    return read_folders


def read_corpus(folder: Path) -> Corpus:
    """Its utterances, not yet measured."""
    return reader_for(folder)(folder)
