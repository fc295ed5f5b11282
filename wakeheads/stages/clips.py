"""A list's audio as arrays, for the Python interface."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from wakeheads.data.audio import BadAudio, describe, read_audio, source_of
from wakeheads.data.keywords import canonical
from wakeheads.data.lists import read_list
from wakeheads.errors import InputError


def read_clips(path: str | PathLike, sample_rate: int = 16000) -> Iterator[tuple[np.ndarray, str | int | None]]:
    """Each utterance's samples, as floats in ±1, and its label as wekws writes it: `<HEY_SNIPS>`, or an id."""
    data = read_list(Path(path))
    for utterance in data.utterances:
        try:
            samples = read_audio(source_of(data, utterance), sample_rate)
        except BadAudio as reason:
            raise InputError(describe(data, utterance, reason)) from None
        yield samples, None if utterance.txt is None else canonical(utterance.txt)
