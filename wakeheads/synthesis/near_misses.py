"""Things that sound like part of a phrase. They are made from its IPA, so in any language."""

import re

import numpy as np

STRESS = "\N{MODIFIER LETTER VERTICAL LINE}"
ONSETS = ("b", "d", "f", "k", "l", "m", "n", "p", "s", "t", "w", "ʃ", "st", "pl")

# A letter with the stress mark before it and the length or other marks after it.
_SOUND = re.compile(r"[\u02c8\u02cc]?[^\W\u02b0-\u02ff][\u02d0\u02b0-\u02b8\u0300-\u036f]*")


def sounds(phonemes: str) -> list[str]:
    return _SOUND.findall(phonemes)


def contains(phonemes: str, phrase: str) -> bool:
    """Whether the phrase is heard in them, whatever the stress and the word breaks."""
    heard, wanted = (re.sub(r"[\W\u02b0-\u02ff]", "", text) for text in (phonemes, phrase))
    return wanted in heard


def near_miss(phrase: str, other_word: str, random: np.random.Generator) -> str:
    """Half the phrase, alone or completed by another word, or a rhyme of it."""
    words = phrase.split()
    kind = random.integers(6)
    if kind == 0:
        return " ".join(_rhyme(word, random) for word in words)
    if len(words) > 1:
        cut = int(random.integers(1, len(words)))
        start, end, joint = " ".join(words[:cut]), " ".join(words[cut:]), " "
    else:
        own = sounds(phrase)
        cut = round(len(own) * random.uniform(0.4, 0.6))
        start, end, joint = "".join(own[:cut]), "".join(own[cut:]), ""
    return (start, end, start + joint + other_word, start + joint + other_word, other_word + joint + end)[kind - 1]


def _rhyme(word: str, random: np.random.Generator) -> str:
    """The word from its stressed vowel on, after another consonant."""
    before, stress, rest = word.rpartition(STRESS)
    if not stress:
        before, rest = word[:1], word[1:]
    return str(random.choice([onset for onset in ONSETS if onset not in before])) + stress + rest
