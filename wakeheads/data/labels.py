"""What a label means. It is a keyword, or it is not, or it could be either and is refused."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from functools import lru_cache

from wakeheads.data.lists import DataList
from wakeheads.errors import InputError, some_of

FILLER = "<FILLER>"
SHORTEST_WITH_TYPOS = 4  # Letters. Shorter words, such as "go" and "no", are all one letter from another.
SHORTEST_WITHOUT_NEIGHBOURS = 6  # Under this, a frequent near spelling is another word, as "tree" is to "three".

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han are written without spaces.
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")

_WAKE_WORD = r"(WAKE|KEY|HOT)(_?WORD)?"
_OTHER = r"FILLER|OTHER|NEG(ATIVE)?|BACKGROUND|NOISE|UNK(NOWN)?|SIL(ENCE)?|GARBAGE|FREETEXT"
_AUDIO = r"NOISE|SPEECH|WORDS|SOUND|AUDIO|CLIP|SAMPLE|EXAMPLE|DATA|\d+"
_NO_KEYWORD = re.compile(rf"<({_OTHER}|NO[NT]?_?({_WAKE_WORD}|SPEECH)|FALSE_(ALARM|POSITIVE|WAKE))S?(_?({_AUDIO})S?)?>")


class _Plain(dict[int, str]):
    """A table for `str.translate`: punctuation parts words, and invisible characters vanish."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if character in "'\u2018\u2019\u02bc":
            plain = "'"
        elif category == "Cf":
            plain = ""
        else:
            plain = " " if category[0] in "PZ" or character in "<>~`" else character
        return self.setdefault(code, plain)


_PLAIN = _Plain()


@lru_cache(maxsize=4096)
def canonical(label: str | int) -> str | int:
    """A column number, or the name as wekws now writes it: `Hey, Snips!` is `<HEY_SNIPS>`."""
    text = unicodedata.normalize("NFKC", _TERMINAL_COLOUR.sub("", str(label))).strip().strip("'\"")
    if number := re.fullmatch(r"(-?\d{1,9})(\.0*)?", text):
        return int(number[1])
    words = (word.strip("'") for word in text.translate(_PLAIN).upper().split())
    name = re.sub(f"(?<=[{_UNSPACED}])_(?=[{_UNSPACED}])", "", "_".join(word for word in words if word))
    return f"<{unicodedata.normalize('NFC', name)}>"


def names_no_keyword(label: str | int) -> bool:
    """Whether a canonical label is one that corpora give to all other audio, such as <UNKNOWN> or <NEGATIVES>.

    It decides only where keywords are guessed from labels or folders. A dictionary may name any keyword.
    """
    return label < 0 if isinstance(label, int) else _NO_KEYWORD.fullmatch(label) is not None


def is_tag(text: str | int | None) -> bool:
    """Whether it is written as a label, like `<HEY_SNIPS>`, and so is no transcript."""
    return re.fullmatch(r"\s*<[^<>]*>\W*", str(text)) is not None


def label_texts(data: DataList) -> Counter[str | int]:
    """How often each `txt` occurs, as written."""
    texts = Counter(utterance.txt for utterance in data.utterances)
    if None in texts:
        unlabelled = next(utterance for utterance in data.utterances if utterance.txt is None)
        raise InputError(f"{data.where(unlabelled)}: no `txt`; give the keyword, or {FILLER}")
    return Counter({text: count for text, count in texts.items() if text is not None})


def refuse_ambiguous(data: DataList, names: Collection[str], known: Collection[str] = ()) -> None:
    """Refuse the rows that may or may not be one of the keywords `names`. The labels `known` are beyond doubt."""
    texts = label_texts(data)
    labels = {text: label for text in texts if isinstance(label := canonical(text), str)}
    doubts = {text: "is empty" for text, label in labels.items() if label == "<>"}
    counts = Counter[str]()
    for text, label in labels.items():
        counts[label] += texts[text]
    plain = {label for text, label in labels.items() if not is_tag(text)}
    for name in names:
        others = {label for label in labels.values() if label not in (name, FILLER) and label not in known}
        typos = {label for label in others if _is_typo(label, name, counts)}
        # A plain word near the keyword is beyond doubt only among other transcripts, where keywords are tags.
        has_transcripts = name not in plain and bool((plain & others) - typos)
        holds_keyword = _pattern(name).search
        for text, label in labels.items():
            if label not in others:
                continue
            if name != FILLER and holds_keyword(label) and not is_tag(text):
                doubts[text] = f"holds {name} among other words"
            elif _letters(label) == _letters(name) or (label in typos and (is_tag(text) or not has_transcripts)):
                doubts[text] = f"is nearly {name}"
    if doubts:
        rows = [f"line {u.line}: {str(u.txt)[:60]!r} {doubts[u.txt]}" for u in data.utterances if u.txt in doubts]
        remedy = f"label each as its keyword or as {FILLER}, or name a dictionary that has it as a keyword of its own"
        raise InputError(
            f"{data.path}: {len(rows)} label(s) may or may not be a keyword ({some_of(rows, '; ')}); {remedy}"
        )


def _pattern(name: str) -> re.Pattern[str]:
    """The keyword as whole words of a canonical label, however they are spaced."""
    words = name.strip("<>")
    edge = f"[<>_'{_UNSPACED}]"
    inner = "_?".join(map(re.escape, words.split("_")))
    return re.compile(inner if re.search(f"[{_UNSPACED}]", words) else f"{edge}{inner}{edge}")


def _letters(label: str) -> str:
    """Without spaces, apostrophes, symbols, emoji and the accents of Latin, Greek and Cyrillic."""
    plain = re.sub("[<>_'\u0300-\u036f\ufe0f]", "", unicodedata.normalize("NFD", label))
    if plain.isalnum():
        return plain
    return "".join(character for character in plain if unicodedata.category(character)[0] not in "SC")


def _is_typo(label: str, name: str, counts: Counter[str]) -> bool:
    typed, meant = _letters(label), _letters(name)
    if len(meant) < SHORTEST_WITH_TYPOS or not _one_slip_apart(typed, meant):
        return False
    return len(meant) >= SHORTEST_WITHOUT_NEIGHBOURS or counts[label] < counts[name] / 2


def _one_slip_apart(first: str, second: str) -> bool:
    """One letter changed, added or dropped, or two neighbours swapped."""
    while first and second and first[0] == second[0]:
        first, second = first[1:], second[1:]
    while first and second and first[-1] == second[-1]:
        first, second = first[:-1], second[:-1]
    return max(len(first), len(second)) <= 1 or (len(first) == 2 and first == second[::-1])
