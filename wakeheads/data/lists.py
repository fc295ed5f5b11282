"""wekws data lists, and plain lists of keys."""

import filecmp
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from wakeheads.data.identity import Segment, shared_audio
from wakeheads.errors import InputError, explain_json, some_of
from wakeheads.formats.atomic import write_file
from wakeheads.formats.text import read_lines

MAX_SECONDS = 40 * 3600
SPLITS = ("train", "dev", "test")
FIELDS = ("key", "txt", "duration", "wav", "start", "end", "spk", "phones")
NO_VALUE = "(none)"

Seconds = Annotated[float, msgspec.Meta(ge=0, le=MAX_SECONDS)]


class Utterance(msgspec.Struct, gc=False):
    """One line of a list. `extra` has the fields not named here; it and `line` are filled in by the reader."""

    key: str
    txt: str | int | None = None
    duration: Seconds | None = None
    wav: str | None = None
    start: Seconds | None = None
    end: Seconds | None = None
    spk: str | int | None = None
    phones: str | None = None
    line: int = msgspec.field(default=0, name="(line)")  # Renamed, as a list may have its own `line`.
    extra: dict[str, Any] = msgspec.field(default_factory=dict, name="(extra)")

    def get(self, name: str) -> Any:
        """Any field of the line, or None. `speaker` stands for `spk`."""
        if name in FIELDS:
            return getattr(self, name)
        return self.extra.get(name, self.spk if name == "speaker" else None)

    def as_row(self) -> dict[str, Any]:
        return {name: value for name in FIELDS if (value := getattr(self, name)) is not None} | self.extra


class _TypedUtterance(Utterance):
    key: str | int  # type: ignore[assignment]  # Spreadsheets and scripts write numeric keys bare.


@dataclass(frozen=True)
class DataList:
    path: Path
    utterances: list[Utterance]

    def __len__(self) -> int:
        return len(self.utterances)

    @property
    def keys(self) -> list[str]:
        return [utterance.key for utterance in self.utterances]

    def where(self, utterance: Utterance) -> str:
        return f"{self.path}:{utterance.line}"

    def without(self, keys: Iterable[str]) -> "DataList":
        removed = set(keys)
        return DataList(self.path, [utterance for utterance in self.utterances if utterance.key not in removed])

    def groups(self, field: str) -> dict[str, np.ndarray]:
        """The rows that share each value of a field, in the order in which the values first appear."""
        rows: dict[str, list[int]] = {}
        for row, utterance in enumerate(self.utterances):
            value = utterance.get(field)
            rows.setdefault(NO_VALUE if value is None else str(value).strip() or NO_VALUE, []).append(row)
        if list(rows) == [NO_VALUE]:
            known = dict.fromkeys(name for utterance in self.utterances for name in utterance.as_row())
            raise InputError(f"{self.path}: no row has the field `{field}`; choose from {some_of(list(known))}")
        return {value: np.array(members) for value, members in rows.items()}

    def segments(self) -> list[Segment]:
        """Of the utterances that name their audio."""
        return [Segment(u.key, self.audio_path(u), u.start, u.end) for u in self.utterances if u.wav]

    def audio_path(self, utterance: Utterance) -> str:
        """A relative path counts from the working directory, as in wekws, or else from the list."""
        if not (wav := utterance.wav):
            raise InputError(f"{self.where(utterance)}: no `wav`; give the path of the audio")
        if "\\" in wav and not os.path.exists(wav):
            wav = wav.replace("\\", "/")
        return wav if os.path.isabs(wav) or os.path.exists(wav) else os.path.join(self.path.parent, wav)


def read_list(path: Path) -> DataList:
    decoder = msgspec.json.Decoder(_TypedUtterance, strict=False)
    named = frozenset(FIELDS)
    by_key: dict[str, Utterance] = {}
    for number, line in read_lines(path):
        try:
            utterance, row = decoder.decode(line), msgspec.json.decode(line)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}:{number}: {error}; correct that entry") from None
        except msgspec.DecodeError as error:
            raise InputError(f"{path}:{number}: {explain_json(error)}") from None
        except RecursionError:
            raise InputError(f"{path}:{number}: nested too deeply; a line is one flat JSON object") from None
        key = utterance.key = str(utterance.key).strip()
        utterance.line = number
        if not named.issuperset(row):
            utterance.extra = {name: value for name, value in row.items() if name not in named}
        if not key or " " in key or not key.isprintable():
            raise InputError(f"{path}:{number}: the key {key!r} is empty or has white space; rename it")
        if by_key.setdefault(key, utterance) is not utterance:
            raise InputError(f"{path}:{number}: the key {key} is on line {by_key[key].line} too; rename one")
        if utterance.end is not None and utterance.end < (utterance.start or 0):
            raise InputError(f"{path}:{number}: `end` is before `start`; both are seconds into the file")
    if not by_key:
        raise InputError(f"{path}: the list is empty; give one JSON object a line")
    return DataList(path, list(by_key.values()))


def format_list(utterances: Sequence[Utterance]) -> str:
    return "".join(json.dumps(utterance.as_row(), ensure_ascii=False) + "\n" for utterance in utterances)


def write_list(path: Path, utterances: Sequence[Utterance]) -> None:
    write_file(path, format_list(utterances))


def find_list(folder: Path, split: str) -> Path:
    """`train.list`, `train_data.list` as in the paper's release, or `train/data.list` as in wekws's recipes."""
    names = [f"{split}.list", f"{split}_data.list", f"{split}/data.list"]
    found = [folder / name for name in names if (folder / name).is_file()]
    if not found:
        raise InputError(f"{folder}: has none of {some_of(names)}; name the folder of the lists")
    for other in found[1:]:
        if not filecmp.cmp(found[0], other, shallow=False):
            raise InputError(f"{found[0]} and {other} differ, and either could be the {split} list; move one away")
    return found[0]


def read_keys(path: Path) -> dict[str, int]:
    """Each line's first word and its line number. A # and a space start a comment."""
    return {line.split()[0]: number for number, line in read_lines(path) if line.split()[0] != "#"}


def contradicts(duration: float | np.ndarray, measured: float | np.ndarray) -> bool | np.ndarray:
    """Whether a list's duration is further from the truth than rounding and codec padding explain."""
    return abs(duration - measured) > 0.1 + 0.002 * duration


def leaks(test: DataList, others: dict[str, DataList]) -> list[str]:
    """A note for each list that shares keys with the test list, and for each that shares audio under other keys."""
    test_keys, notes = set(test.keys), []
    for name, data in others.items():
        if shared := [key for key in data.keys if key in test_keys]:
            notes.append(f"{len(shared)} {name} key(s) are also in the test list: {some_of(shared)}")
        if copies := shared_audio(data.without(shared).segments(), test.segments()):
            notes.append(f"{len(copies)} {name} clip(s) are in the test list under another key: {some_of(copies)}")
    return notes
