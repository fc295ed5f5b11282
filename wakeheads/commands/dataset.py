"""A Speech Commands folder as downloaded."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from wakeheads.data.conditions import Sounds
from wakeheads.data.folders import audio_files
from wakeheads.data.identity import audio_identity, files_identity
from wakeheads.data.lists import SPLITS, DataList, Utterance
from wakeheads.data.recordings import Recordings, read_sounds
from wakeheads.data.sounds import Random
from wakeheads.errors import InputError, some_of
from wakeheads.formats.text import read_lines
from wakeheads.formats.work_folder import fingerprint
from wakeheads.frontend.settings import FeatureSettings

FEATURES = FeatureSettings("mfcc", num_mel_bins=40, num_ceps=40, frame_length=30.0)
CLIP_SAMPLES = FEATURES.sample_rate
MAX_SHIFT = FEATURES.sample_rate // 10
NOISE_FOLDER = "_background_noise_"
OFFICIAL_LISTS = {"dev": "validation_list.txt", "test": "testing_list.txt"}


def hashed_split(file_name: str) -> str:
    """The corpus's own rule, which keeps a speaker in one split."""
    digest = int(hashlib.sha1(file_name.partition("_nohash_")[0].encode()).hexdigest(), 16)
    percent = digest % 2**27 * 100 / (2**27 - 1)
    return "dev" if percent < 10 else "test" if percent < 20 else "train"


def one_second(samples: np.ndarray, random: Random | None) -> np.ndarray:
    """Centred in one second, and in training shifted by up to 100 ms."""
    shift = int(random.integers(-MAX_SHIFT, MAX_SHIFT + 1)) if random else 0
    start = (CLIP_SAMPLES - len(samples)) // 2 + shift
    framed = np.zeros(CLIP_SAMPLES, np.float32)
    kept = samples[max(-start, 0) : CLIP_SAMPLES - start]
    framed[max(start, 0) :][: len(kept)] = kept
    return framed


class SpeechCommands:
    """Its audio is read when first needed, and then shared by all runs."""

    def __init__(self, root: Path, words: Sequence[str] = (), workers: int = 0, skip_unreadable: bool = False) -> None:
        self.root = root
        self.workers = workers
        self.skip_unreadable = skip_unreadable
        files = {folder.name: audio_files(folder) for folder in sorted(root.iterdir()) if folder.name[0] not in "_."}
        self.words = list(words) or [word for word, found in files.items() if found]
        if (lacking := [word for word in self.words if not files.get(word)]) or len(self.words) < 2:
            cause = f"has no audio for {some_of(lacking)}" if lacking else "has under two folders of audio"
            raise InputError(f"{root}: {cause}; name the folder that holds a subfolder for each word")
        official = self._official_splits()
        utterances: dict[str, list[Utterance]] = {split: [] for split in SPLITS}
        for word in self.words:
            for path in files[word]:
                key = path.relative_to(root).as_posix()
                split = official.get(key, "train") if official else hashed_split(path.name)
                utterances[split].append(Utterance(key, word, wav=str(path.resolve())))
        if empty := [split for split in SPLITS if not utterances[split]]:
            raise InputError(f"{root}: no clip falls in the {empty[0]} split; it needs more speakers")
        self.lists = {split: DataList(root / split, members) for split, members in utterances.items()}
        self._recordings: dict[str, Recordings] = {}

    def _official_splits(self) -> dict[str, str]:
        paths = {split: self.root / name for split, name in OFFICIAL_LISTS.items()}
        if not any(path.exists() for path in paths.values()):
            return {}
        return {line.replace("\\", "/"): split for split, path in paths.items() for _, line in read_lines(path)}

    def labelled(self, split: str) -> tuple[Recordings, list[int]]:
        if split not in self._recordings:
            self._recordings[split] = Recordings(
                self.lists[split], FEATURES.sample_rate, self.workers, self.skip_unreadable
            )
        return self._recordings[split], [self.words.index(str(u.txt)) for u in self.lists[split].utterances]

    @cached_property
    def noises(self) -> Sounds | None:
        folder = self.root / NOISE_FOLDER
        return read_sounds(folder, FEATURES.sample_rate).sounds() if audio_files(folder) else None

    @cached_property
    def noise_identity(self) -> str:
        return files_identity(audio_files(self.root / NOISE_FOLDER))

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.words, [audio_identity(data) for data in self.lists.values()], self.noise_identity)
