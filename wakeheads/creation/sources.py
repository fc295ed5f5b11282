"""Where a phrase's takes come from: text-to-speech, or the user's recordings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from wakeheads.creation.copies import BOTH_FOLDS, FOLDS, Take, faded
from wakeheads.creation.method import Method
from wakeheads.data.audio import read_recording
from wakeheads.data.conditions import Scene
from wakeheads.data.folders import audio_files
from wakeheads.data.keywords import canonical
from wakeheads.data.takes import cut_takes, word_of
from wakeheads.errors import InputError
from wakeheads.heads.verifier.whisper import RATE
from wakeheads.parallel import progress
from wakeheads.synthesis.script import Script
from wakeheads.synthesis.similar import similar_phrases
from wakeheads.synthesis.voices import Line, Voice, choose_voice, quick_voices, speak_all

LONGEST_TAKE_SECONDS = 3.0
TAKE_MARGIN = RATE // 20


@dataclass
class Material:
    """`near` are made-up near misses, and `similar` are real words that sound like the phrase."""

    phrase: str
    synthetic: list[Take] = field(default_factory=list)
    recorded: list[Take] = field(default_factory=list)
    near: list[Take] = field(default_factory=list)
    similar: list[Take] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        """The usual length of a take."""
        return float(np.median([len(take.samples) for take in self.recorded or self.synthetic])) / RATE


def synthesise(material: Material, voices: Sequence[Voice], method: Method, seed: int, workers: int) -> None:
    phrase, random = material.phrase, np.random.default_rng(seed)
    script = Script([phrase], None, random)
    quick = quick_voices(voices)
    planned: list[tuple[list[Take], str, Line]] = []
    for _ in range(method.takes):
        voice = choose_voice(voices, random, slow_share=0.4)
        planned.append((material.synthetic, "", Line(voice, script.keyword(phrase, voice))))
    for draw, count in ((script.near_miss, method.near_misses), (script.altered, method.altered_phrases)):
        for _ in range(count):
            voice = choose_voice(quick, random)
            planned.append((material.near, "", Line(voice, draw(phrase, voice))))
    if quick[0].is_english:
        for number, text in enumerate(similar_phrases(phrase, quick[0], method.similar_phrases)):
            for fold in FOLDS:
                voice = quick[(number + fold) % len(quick)]
                planned.append((material.similar, text, Line(voice, script.keyword(text, voice))))

    with progress(f"say {phrase}", len(planned), "take") as bar:
        spoken = speak_all([line for _, _, line in planned], seed, workers)
        for (takes, text, _), (samples, _) in zip(planned, spoken, strict=True):
            takes.append(Take(Scene.of(samples, RATE).speech, text, fold=len(takes) % len(FOLDS)))
            bar.update()
    if material.seconds > LONGEST_TAKE_SECONDS:
        raise InputError(f"{phrase}: takes over {LONGEST_TAKE_SECONDS:g} s to say; choose a shorter phrase")


def recordings_of(phrases: Sequence[str], folder: Path) -> list[list[Take]]:
    """Each phrase's takes, from the subfolder or file named after it. A lone phrase has all of a flat folder."""
    if not folder.is_dir():
        if len(phrases) > 1:
            raise InputError(f"{folder}: is not a folder; name one with a subfolder for each phrase")
        return [read_takes([folder])]
    files = audio_files(folder)
    names = [canonical(f"<{Path(file.relative_to(folder).parts[0]).stem}>") for file in files]
    wanted = [canonical(f"<{phrase}>") for phrase in phrases]
    by_phrase = [[file for file, name in zip(files, names, strict=True) if name == own] for own in wanted]
    has_subfolders = any(file.parent != folder for file in files)
    if len(phrases) == 1 and not has_subfolders:
        by_phrase = [files]
    if not any(by_phrase):
        cause = f"has no audio that is named for {', '.join(phrases)}"
        raise InputError(f"{folder}: {cause}; put each phrase's takes in a subfolder of its name")
    return [read_takes(own) for own in by_phrase]


def read_takes(files: Iterable[Path]) -> list[Take]:
    """A file may hold several, with pauses between."""
    found = []
    for file in files:
        samples = read_recording(file, RATE)
        spans = cut_takes(samples, RATE)
        if not spans:
            raise InputError(f"{file}: no speech stands out in it; record it again, or leave it out")
        for first, last in spans:
            start, end = (first + place for place in word_of(samples[first:last], RATE))
            if end - start > LONGEST_TAKE_SECONDS * RATE:
                cause = f"the sound from {start / RATE:.1f} to {end / RATE:.1f} s is too long to be one take"
                raise InputError(f"{file}: {cause}; say only the phrase, and pause for a second between takes")
            take = samples[max(start - TAKE_MARGIN, 0) : end + TAKE_MARGIN]
            found.append(faded(take) / np.abs(take).max())
    folds = [BOTH_FOLDS] if len(found) == 1 else [number % len(FOLDS) for number in range(len(found))]
    return [Take(samples, fold=fold) for samples, fold in zip(found, folds, strict=True)]
