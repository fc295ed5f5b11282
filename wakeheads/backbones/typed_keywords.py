"""Typed keywords for a model that recognises tokens, such as wekws's CTC models."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wakeheads.backbones.checkpoint import Checkpoint
from wakeheads.backbones.engines.text_keyword import BLANK, Trellis
from wakeheads.data.keywords import canonical, format_dictionary
from wakeheads.errors import InputError, some_of
from wakeheads.formats.atomic import atomic_folder, write_file
from wakeheads.formats.text import read_lines
from wakeheads.formats.torch_files import write_torch_file

BLANK_NAMES = ("<blk>", "<blank>")
TOKEN_FILES = ("dict/dict.txt", "tokens.txt", "dict.txt")
WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"  # SentencePiece's mark.


class Tokens:
    """A CTC model's dictionary: a token and its number on each line."""

    def __init__(self, path: Path, outputs: int) -> None:
        self.path = path
        numbers: dict[str, int] = {}
        for line_number, line in read_lines(path):
            *token, number = line.split()
            if len(token) != 1 or not number.removeprefix("-").isdecimal():
                raise InputError(f"{path}:{line_number}: expected a token and its number, such as <blk> 0")
            numbers[unicodedata.normalize("NFC", token[0])] = int(number)
        # The tokens.txt that comes with wekws's ready-made models counts from 1.
        blank = next((number for token, number in numbers.items() if token.lower() in BLANK_NAMES), BLANK)
        self.outputs = {token: number - blank for token, number in numbers.items() if number > blank}
        if blank not in (0, 1) or max(self.outputs.values(), default=0) != outputs - 1:
            cause = f"does not number the model's {outputs} outputs, with the blank first"
            raise InputError(f"{path}: {cause}; name the token dictionary that it was trained with, with --dict")

    @classmethod
    def of(cls, checkpoint: Checkpoint, given: Path | None) -> "Tokens":
        """The named file or folder, or else the one beside the checkpoint. A stray ./dict could be any model's."""
        if given and not given.is_dir():
            return cls(given, checkpoint.outputs)
        folder = given or checkpoint.path.parent
        for name in TOKEN_FILES:
            if (folder / name).is_file():
                return cls(folder / name, checkpoint.outputs)
        raise InputError(f"{folder}: has no {' or '.join(TOKEN_FILES)}; name the model's tokens with --dict")

    def spell(self, text: str) -> list[str]:
        """A word that is a token is taken whole, and any other a character at a time."""
        tokens = []
        for word in unicodedata.normalize("NFC", text).split():
            if whole := self._token(word):
                tokens.append(whole)
            elif any(token.startswith(WORD_START) for token in self.outputs):
                raise InputError(f"{self.path}: holds word pieces, and {word} is none; type them with spaces between")
            elif lacking := [character for character in word if not self._token(character)]:
                raise InputError(f"{self.path}: has no token {some_of(lacking)}; spell {text} with its tokens")
            else:
                tokens += map(self._token, word)
        return tokens

    def _token(self, typed: str) -> str:
        return next((form for form in (typed, typed.lower(), typed.upper()) if form in self.outputs), "")


def spell_keywords(typed: Sequence[str], tokens: Tokens) -> dict[str, list[str]]:
    """Each keyword's tokens, by its name. `NAME=TEXT` gives it the name that it has in the lists."""
    spelled: dict[str, list[str]] = {}
    for keyword in typed:
        name, _, text = keyword.partition("=")
        name = str(canonical(f"<{name.strip('<> ')}>"))
        spelling = tokens.spell(text if "=" in keyword else keyword)
        if not spelling or name in spelled:
            raise InputError(f"the keyword {keyword!r} is empty or given twice; give distinct keywords")
        spelled[name] = spelling
    return spelled


def chain_trellis(outputs: Sequence[int]) -> Trellis:
    """CTC's states for one spelling: a blank, then each token and a blank. Equal tokens need the blank between."""
    labels = np.full(2 * len(outputs) + 1, BLANK)
    labels[1::2] = outputs
    sources: list[list[int]] = [[]]
    for state in range(1, len(labels)):
        may_skip = state >= 2 and labels[state] != labels[state - 2]
        sources.append([state - 1, state - 2] if may_skip else [state - 1])
    return Trellis(
        labels=labels,
        ends=np.arange(len(labels)) >= len(labels) - 2,
        bounds=np.cumsum([0, *map(len, sources)]),
        sources=np.array([source for own in sources for source in own]),
    )


def write_keyword_backbone(checkpoint: Checkpoint, config: Path, names: Sequence[str], out_dir: Path) -> Path:
    """A folder that every command takes as a backbone, from a checkpoint whose keywords are set."""
    with atomic_folder(out_dir) as folder:
        write_torch_file(folder / "final.pt", checkpoint.state)
        write_file(folder / "config.yaml", config.read_bytes())
        for name, text in format_dictionary(names).items():
            write_file(folder / "dict" / name, text)
    return out_dir / "final.pt"
