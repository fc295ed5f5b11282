"""Things that sound like part of a phrase. They are made from its phonemes, so in any language."""

import unicodedata
from collections.abc import Sequence
from itertools import chain, groupby

import numpy as np

from wakeheads.synthesis.voices import Phonemes

STRESS = "\N{MODIFIER LETTER VERTICAL LINE}"
STRESSES = (STRESS, "\N{MODIFIER LETTER LOW VERTICAL LINE}")
VOWELS = "aeiouyæøœɐɑɒɔɘəɚɛɜɝɤɨɪɯɵʉʊʌʏᵻ"  # noqa: RUF001


def sounds(phonemes: Sequence[str]) -> list[Phonemes]:
    """Each letter with the stress mark before it, and the length, tone or other marks after it."""
    found: list[Phonemes] = []
    stress: Phonemes = ()
    for phoneme in phonemes:
        if phoneme in STRESSES:
            stress = (phoneme,)
        elif _is_letter(phoneme):
            found.append((*stress, phoneme))
            stress = ()
        elif found and unicodedata.category(phoneme[0]) in ("Lm", "Mn", "Nd"):
            found[-1] += (phoneme,)
    return found


def letters(phonemes: Sequence[str]) -> list[str]:
    """Without stress, length, tone and word breaks."""
    return [phoneme for phoneme in phonemes if _is_letter(phoneme)]


def words(phonemes: Sequence[str]) -> list[Phonemes]:
    runs = (tuple(run) for _, run in groupby(phonemes, key=str.isspace))
    return [_joined(sounds(run)) for run in runs if letters(run)]


def contains(phonemes: Sequence[str], phrase: Sequence[str]) -> bool:
    """Whether the phrase is heard in them."""
    heard, wanted = (f" {' '.join(letters(sequence))} " for sequence in (phonemes, phrase))
    return wanted in heard


def near_miss(phrase: Sequence[str], other_word: Sequence[str], random: np.random.Generator) -> Phonemes:
    """Half the phrase, alone or completed by another word, or a rhyme of it."""
    own_words = words(phrase)
    if len(own_words) > 1:
        cut = int(random.integers(1, len(own_words)))
        start, end, joint = _spaced(own_words[:cut]), _spaced(own_words[cut:]), [" "]
    else:
        own = sounds(phrase)
        cut = round(len(own) * random.uniform(0.4, 0.6))
        start, end, joint = _joined(own[:cut]), _joined(own[cut:]), []
    completed = (*start, *joint, *other_word)
    rhyme = _spaced([_rhyme(word, other_word) for word in own_words])
    choices = (rhyme, start, end, completed, completed, (*other_word, *joint, *end))
    return choices[random.integers(len(choices))]


def altered(phrase: Sequence[str], other_speech: Sequence[str], random: np.random.Generator) -> Phonemes:
    """The phrase with two neighbouring sounds changed: a vowel for a vowel, and a consonant for a consonant."""
    places = [place for place, phoneme in enumerate(phrase) if _is_letter(phoneme)]
    first = random.integers(max(len(places) - 1, 1))
    changed = list(phrase)
    for place in places[first : first + 2]:
        own = phrase[place]
        others = [other for other in letters(other_speech) if other != own and _is_vowel(other) == _is_vowel(own)]
        changed[place] = others[random.integers(len(others))] if others else own
    return tuple(changed)


def _is_vowel(phoneme: str) -> bool:
    return phoneme[0] in VOWELS


def _rhyme(word: Phonemes, other_word: Sequence[str]) -> Phonemes:
    """The word from its stressed vowel on, after the other word's first two sounds."""
    stressed = word.index(STRESS) if STRESS in word else len(sounds(word)[0])
    return (*letters(other_word)[:2], *word[stressed:])


def _is_letter(phoneme: str) -> bool:
    return phoneme[0].isalpha() and unicodedata.category(phoneme[0]) != "Lm"


def _joined(parts: Sequence[Phonemes]) -> Phonemes:
    return tuple(chain.from_iterable(parts))


def _spaced(parts: Sequence[Phonemes]) -> Phonemes:
    return _joined([(" ", *part) for part in parts])[1:]
