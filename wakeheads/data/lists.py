"""wekws data lists, and plain lists of keys."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from wakeheads.errors import InputError, explain_json, some_of
from wakeheads.formats.atomic import write_file
from wakeheads.formats.text import read_lines

MAX_SECONDS = 40 * 3600
SPLITS = ("train", "dev", "test")

Seconds = Annotated[float, msgspec.Meta(ge=0, le=MAX_SECONDS)]


class Utterance(msgspec.Struct, omit_defaults=True, gc=False):
    """One line of a list. `line` is filled in by the reader."""

    key: str
    txt: str | int | None = None
    duration: Seconds | None = None
    wav: str | None = None
    start: Seconds | None = None
    end: Seconds | None = None
    spk: str | int | None = None
    phones: str | None = None
    line: int = 0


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

    def audio_path(self, utterance: Utterance) -> str:
        """A relative path counts from the working directory, as in wekws, or else from the list."""
        if not (wav := utterance.wav):
            raise InputError(f"{self.where(utterance)}: no `wav`; give the path of the audio")
        if "\\" in wav and not os.path.exists(wav):
            wav = wav.replace("\\", "/")
        return wav if os.path.isabs(wav) or os.path.exists(wav) else os.path.join(self.path.parent, wav)


def read_list(path: Path) -> DataList:
    decoder = msgspec.json.Decoder(_TypedUtterance, strict=False)
    by_key: dict[str, Utterance] = {}
    for number, line in read_lines(path):
        try:
            utterance = decoder.decode(line)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}:{number}: {error}; correct that entry") from None
        except msgspec.DecodeError as error:
            raise InputError(f"{path}:{number}: {explain_json(error)}") from None
        except RecursionError:
            raise InputError(f"{path}:{number}: nested too deeply; a line is one flat JSON object") from None
        key = utterance.key = str(utterance.key).strip()
        utterance.line = number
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
    rows = (msgspec.to_builtins(msgspec.structs.replace(utterance, line=0)) for utterance in utterances)
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def write_list(path: Path, utterances: Sequence[Utterance]) -> None:
    write_file(path, format_list(utterances))


def find_list(folder: Path, split: str) -> Path:
    """`train.list`, or `train/data.list` as wekws's recipes leave it."""
    for path in (folder / f"{split}.list", folder / split / "data.list"):
        if path.is_file():
            return path
    raise InputError(f"{folder}: has neither {split}.list nor {split}/data.list; name the folder of the lists")


def read_keys(path: Path) -> dict[str, int]:
    """Each line's first word and its line number. A # and a space start a comment."""
    return {line.split()[0]: number for number, line in read_lines(path) if line.split()[0] != "#"}


def contradicts(duration: float | np.ndarray, measured: float | np.ndarray) -> bool | np.ndarray:
    """Whether a list's duration is further from the truth than rounding and codec padding explain."""
    return abs(duration - measured) > 0.1 + 0.002 * duration


def leaks(test: DataList, others: dict[str, DataList]) -> list[str]:
    """A note for each list that shares keys with the test list."""
    test_keys, notes = set(test.keys), []
    for name, data in others.items():
        if shared := [key for key in data.keys if key in test_keys]:
            notes.append(f"{len(shared)} {name} key(s) are also in the test list: {some_of(shared)}")
    return notes
