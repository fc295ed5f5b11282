"""Takes of each phrase, its near-misses and ordinary sentences, each varied into several clips."""

import io
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from wakeheads.data.augment import Augmentation, Augmenter, dither
from wakeheads.data.corpora import Corpus
from wakeheads.data.keywords import FILLER, canonical
from wakeheads.data.lists import Utterance
from wakeheads.errors import InputError
from wakeheads.formats.atomic import atomic_folder
from wakeheads.formats.text import read_lines
from wakeheads.parallel import progress
from wakeheads.synthesis.near_misses import contains, near_miss, sounds
from wakeheads.synthesis.sentences import random_sentence
from wakeheads.synthesis.voices import RATE, Voice, choose_voice, load_voices

SPLIT_CYCLE = ("train", "dev", "test", "train", "test", "train", "train", "train", "dev", "test")
SENTENCES_PER_TAKE = 2
MAX_TEXT_CHARACTERS = 400
ATTEMPTS = 200
CHANGES = Augmentation(
    speed_perturb=True, speed_range=(0.8, 1.25), reverb_prob=0.5, noise_prob=0.8, snr_db=(5, 35), gain_db=(-30, -3)
)


class Script:
    """Draws what to say. No negative holds a phrase, and no sentence is in two splits."""

    def __init__(self, phrases: Sequence[str], sentences: Path | None, random: np.random.Generator) -> None:
        self.phrases, self.source, self.random = phrases, sentences, random
        self.lines = list(read_lines(sentences)) if sentences else []
        for number, line in self.lines:
            if len(line) > MAX_TEXT_CHARACTERS:
                raise InputError(
                    f"{sentences}:{number}: is over {MAX_TEXT_CHARACTERS} characters; give a sentence a line"
                )
        if sentences and len(self.lines) < len(SPLIT_CYCLE):
            raise InputError(f"{sentences}: has under {len(SPLIT_CYCLE)} lines; give more, a sentence a line")
        self._splits: dict[str, str] = {}

    def _text(self) -> str:
        return self.lines[self.random.integers(len(self.lines))][1] if self.lines else random_sentence(self.random)

    def _negative(self, voice: Voice, draw: Callable[[], str]) -> str:
        wanted = [voice.phonemes(phrase) for phrase in self.phrases]
        for _ in range(ATTEMPTS):
            if sounds(phonemes := draw()) and not any(contains(phonemes, phrase) for phrase in wanted):
                return phonemes
        raise InputError(
            f"{self.source or self.phrases[0]}: nearly all sentences hold the phrase; give other --sentences"
        )

    def keyword(self, phrase: str, voice: Voice, split: str) -> str:
        return voice.phonemes(phrase + str(self.random.choice(["", ".", "!", "?", ","])))

    def near_miss(self, phrase: str, voice: Voice, split: str) -> str:
        def draw() -> str:
            other_word = self.random.choice(re.findall(r"\w+", voice.phonemes(self._text())) or [""])
            return near_miss(voice.phonemes(phrase), str(other_word), self.random)

        return self._negative(voice, draw)

    def sentence(self, voice: Voice, split: str) -> str:
        def draw() -> str:
            text = self._text()
            own_split = self._splits.setdefault(text.casefold(), SPLIT_CYCLE[len(self._splits) % len(SPLIT_CYCLE)])
            return voice.phonemes(text) if own_split == split else ""

        return self._negative(voice, draw)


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
    phrases = [re.sub(r"[\s_<>.,!?]+", " ", phrase).strip().lower() for phrase in phrases]  # Capitals get spelled out.
    labels = [str(canonical(f"<{phrase}>")) for phrase in phrases]
    if len({*labels, FILLER, "<>"}) < len(labels) + 2 or max(map(len, phrases)) > 80 or takes < 3:
        raise InputError("give distinct phrases of 1 to 80 letters, and --takes of 3 or more")
    random, voices, corpus = np.random.default_rng(seed), load_voices(voice_names), Corpus(labels)
    script = Script(phrases, sentences, random)
    kinds: list[tuple[str, str, int, Callable[[Voice, str], str]]] = [
        ("speech", FILLER, SENTENCES_PER_TAKE * takes, script.sentence)
    ]
    for phrase, label in zip(phrases, labels, strict=True):
        name = re.sub(r"\W+", "_", phrase)
        kinds.append((name, label, takes, partial(script.keyword, phrase)))
        kinds.append((f"near_{name}", FILLER, takes, partial(script.near_miss, phrase)))

    with atomic_folder(out_dir) as folder, progress("synthesise", sum(kind[2] for kind in kinds), "take") as bar:
        (folder / "audio").mkdir()
        for name, label, count, say in kinds:
            for take in range(count):
                split, voice = SPLIT_CYCLE[take % len(SPLIT_CYCLE)], choose_voice(voices, random)
                spoken, speaker = voice.speak(say(voice, split), random)
                group = f"{speaker}/{name}_{take}"  # A take's clips are not independent, as one speaker's are not.
                for copy in range(copies):
                    key = f"{name}_{seed}_{take}_{copy}"
                    samples = vary(spoken, random)
                    wav = io.BytesIO()
                    soundfile.write(wav, samples, RATE, "PCM_16", format="WAV")
                    (folder / "audio" / f"{key}.wav").write_bytes(wav.getvalue())
                    path = str(out_dir.resolve() / "audio" / f"{key}.wav")
                    corpus.splits[split].append(Utterance(key, label, len(samples) / RATE, path, spk=group))
                bar.update()
        corpus.write(folder)
    return corpus


def vary(spoken: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Keywords and negatives get the same pauses and changes, so that only the words tell them apart."""
    pauses = (random.uniform([0.3, 0.2], [0.8, 0.5]) * RATE).astype(int)
    return dither(Augmenter(CHANGES, RATE)(np.pad(spoken, pauses), random)[0], random.uniform(1, 8), random).clip(-1, 1)
