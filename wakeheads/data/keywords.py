"""Dictionaries, and matching a keyword however it is spelled and in either wekws dialect."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from wakeheads.data.labels import FILLER, canonical, label_texts, names_no_keyword, refuse_ambiguous
from wakeheads.data.lists import DataList
from wakeheads.errors import InputError, some_of
from wakeheads.formats.text import read_lines

PAPER_COLUMNS = {"<HEY_SNIPS>": 0, "<HI_XIAOWEN>": 0, "<NIHAO_WENWEN>": 1}
NEED_DICTIONARY = "name the dictionary with --dict"
DICTIONARY_FILES = ("dict.txt", "words.txt")


@dataclass(frozen=True)
class Keyword:
    """A canonical name and an output column; either may be unknown. `known` has its dictionary's names."""

    name: str | None
    column: int | None
    known: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.name:  # Files of 0.1.0 may hold a name with its punctuation.
            object.__setattr__(self, "name", str(canonical(self.name)))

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
        label, known = canonical(typed), frozenset(self.columns)
        if isinstance(label, str):
            implied = None if self.path else PAPER_COLUMNS.get(label)
            return Keyword(label, self.columns.get(label, implied), known)
        name = next((name for name, column in self.columns.items() if column == label), None)
        return Keyword(name, label, known)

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
        return Keyword(keyword.name, column, keyword.known)

    def spelling(self, keyword: Keyword) -> str:
        return self.spellings.get(keyword.name or "", str(keyword))

    def or_implied_by(self, data: DataList, outputs: int = 0) -> "Dictionary":
        """Without a file: the paper's keywords, or the only keyword of a list for a one-output backbone."""
        if self.path:
            return self
        names = [label for label in distinct_labels(data) if isinstance(label, str) and not names_no_keyword(label)]
        if outputs == len(names) == 1:
            return Dictionary({names[0]: 0})
        known = {name: PAPER_COLUMNS[name] for name in names if name in PAPER_COLUMNS}
        return Dictionary(known if len(set(known.values())) == len(known) else {})


def find_dictionary(given: Path | None, checkpoint: Path | None = None) -> Dictionary:
    """The named dictionary, or else the dict folder beside the checkpoint, or else ./dict, if any.

    Two that disagree are refused. Only one that was named may give a column another name.
    """
    own = dictionary_in(checkpoint.parent / "dict") if checkpoint else None
    is_named = given is not None and given != Path("dict")  # The paper's release passes ./dict, there or not.
    other = read_dictionary(given) if given and is_named else dictionary_in(Path("dict"))
    if own is None or other is None:
        return own or other or Dictionary()
    own_names = {column: name for name, column in own.columns.items()}
    for name, column in other.columns.items():
        is_moved = own.columns.get(name, column) != column
        if is_moved or (not is_named and own_names.get(column) != name):
            there = f"it in column {own.columns[name]}" if is_moved else f"{own_names.get(column, 'nothing')} there"
            cause = f"{other.path} has {name} in column {column}, but {own.path} has {there}"
            raise InputError(f"{cause}; the second is beside the checkpoint, so name that with --dict, or correct it")
    return other if given else own


def dictionary_in(folder: Path) -> Dictionary | None:
    return read_dictionary(folder) if any((folder / name).is_file() for name in DICTIONARY_FILES) else None


def read_dictionary(path: Path) -> Dictionary:
    if path.is_dir():
        path /= "dict.txt" if (path / "dict.txt").exists() else "words.txt"
    lines = list(read_lines(path))
    if lines and canonical(lines[0][1]) == FILLER:  # Today's words.txt: the names alone, in the columns' order.
        if path.name == "words.txt" and path.with_name("dict.txt").is_file():
            return read_dictionary(path.with_name("dict.txt"))
        lines = [(number, f"{line} {column}") for column, (number, line) in enumerate(lines, -1)]
    columns: dict[str, int] = {}
    spellings = {}
    for number, line in lines:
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
    return list(dict.fromkeys(map(canonical, label_texts(data))))


def label_columns(data: DataList, columns: dict[str, int]) -> np.ndarray:
    """Each utterance's dictionary id, or -1 for filler."""
    refuse_ambiguous(data, columns, known=columns)
    labels = {text: canonical(text) for text in label_texts(data)}
    ids: dict[object, int] = {
        text: label if isinstance(label, int) else columns.get(label, -1) for text, label in labels.items()
    }
    return np.array([ids[utterance.txt] for utterance in data.utterances])


def positives(data: DataList, keyword: Keyword, need_both: bool = True) -> np.ndarray:
    """Which utterances are the keyword. With `need_both`, some must be and some must not."""
    labels = distinct_labels(data)
    for label in labels:
        is_name = isinstance(label, str)
        is_filler = label == FILLER if is_name else int(label) < 0
        if not is_filler and (keyword.name if is_name else keyword.column) is None:
            raise InputError(f"{data.path}: cannot tell if the label {label} is {keyword}; {NEED_DICTIONARY}")
    refuse_ambiguous(data, [keyword.name] if keyword.name else [], keyword.known)
    matching = set(filter(keyword.matches, label_texts(data)))
    found = np.array([utterance.txt in matching for utterance in data.utterances], bool)
    if need_both and not found.any():
        raise InputError(f"{data.path}: no utterance is {keyword}; its labels are {some_of([*map(str, labels)])}")
    if need_both and found.all():
        raise InputError(f"{data.path}: every utterance is {keyword}; add negatives labelled {FILLER}")
    return found
