"""A sweep's three lists, with what its steps need to know about them."""

import os
from functools import cached_property
from pathlib import Path

from wakeheads.data.corpora import read_corpus
from wakeheads.data.lists import SPLITS, DataList, find_list, read_list
from wakeheads.formats.work_folder import WorkFolder, file_state, fingerprint

LISTS = "lists"


class Split:
    def __init__(self, data: DataList) -> None:
        self.data = data

    @cached_property
    def audio(self) -> str:
        """Changes with the keys, the segments, and each file's name, size and time; not with its folder."""
        paths = map(self.data.audio_path, self.data.utterances)
        entries = zip(self.data.utterances, paths, strict=True)
        return fingerprint([(u.key, u.start, u.end, os.path.basename(path), file_state(path)) for u, path in entries])

    @cached_property
    def labels(self) -> str:
        return fingerprint([utterance.txt for utterance in self.data.utterances])

    @cached_property
    def durations(self) -> str:
        return fingerprint([utterance.duration for utterance in self.data.utterances])

    @cached_property
    def speakers(self) -> str:
        return fingerprint([utterance.spk for utterance in self.data.utterances])


def read_splits(folder: Path) -> dict[str, Split]:
    return {name: Split(read_list(find_list(folder, name))) for name in SPLITS}


def prepare_lists(work: WorkFolder, corpus_dir: Path, skip_unreadable: bool) -> tuple[Path, int]:
    """The folder of the corpus's lists, and the number of clips left out of them."""
    corpus = read_corpus(corpus_dir)
    listed = [utterance for utterances in corpus.splits.values() for utterance in utterances]
    files = corpus.files()
    step = work.step([f"{LISTS}/{name}" for name in files], files, [file_state(u.wav or "") for u in listed])
    if not step.done or (step.result and not skip_unreadable):
        corpus.measure(skip_unreadable)
        corpus.write(work.path / LISTS)
        step.finish(len(listed) - sum(map(len, corpus.splits.values())))
    return work.path / LISTS, step.result
