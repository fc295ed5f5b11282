"""wekws lists and a dictionary from a corpus as downloaded, or from plain folders of audio."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from wakeheads.data.audio import Source, audio_seconds, report_skipped
from wakeheads.data.bad_audio import BadAudio, UnreadableAudio
from wakeheads.data.folders import find_utterances
from wakeheads.data.keywords import format_dictionary
from wakeheads.data.labels import FILLER
from wakeheads.data.lists import SPLITS, Utterance, format_list
from wakeheads.data.splits import Clip, assign_splits
from wakeheads.errors import InputError, some_of
from wakeheads.formats.atomic import write_file
from wakeheads.formats.documents import local_path, read_json
from wakeheads.parallel import progress

log = logging.getLogger(__name__)

SNIPS_FOLDER = "hey_snips_research_6k_en_train_eval_clean_ter"
MOBVOI_AUDIO, MOBVOI_INDEX = "mobvoi_hotword_dataset", "mobvoi_hotword_dataset_resources"
MOBVOI_KEYWORDS = ("<HI_XIAOWEN>", "<NIHAO_WENWEN>")


@dataclass
class Corpus:
    keywords: Sequence[str]
    splits: dict[str, list[Utterance]] = field(default_factory=lambda: {split: [] for split in SPLITS})
    problems: dict[str, str] = field(default_factory=dict)  # Why the audio of some keys cannot be read.

    def files(self) -> dict[str, str]:
        """The text of the three lists and the dictionary, by relative path."""
        lists = {f"{split}.list": format_list(utterances) for split, utterances in self.splits.items()}
        return lists | {f"dict/{name}": text for name, text in format_dictionary(self.keywords).items()}

    def write(self, folder: Path) -> None:
        for name, text in self.files().items():
            write_file(folder / name, text)

    def measure(self, skip_unreadable: bool) -> None:
        """Take each missing duration from the audio, as wekws does, and refuse or leave out what cannot be read."""
        rows = [utterance for utterances in self.splits.values() for utterance in utterances]
        with progress("measure audio", len(rows), "clip") as bar:
            for utterance in rows:
                if utterance.duration is None and utterance.key not in self.problems:
                    try:
                        utterance.duration = audio_seconds(Source(utterance.wav or ""))
                    except BadAudio as reason:
                        self.problems[utterance.key] = f"{utterance.wav} ({reason})"
                bar.update()
        if self.problems and not skip_unreadable:
            raise UnreadableAudio(list(self.problems.values()))
        report_skipped(self.problems.values())
        for split, utterances in self.splits.items():
            kept = self.splits[split] = [utterance for utterance in utterances if utterance.duration is not None]
            if lost := {str(u.txt) for u in utterances} - {str(u.txt) for u in kept}:
                raise InputError(f"no audio of {min(lost)} in the {split} split can be read; repair it")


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


def read_folders(root: Path) -> Corpus:
    """A folder for each keyword, and at least one of other audio."""
    found = find_utterances(root)
    labels = list(dict.fromkeys(str(own.utterance.txt) for own in found))
    if FILLER not in labels or len(labels) < 2:
        layout = "a folder of audio for each keyword, and a folder named `other` of audio without them"
        raise InputError(f"{root}: is not Hey Snips or Mobvoi, so it needs {layout}")
    corpus = Corpus([label for label in labels if label != FILLER])
    corpus.problems = {own.utterance.key: own.problem for own in found if own.problem}
    readable = [(own.utterance, own.clip) for own in found if own.clip]
    if unheard := set(labels) - {clip.label for _, clip in readable}:
        problems = [own.problem for own in found if own.problem and own.utterance.txt in unheard]
        raise InputError(f"{root}: no audio of {min(unheard)} can be read: {some_of(problems, '; ')}; repair it")
    _refuse_copies_under_two_labels(readable)
    splits = assign_splits([clip for _, clip in readable], root)

    # Two speakers' folders may hold one recording. It stays where it cannot flatter a test.
    earliest: dict[str, str] = {}
    for (_, clip), split in zip(readable, splits, strict=True):
        earliest[clip.take] = min(earliest.get(clip.take, split), split, key=SPLITS.index)
    for (utterance, clip), split in zip(readable, splits, strict=True):
        if split == earliest[clip.take]:
            corpus.splits[split].append(utterance)
        else:
            log.warning("left out %s: the same audio is in the %s list", utterance.wav, earliest[clip.take])
    corpus.splits["train"] += [own.utterance for own in found if own.problem]  # Until `measure` reports them.
    return corpus


def _refuse_copies_under_two_labels(clips: Sequence[tuple[Utterance, Clip]]) -> None:
    first: dict[str, Utterance] = {}
    for utterance, clip in clips:
        other = first.setdefault(clip.audio, utterance)
        if other.txt != utterance.txt:
            cause = f"are the same audio, but one is {other.txt} and the other {utterance.txt}"
            raise InputError(f"{other.wav} and {utterance.wav} {cause}; remove the wrong one")


def reader_for(folder: Path) -> Callable[[Path], Corpus]:
    if (folder / SNIPS_FOLDER).is_dir() or (folder / "train.json").is_file():
        return read_snips
    if (folder / MOBVOI_INDEX).is_dir() or folder.resolve().name in (MOBVOI_AUDIO, MOBVOI_INDEX):
        return read_mobvoi
    return read_folders


def read_corpus(folder: Path) -> Corpus:
    """Its utterances, not yet measured."""
    return reader_for(folder)(folder)
