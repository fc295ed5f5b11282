"""Several detector files as one, with each encoder and verifier that they have in common loaded once."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wakeheads.backbones.engines.compiled import CompiledEngine
from wakeheads.backbones.engines.layers import Layer
from wakeheads.backbones.probe import digest_of
from wakeheads.errors import InputError
from wakeheads.stream.contents import DetectorFile, KeywordHead, VerifierArrays
from wakeheads.stream.detector_file import damaged, read_detector
from wakeheads.stream.verifier import Verifier


@dataclass
class Logits:
    """The readout that leaves them as they are."""

    outputs: int

    def new_state(self) -> None:
        return None

    def __call__(self, logits: np.ndarray, counts: np.ndarray, state: None) -> np.ndarray:
        return logits


class Encoder(NamedTuple):
    """`columns` has the output column of each head that reads it, by the head's number."""

    engine: CompiledEngine
    columns: dict[int, int]

    @property
    def gives_logits(self) -> bool:
        return isinstance(self.engine.readout, Logits)


class Check(NamedTuple):
    """What verifies a head: its file's verifier, and its own weights."""

    verifier: Verifier
    arrays: VerifierArrays


class Models:
    """Holds no state, so any number of streams can share it. Heads are numbered on through the files."""

    def __init__(self, sources: Iterable[Path | DetectorFile]) -> None:
        self.heads: list[KeywordHead] = []
        self.checks: dict[int, Check] = {}
        self._encoders: dict[str, Encoder] = {}
        self._verifiers: dict[str, Verifier] = {}
        for source in sources:
            path = source if isinstance(source, Path) else Path("the detector")
            self._add(path, read_detector(source) if isinstance(source, Path) else source)
        if not self.heads:
            raise ValueError("a detector needs at least one file")

    @property
    def encoders(self) -> list[Encoder]:
        return list(self._encoders.values())

    @property
    def sample_rate(self) -> int:
        return self.encoders[0].engine.sample_rate

    def _add(self, path: Path, file: DetectorFile) -> None:
        if self.heads and file.engine.sample_rate != self.sample_rate:
            found = f"takes {file.engine.sample_rate} Hz, and the detectors before it {self.sample_rate} Hz"
            raise InputError(f"{path}: {found}; run it by itself")
        key = _sharing_key(file)
        encoder, first_column = _joined(self._encoders.get(key), file)
        self._encoders[key] = encoder
        for head in file.heads:
            encoder.columns[len(self.heads)] = first_column + head.column
            if head.verifier and file.verifier:
                verifier = self._verifier(path, file.verifier)
                self.checks[len(self.heads)] = Check(verifier, head.verifier.as_arrays(verifier.size))
            self.heads.append(head)

    def _verifier(self, path: Path, model: bytes) -> Verifier:
        key = digest_of(model)
        if key not in self._verifiers:
            try:
                verifier = self._verifiers[key] = Verifier(model)
                verifier(np.zeros(verifier.excerpt, np.float32)).reshape(verifier.size)  # The first is the slowest.
            except ModuleNotFoundError:
                raise
            except Exception as error:  # The runtime's errors share no base class.
                raise damaged(path, error) from None
        return self._verifiers[key]


def _sharing_key(file: DetectorFile) -> str:
    """Files with one key differ at most in the weights of their last layer, which can then stand side by side."""
    *layers, last = file.engine.network.layers
    parts = [repr(file.engine.settings).encode(), *(layer.to_bytes() for layer in layers)]
    parts.append(repr((last.source, last.dilation, int(last.relu), len(last.weight))).encode())
    if file.trellises or last.skip >= 0:  # Their columns are not independent.
        parts += [last.to_bytes(), repr([[array.tolist() for array in trellis] for trellis in file.trellises]).encode()]
    return digest_of(*parts)


def _joined(encoder: Encoder | None, file: DetectorFile) -> tuple[Encoder, int]:
    """An encoder that has this file's columns too, and the first of them. No column's bits depend on another's."""
    settings, (*layers, last) = file.engine.settings, file.engine.network.layers
    if encoder is None:
        engine = file.engine if file.trellises else CompiledEngine(settings, [*layers, last], Logits(last.outputs))
        return Encoder(engine, {}), 0
    earlier: Layer = encoder.engine.network.layers[-1]
    if earlier.to_bytes() == last.to_bytes():
        return encoder, 0
    weight = np.concatenate([earlier.weight, last.weight], axis=-1)
    wider = replace(last, weight=weight, bias=np.concatenate([earlier.bias, last.bias]))
    return Encoder(CompiledEngine(settings, [*layers, wider], Logits(wider.outputs)), encoder.columns), earlier.outputs
