"""English phrases that sound like a given one."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from wakeheads.errors import needs_extra
from wakeheads.synthesis.near_misses import letters
from wakeheads.synthesis.voices import Voice

VOCABULARY = 40_000  # The commonest words.
RARITY_COST = 0.5  # A word that is ten times further down that list must be nearer by so many sounds.
WORD_END = "!"  # A voice passes it on, and says the word before it as it would alone.

# A sound in place of one of its own group is half a change.
ALIKE = ("iɪjyʏɨᵻ", "eɛæa", "əɐʌɜɚɝɘøœ", "ɑɒɔo", "uʊwɯʉ", "pbtdkɡgɾʔqh", "mnŋɲ", "szʃʒ", "fvθð", "lɹrʁɫ")  # noqa: RUF001
TO_GROUPS = str.maketrans({sound: group[0] for group in ALIKE for sound in group})


class Vocabulary(NamedTuple):
    """Words, the commonest first, and their sounds."""

    words: list[str]
    sounds: list[str]


def similar_phrases(phrase: str, voice: Voice, count: int) -> list[str]:
    """The phrase with one word replaced. Near and common words come first, and a long word has more turns.

    None holds the phrase, or sounds like another.
    """
    vocabulary, words = _vocabulary(voice), phrase.split()
    sounds = ["".join(letters(voice.phonemes(word))) for word in words]
    costs = _distances(sounds, vocabulary.sounds) + RARITY_COST * np.log10(1 + np.arange(len(vocabulary.words)))
    ranks = costs.argsort(axis=1, kind="stable").argsort(axis=1)
    turns = ranks / np.array([[max(len(own), 1)] for own in sounds])

    found: dict[str, str] = {}
    for place, other in zip(*np.unravel_index(turns.argsort(axis=None, kind="stable"), turns.shape), strict=True):
        if len(found) == count:
            break
        heard = "".join([*sounds[:place], vocabulary.sounds[other], *sounds[place + 1 :]])
        if "".join(sounds) not in heard:
            found.setdefault(heard, " ".join([*words[:place], vocabulary.words[other], *words[place + 1 :]]))
    return list(found.values())


def _distances(wanted: Sequence[str], others: Sequence[str]) -> np.ndarray:
    """(wanted, others): the sounds to add, drop or change."""
    with needs_extra("synth"):
        from rapidfuzz.distance import Levenshtein
        from rapidfuzz.process import cdist

    grouped = ([sounds.translate(TO_GROUPS) for sounds in side] for side in (wanted, others))
    return (cdist(wanted, others, scorer=Levenshtein.distance) + cdist(*grouped, scorer=Levenshtein.distance)) / 2


def _vocabulary(voice: Voice) -> Vocabulary:
    with needs_extra("synth"):
        from wordfreq import top_n_list

    words = [word for word in top_n_list("en", VOCABULARY) if word.isascii() and word.isalpha()]
    phonemes = voice.phonemes(f"{WORD_END} ".join(words))  # A call for each would take over twice as long.
    sounds = ["".join(letters(list(own))) for is_end, own in groupby(phonemes, WORD_END.__eq__) if not is_end]
    assert len(sounds) == len(words)
    return Vocabulary(words, sounds)
