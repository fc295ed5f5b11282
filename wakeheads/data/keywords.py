"""Dictionaries, and matching a keyword however it is spelled and in either wekws dialect."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from wakeheads.data.lists import DataList
from wakeheads.errors import InputError, some_of
from wakeheads.formats.text import read_lines

FILLER = "<FILLER>"
PAPER_COLUMNS = {"<HEY_SNIPS>": 0, "<HI_XIAOWEN>": 0, "<NIHAO_WENWEN>": 1}
NEED_DICTIONARY = "name the dictionary with --dict"


@lru_cache(maxsize=4096)
def canonical(label: str | int) -> str | int:
    """A column number, or the name as wekws now writes it: `Hey Snips` is `<HEY_SNIPS>`."""
    text = str(label).strip().strip("'\"")
    if re.fullmatch(r"-?\d{1,9}", text):
        return int(text)
    return "<" + re.sub(r"[\s_-]+", "_", text.strip("<> ").upper()) + ">"


@dataclass(frozen=True)
class Keyword:
    """A canonical name and an output column; either may be unknown."""

    name: str | None
    column: int | None

    def __str__(self) -> str:
        return self.name or str(self.column)

    def matches(self, label: str | int) -> bool:
        return canonical(label) in (self.name, self.column)


@dataclass(frozen=True)
class Dictionary:
    """Columns by canonical name. Without a `path` it holds only what the paper or the list implies."""

    columns: dict[str, int] = field(default_factory=dict)
    path: Path | None = None
    spellings: dict[str, str] = field(default_factory=dict)  # As in a dict.txt, for score lines.

    def lookup(self, typed: str | int) -> Keyword:
        label = canonical(typed)
        if isinstance(label, str):
            return Keyword(label, self.columns.get(label, None if self.path else PAPER_COLUMNS.get(label)))
        return Keyword(next((name for name, column in self.columns.items() if column == label), None), label)

    def output(self, typed: str | int | None, column: int | None, outputs: int) -> Keyword:
        """The keyword that a name, a column or both select among a backbone's outputs."""
        keyword = self.lookup((column or 0) if typed is None else typed)
        if self.path and keyword.column is None:
            known = some_of(list(self.columns))
            raise InputError(f"{self.path}: has no keyword {keyword}; it has {known}")
        if self.path and column is not None and keyword.column != column:
            found = f"{keyword} is column {keyword.column}, not {column}"
            raise InputError(f"{self.path}: {found}; correct the keyword or its index")
        if column is None:
            column = 0 if keyword.column is None and outputs == 1 else keyword.column
        if column is None:
            raise InputError(f"the column of {keyword} is not known; give its index, or {NEED_DICTIONARY}")
        if keyword.column not in (None, column):
            found = f"{keyword} is column {keyword.column}, not {column}"
            raise InputError(f"{found}; correct the index, or {NEED_DICTIONARY}")
        if not 0 <= column < outputs:
            raise InputError(f"the backbone has columns 0 to {outputs - 1}, not {column}; correct the keyword")
        return Keyword(keyword.name, column)

    def spelling(self, keyword: Keyword) -> str:
        return self.spellings.get(keyword.name or "", str(keyword))

    def or_implied_by(self, data: DataList, outputs: int = 0) -> "Dictionary":
        """Without a file: the paper's keywords, or the only keyword of a list for a one-output backbone."""
        if self.path:
            return self
        names = [label for label in distinct_labels(data) if isinstance(label, str) and label != FILLER]
        if outputs == len(names) == 1:
            return Dictionary({names[0]: 0})
        known = {name: PAPER_COLUMNS[name] for name in names if name in PAPER_COLUMNS}
        return Dictionary(known if len(set(known.values())) == len(known) else {})


def find_dictionary(given: Path | None, checkpoint: Path | None = None) -> Dictionary:
    """The named dictionary, or else ./dict, or else the dict folder beside the checkpoint, if any."""
    if given and (given != Path("dict") or given.exists()):
        return read_dictionary(given)
    folders = [Path("dict"), *([checkpoint.parent / "dict"] if checkpoint else [])]
    return next((read_dictionary(folder) for folder in folders if folder.is_dir()), Dictionary())


def read_dictionary(path: Path) -> Dictionary:
    if path.is_dir():
        path /= "dict.txt" if (path / "dict.txt").exists() else "words.txt"
    columns: dict[str, int] = {}
    spellings = {}
    for number, line in read_lines(path):
        *words, last = line.split()
        column, name = canonical(last), str(canonical(" ".join(words)))
        if not words or not isinstance(column, int):
            raise InputError(f"{path}:{number}: expected a keyword and its column, such as <HEY_SNIPS> 0")
        if column >= 0:
            if name in columns or column in columns.values():
                raise InputError(f"{path}:{number}: this keyword or column is given twice; remove one")
            columns[name] = column
            if path.name != "words.txt":
                spellings[name] = "_".join(words)
    if not columns:
        raise InputError(f"{path}: names no keyword; give lines such as <HEY_SNIPS> 0")
    return Dictionary(columns, path, spellings)


def format_dictionary(names: Iterable[str]) -> dict[str, str]:
    """The two files of a wekws dictionary folder, by name."""
    words = [FILLER, *names]
    return {
        "dict.txt": "".join(f"{word} {column}\n" for column, word in enumerate(words, -1)),
        "words.txt": "".join(f"{word}\n" for word in words),
    }


def distinct_labels(data: DataList) -> list[str | int]:
    texts = dict.fromkeys(utterance.txt for utterance in data.utterances)
    if None in texts:
        unlabelled = next(utterance for utterance in data.utterances if utterance.txt is None)
        raise InputError(f"{data.where(unlabelled)}: no `txt`; give the keyword, or {FILLER}")
    return list(dict.fromkeys(canonical(text) for text in texts))


def label_columns(data: DataList, columns: dict[str, int]) -> np.ndarray:
    """Each utterance's dictionary id, or -1 for filler."""
    distinct_labels(data)
    labels = (canonical(utterance.txt) for utterance in data.utterances)
    return np.array([label if isinstance(label, int) else columns.get(label, -1) for label in labels])


def positives(data: DataList, keyword: Keyword, need_both: bool = True) -> np.ndarray:
    """Which utterances are the keyword. There must be some that are and some that are not."""
    labels = distinct_labels(data)
    for label in labels:
        is_name = isinstance(label, str)
        is_filler = label == FILLER if is_name else int(label) < 0
        if not is_filler and (keyword.name if is_name else keyword.column) is None:
            raise InputError(f"{data.path}: cannot tell if the label {label} is {keyword}; {NEED_DICTIONARY}")
    matching = {text for text in {u.txt for u in data.utterances} if text is not None and keyword.matches(text)}
    found = np.array([utterance.txt in matching for utterance in data.utterances], bool)
    if need_both and not found.any():
        raise InputError(f"{data.path}: no utterance is {keyword}; its labels are {some_of([*map(str, labels)])}")
    if need_both and found.all():
        raise InputError(f"{data.path}: every utterance is {keyword}; add negatives labelled {FILLER}")
    return found
