"""What the voices say: takes of each phrase, its near-misses and ordinary sentences."""

import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from wakeheads.data.keywords import FILLER, canonical
from wakeheads.errors import InputError
from wakeheads.formats.text import read_lines
from wakeheads.synthesis.near_misses import altered, contains, near_miss, sounds, words
from wakeheads.synthesis.sentences import random_sentence
from wakeheads.synthesis.voices import CannotSay, Phonemes, Voice

SPLIT_CYCLE = ("train", "dev", "test", "train", "test", "train", "train", "train", "dev", "test")
MAX_PHRASE_CHARACTERS, MAX_TEXT_CHARACTERS = 80, 400
ATTEMPTS = 200


def as_spoken(phrases: Sequence[str]) -> list[str]:
    """In lower case, since capitals get spelled out, and without punctuation. They must be distinct."""
    plain = (
        unicodedata.normalize("NFKC", phrase).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'") for phrase in phrases
    )
    spoken = [" ".join("".join(map(_letter_or_space, phrase)).lower().split()).strip("'") for phrase in plain]
    names = {str(canonical(f"<{phrase}>")) for phrase in spoken if 0 < len(phrase) <= MAX_PHRASE_CHARACTERS}
    if not spoken or len(names - {FILLER}) < len(spoken):
        raise InputError(f"give distinct phrases of 1 to {MAX_PHRASE_CHARACTERS} letters")
    return spoken


def _letter_or_space(character: str) -> str:
    return character if character == "'" or unicodedata.category(character)[0] in "LMN" else " "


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

    def _negative(self, voice: Voice, draw: Callable[[], Phonemes]) -> Phonemes:
        wanted = [voice.phonemes(phrase) for phrase in self.phrases]
        for _ in range(ATTEMPTS):
            if sounds(phonemes := draw()) and not any(contains(phonemes, phrase) for phrase in wanted):
                return phonemes
        raise InputError(
            f"{self.source or self.phrases[0]}: nearly all sentences hold the phrase; give other --sentences"
        )

    def keyword(self, phrase: str, voice: Voice) -> Phonemes:
        if not sounds(voice.phonemes(phrase)):
            raise CannotSay(f"{phrase}: {voice.name} makes no sound for it; spell it as it is said")
        return voice.phonemes(phrase + str(self.random.choice(["", ".", "!", "?", ","])))

    def near_miss(self, phrase: str, voice: Voice) -> Phonemes:
        def draw() -> Phonemes:
            others = words(voice.phonemes(self._text())) or [()]
            return near_miss(voice.phonemes(phrase), others[self.random.integers(len(others))], self.random)

        return self._negative(voice, draw)

    def altered(self, phrase: str, voice: Voice) -> Phonemes:
        return self._negative(voice, lambda: altered(voice.phonemes(phrase), voice.phonemes(self._text()), self.random))

    def sentence(self, voice: Voice, split: str) -> Phonemes:
        def draw() -> Phonemes:
            text = self._text()
            own_split = self._splits.setdefault(text.casefold(), SPLIT_CYCLE[len(self._splits) % len(SPLIT_CYCLE)])
            return voice.phonemes(text) if own_split == split else ()

        return self._negative(voice, draw)
