"""A list again under named conditions, as clips or joined into streams."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from msgspec.structs import replace

from wakeheads.constants import INT16_STEP
from wakeheads.data.audio import describe, durations, read_excerpt, source_of
from wakeheads.data.bad_audio import BadAudio, UnreadableAudio
from wakeheads.data.conditions import CONDITIONS, Condition, Scene, Sounds, Surroundings
from wakeheads.data.keywords import FILLER, canonical
from wakeheads.data.lists import DataList, Utterance, format_list
from wakeheads.data.sounds import Random
from wakeheads.errors import InputError
from wakeheads.formats.atomic import atomic_folder
from wakeheads.parallel import progress, thread_map
from wakeheads.stream.sources import from_file

LIST_NAME = "data.list"
BACKGROUNDS = ("hiss", "noise", "music", "talker")  # These begin before the clip and go on after it.
NEED_SPEECH = ("talker", "sentence")
LEAD_IN_SECONDS, LEAD_OUT_SECONDS = 1.0, 0.5
EXCERPT_SECONDS = 20  # Of a long recording of noise or speech, this much is drawn at a time.
EXCERPTS_KEPT = 64
STREAM_SECONDS = 6 * 3600  # Of the clips as given. Padded and slowed, they still fit a WAV file.


class Take(NamedTuple):
    """A clip under one condition, or as it is."""

    utterance: Utterance
    condition: Condition | None


def is_filler(utterance: Utterance) -> bool:
    return utterance.txt is not None and canonical(utterance.txt) in (FILLER, -1)


def _has_step(condition: Condition, names: Iterable[str]) -> bool:
    return any(kind is CONDITIONS[name] for kind, _ in condition.steps for name in names)


def loudest_channel(blocks: Iterable[np.ndarray]) -> np.ndarray:
    samples = np.concatenate(list(blocks))
    return np.ascontiguousarray(samples[:, np.einsum("ij,ij->j", samples, samples).argmax()])


def sounds_of(data: DataList, rate: int, from_start: bool = False) -> Sounds:
    """Draws from a list's recordings, which stay on disk."""
    pieces = np.ones(len(data)) if from_start else np.maximum(durations(data) // EXCERPT_SECONDS, 1)

    @lru_cache(EXCERPTS_KEPT)
    def excerpt(clip: int, piece: int) -> np.ndarray:
        utterance, size = data.utterances[clip], EXCERPT_SECONDS * rate
        try:
            return loudest_channel([read_excerpt(source_of(data, utterance, channel=None), rate, piece * size, size)])
        except BadAudio as reason:
            raise InputError(f"{describe(data, utterance, reason)}; repair or remove it") from None

    def draw(random: Random) -> np.ndarray:
        clip = int(random.integers(len(data)))
        samples = excerpt(clip, int(random.integers(pieces[clip])))
        return samples if len(samples) else np.zeros(1, np.float32)

    return draw


@dataclass(frozen=True)
class Plan:
    """What to do to a list. Without `speech`, other talkers come from the list's own filler clips."""

    conditions: Sequence[Condition] = ()
    join: bool = False
    seed: int = 0
    speech: DataList | None = None
    noises: DataList | None = None
    rooms: DataList | None = None

    def __post_init__(self) -> None:
        names = [_key_part(condition) for condition in self.conditions]
        if len(set(names)) < len(names):
            raise InputError("a condition is given twice; give each once")
        for flag, steps in (("speech", NEED_SPEECH), ("noises", ["noise"]), ("rooms", ["room"])):
            if getattr(self, flag) and not any(_has_step(condition, steps) for condition in self.conditions):
                raise InputError(f"no condition would use --{flag}; add the condition {steps[0]}, or leave it out")


def _key_part(condition: Condition) -> str:
    return re.sub(r"[^\w.+-]", "", condition.name.lower())


class Conditioner:
    """Makes a list's takes. Each depends on the seed, its key and its condition, and not on the order of the work."""

    def __init__(self, data: DataList, plan: Plan, rate: int) -> None:
        self.data, self.plan, self.rate = data, plan, rate
        speech = None
        if any(_has_step(condition, NEED_SPEECH) for condition in plan.conditions):
            speech = plan.speech or DataList(data.path, [own for own in data.utterances if is_filler(own)])
            if not speech:
                raise InputError(f"{data.path}: has no {FILLER} clips to be the other talker; name some with --speech")
        self._surroundings = Surroundings(
            rate,
            speech=sounds_of(speech, rate) if speech else None,
            noises=sounds_of(plan.noises, rate) if plan.noises else None,
            rooms=sounds_of(plan.rooms, rate, from_start=True) if plan.rooms else None,
        )

    def streams(self) -> list[list[Take]]:
        """The takes that are heard without a break: each alone, or a condition's all together and shuffled."""
        conditions: Sequence[Condition | None] = self.plan.conditions or [None]
        utterances = self.data.utterances
        if not self.plan.join:
            return [[Take(utterance, condition)] for utterance in utterances for condition in conditions]
        order = np.random.default_rng(self.plan.seed).permutation(len(utterances))
        stream_of = np.cumsum(durations(self.data)[order]) // STREAM_SECONDS
        parts = np.split(order, np.flatnonzero(np.diff(stream_of)) + 1)
        return [[Take(utterances[clip], condition) for clip in part] for condition in conditions for part in parts]

    def make(self, take: Take) -> Iterator[tuple[Utterance, np.ndarray]]:
        """A row with no audio path yet, and its int16 samples. A long filler gives several."""
        blocks = from_file(source_of(self.data, take.utterance), self.rate)
        try:
            pieces = ([block] for block in blocks) if is_filler(take.utterance) else [list(blocks)]
            for number, piece in enumerate(pieces):
                yield self._piece(take, loudest_channel(piece), number)
        except BadAudio as reason:
            raise UnreadableAudio([describe(self.data, take.utterance, reason)]) from None

    def _piece(self, take: Take, samples: np.ndarray, number: int) -> tuple[Utterance, np.ndarray]:
        utterance, condition = take
        key = f"{utterance.key}~{number}" if number else utterance.key
        scene, extra = Scene.of(samples, self.rate), dict(utterance.extra)
        extra.pop("stream", None)
        if (end := word_end_of(self.data, utterance)) is not None:
            end_sample = min(round(end * self.rate), len(samples))
            scene = Scene(samples, scene.start if scene.start < end_sample else 0, end_sample)
        if condition:
            key = f"{key}@{_key_part(condition)}"
            extra["condition"] = f"{extra['condition']}+{condition.name}" if "condition" in extra else condition.name
            scene = self._under(condition, scene, key)
        if not is_filler(utterance):
            extra["word_end"] = round(scene.end / self.rate, 3)
        # The takes of one clip are not independent, so intervals must draw them together, as a speaker's.
        speaker = utterance.key if utterance.spk is None else utterance.spk
        seconds = len(scene.samples) / self.rate
        row = replace(utterance, key=key, duration=seconds, wav=None, start=None, end=None, spk=speaker, extra=extra)
        return row, np.clip(np.round(scene.samples / INT16_STEP), -(2**15), 2**15 - 1).astype(np.int16)

    def _under(self, condition: Condition, scene: Scene, key: str) -> Scene:
        if not len(scene.samples):
            return scene
        if _has_step(condition, BACKGROUNDS):
            scene = scene.padded(round(LEAD_IN_SECONDS * self.rate), round(LEAD_OUT_SECONDS * self.rate))
        random = np.random.default_rng([self.plan.seed, int.from_bytes(hashlib.sha256(key.encode()).digest()[:8])])
        return condition(scene, self._surroundings, random)


def word_end_of(data: DataList, utterance: Utterance) -> float | None:
    """Seconds from the clip's start, if the list says."""
    given = utterance.get("word_end")
    try:
        seconds = None if given in (None, "") else float(str(given))
    except ValueError:
        seconds = -1
    if seconds is not None and not 0 <= seconds < np.inf:
        raise InputError(f"{data.where(utterance)}: `word_end` is {given!r}; give seconds from the clip's start")
    return seconds


def write_conditions(data: DataList, plan: Plan, out_dir: Path, rate: int, workers: int = 0) -> list[Utterance]:
    """Writes WAV files and their list. The folder appears only when it is whole."""
    conditioner = Conditioner(data, plan, rate)
    streams = conditioner.streams()
    with atomic_folder(out_dir) as folder, progress("conditions", sum(map(len, streams)), "clip") as bar:
        (folder / "audio").mkdir()

        def write(job: tuple[int, list[Take]]) -> list[Utterance]:
            number, takes = job
            made = (piece for take in _counted(takes, bar.update) for piece in conditioner.make(take))
            return list((_write_stream if plan.join else _write_clips)(made, folder, f"audio/{number}", rate))

        rows = [row for own in thread_map(write, enumerate(streams), workers) for row in own]
        rows = [replace(row, wav=str(out_dir.resolve() / str(row.wav))) for row in rows]
        if len({row.key for row in rows}) < len(rows):
            raise InputError(f"{data.path}: two of its keys would become one; rename those that hold ~ or @")
        (folder / LIST_NAME).write_text(format_list(rows), "utf-8")
    return rows


def _counted(takes: Iterable[Take], count: Callable[[], object]) -> Iterator[Take]:
    for take in takes:
        yield take
        count()


Made = Iterable[tuple[Utterance, np.ndarray]]


def _write_clips(made: Made, folder: Path, stem: str, rate: int) -> Iterator[Utterance]:
    for row, samples in made:
        name = f"{stem}_{re.sub(r'[^A-Za-z0-9@~.+-]+', '_', row.key)[-100:]}.wav"
        soundfile.write(folder / name, samples, rate)
        yield replace(row, wav=name)


def _write_stream(made: Made, folder: Path, stem: str, rate: int) -> Iterator[Utterance]:
    name, written = f"{stem}_stream.wav", 0
    with soundfile.SoundFile(folder / name, "w", rate, channels=1) as file:
        for row, samples in made:
            file.write(samples)
            # Readers round a time down to a sample, so each stands a little past its own.
            start, end = (round((edge + 0.25) / rate, 7) for edge in (written, written + len(samples)))
            written += len(samples)
            yield replace(row, wav=name, start=start, end=end, extra=row.extra | {"stream": Path(stem).name})
