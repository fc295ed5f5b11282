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
    text = unicodedata.normalize("NFKC", str(label)).strip().strip("'\"")
    if number := re.fullmatch(r"(-?\d{1,9})(\.0*)?", text):
        return int(number[1])
    words = (word.strip("'") for word in text.translate(_PLAIN).upper().split())
    name = re.sub(f"(?<=[{_UNSPACED}])_(?=[{_UNSPACED}])", "", "_".join(word for word in words if word))
    return f"<{unicodedata.normalize('NFC', name)}>"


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
    for name in names:
        # Where the keyword itself is written like a transcript, a transcript may be a misspelt keyword.
        is_bare = any(label == name and not is_tag(text) for text, label in labels.items())
        holds_keyword = _pattern(name).search
        for text, label in labels.items():
            if label in (name, FILLER) or label in known:
                continue
            if name != FILLER and holds_keyword(label) and not is_tag(text):
                doubts[text] = f"holds {name} among other words"
            elif _letters(label) == _letters(name) or ((is_bare or is_tag(text)) and _is_typo(label, name, counts)):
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
    """Without spaces, apostrophes and the accents of Latin, Greek and Cyrillic."""
    return re.sub("[<>_'\u0300-\u036f]", "", unicodedata.normalize("NFD", label))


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
