"""A labelled corpus in which each line that a voice says is varied into several clips."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from wakeheads.data.augment import Augmentation, Augmenter, dither
from wakeheads.data.corpora import Corpus
from wakeheads.data.keywords import FILLER, canonical
from wakeheads.data.lists import Utterance
from wakeheads.errors import InputError
from wakeheads.formats.atomic import atomic_folder
from wakeheads.parallel import progress
from wakeheads.synthesis.script import SPLIT_CYCLE, Script, as_spoken
from wakeheads.synthesis.voices import RATE, Line, Voice, choose_voice, load_voices, quick_voices, speak_all

SENTENCES_PER_TAKE = 2
CHANGES = Augmentation(
    speed_perturb=True, speed_range=(0.8, 1.25), reverb_prob=0.5, noise_prob=0.8, snr_db=(5, 35), gain_db=(-30, -3)
)


class _Take(NamedTuple):
    kind: str
    number: int
    label: str
    split: str
    line: Line


def synthesise(
    phrases: Sequence[str],
    out_dir: Path,
    voice_names: Sequence[str] | None,
    sentences: Path | None,
    takes: int,
    copies: int,
    seed: int,
) -> Corpus:
    """All the clips of one take go to one split. The voices are shared by the splits."""
    if takes < 3:
        raise InputError("give --takes of 3 or more, for the three splits")
    phrases = as_spoken(phrases)
    labels = [str(canonical(f"<{phrase}>")) for phrase in phrases]
    random, corpus = np.random.default_rng(seed), Corpus(labels)
    planned = _plan(Script(phrases, sentences, random), labels, load_voices(voice_names, seed), takes)

    with atomic_folder(out_dir) as folder, progress("synthesise", len(planned), "take") as bar:
        (folder / "audio").mkdir()
        for take, (spoken, speaker) in zip(planned, speak_all([take.line for take in planned], seed), strict=True):
            group = f"{speaker}/{take.kind}_{take.number}"  # A take's clips are not independent, like one speaker's.
            for copy in range(copies):
                key = f"{take.kind}_{seed}_{take.number}_{copy}"
                samples = vary(spoken, random)
                with open(folder / "audio" / f"{key}.wav", "wb") as file:
                    soundfile.write(file, samples, RATE, "PCM_16", format="WAV")
                path = str(out_dir.resolve() / "audio" / f"{key}.wav")
                corpus.splits[take.split].append(Utterance(key, take.label, len(samples) / RATE, path, spk=group))
            bar.update()
        corpus.write(folder)
    return corpus


def _plan(script: Script, labels: Sequence[str], voices: Sequence[Voice], takes: int) -> list[_Take]:
    planned = []
    for phrase, label in zip(script.phrases, labels, strict=True):
        name = re.sub(r"\W+", "_", phrase)
        for kind, own_label, draw in ((name, label, script.keyword), (f"near_{name}", FILLER, script.near_miss)):
            for number in range(takes):
                voice = choose_voice(voices, script.random)
                planned.append(_Take(kind, number, own_label, _split_of(number), Line(voice, draw(phrase, voice))))
    for number in range(SENTENCES_PER_TAKE * takes):
        voice, split = choose_voice(quick_voices(voices), script.random), _split_of(number)
        planned.append(_Take("speech", number, FILLER, split, Line(voice, script.sentence(voice, split))))
    return planned


def _split_of(take: int) -> str:
    return SPLIT_CYCLE[take % len(SPLIT_CYCLE)]


def vary(spoken: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Keywords and negatives get the same pauses and changes, so that only the words tell them apart."""
    pauses = (random.uniform([0.3, 0.2], [0.8, 0.5]) * RATE).astype(int)
    return dither(Augmenter(CHANGES, RATE)(np.pad(spoken, pauses), random)[0], random.uniform(1, 8), random).clip(-1, 1)
