"""A sweep's three lists, and what its steps depend on in them."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wakeheads.data.audio import UnreadableAudio, find_unreadable
from wakeheads.data.corpora import read_corpus
from wakeheads.data.identity import audio_identity, files_identity
from wakeheads.data.lists import SPLITS, DataList, find_list, read_list
from wakeheads.formats.work_folder import STAMPS, Step, WorkFolder, fingerprint

LISTS = "lists"
AUDIO_DIGESTS = f"{STAMPS}/audio_digests"


class Lists(NamedTuple):
    """The folder of the lists; the steps that wrote them, if the sweep did; and what the tables must say of them."""

    folder: Path
    steps: Sequence[Step] = ()
    notes: Sequence[str] = ()


class Split:
    def __init__(self, data: DataList, work: WorkFolder) -> None:
        self.data = data
        self._memo = work.path / AUDIO_DIGESTS

    @cached_property
    def audio(self) -> str:
        """All that a backbone pass reads. That includes durations, since a wrong one makes a clip unreadable."""
        durations = [utterance.duration for utterance in self.data.utterances]
        return fingerprint(audio_identity(self.data, self._memo), durations)

    @cached_property
    def labelled_audio(self) -> str:
        return fingerprint(self.audio, [utterance.txt for utterance in self.data.utterances])

    @cached_property
    def whole(self) -> str:
        """Every field, for the tables, which may group by any."""
        return fingerprint(self.audio, [utterance.as_row() for utterance in self.data.utterances])

    def lacks_files(self) -> bool:
        paths = set(map(self.data.audio_path, self.data.utterances))
        return not all(map(os.path.isfile, paths))


def read_splits(folder: Path, work: WorkFolder) -> dict[str, Split]:
    return {name: Split(read_list(find_list(folder, name)), work) for name in SPLITS}


def refuse_unreadable(splits: Iterable[Split], workers: int, channel: int) -> None:
    """Names the clips of all the lists at once."""
    found = (find_unreadable(split.data, workers, channel) for split in splits)
    if problems := [problem for by_key in found for problem in by_key.values()]:
        raise UnreadableAudio(problems) from None


def corpus_lists(work: WorkFolder, corpus_dir: Path, skip_unreadable: bool) -> Lists:
    """What `prepare` would write, in the work folder."""
    corpus = read_corpus(corpus_dir)
    listed = [utterance for utterances in corpus.splits.values() for utterance in utterances]
    files = corpus.files()
    audio = files_identity((utterance.wav or "" for utterance in listed), work.path / AUDIO_DIGESTS)
    step = work.step([f"{LISTS}/{name}" for name in files], files, audio)
    if not step.done or (step.result and not skip_unreadable):
        corpus.measure(skip_unreadable)
        corpus.write(work.path / LISTS)
        step.finish(len(listed) - sum(map(len, corpus.splits.values())))
    notes = [f"{step.result} unreadable clip(s) of the corpus are left out"] if step.result else []
    return Lists(work.path / LISTS, [step], notes)
