"""What a detector is made of: a backbone, a head for each keyword, and perhaps a verifier."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from wakeheads.backbones.engines.compiled import CompiledEngine
from wakeheads.backbones.engines.text_keyword import TextKeywords, Trellis
from wakeheads.constants import MAX_CONTEXT
from wakeheads.heads.head import Head, Linear
from wakeheads.metrics import Tail
from wakeheads.stream.feature_program import FeatureProgram, record

CALL_SAMPLES = 1280  # What one call of the graph takes. A verifier's excerpt ends on a multiple of it.
NEVER = float(np.finfo(np.float32).max)  # A threshold that nothing reaches. JSON has no infinity.

Frames = Annotated[int, Meta(ge=0, le=MAX_CONTEXT + 1)]


class Peaks(Struct, frozen=True, tag="peaks"):
    """Proposes the peaks of a column's logit, with that logit.

    A peak is at or over the logit `gate`, over the `before` frames before it, and not under the `after` after it.
    """

    gate: float
    before: Frames
    after: Frames


class Windows(Struct, frozen=True, tag="windows", dict=True):
    """The paper's head. Proposes the peaks of a column's posterior from `gate` up, each with its window's logit."""

    gate: Annotated[float, Meta(ge=0, le=1)]
    features: FeatureProgram
    weight: list[float]
    bias: float
    mu: list[float]
    sd: list[Annotated[float, Meta(gt=0)]]

    @classmethod
    def of(cls, head: Head) -> "Windows":
        linear = head.linear()
        features = record(head.known_features(), head.hidden_dim)
        return cls(head.gate, features, linear.weight.tolist(), linear.bias, linear.mu.tolist(), linear.sd.tolist())

    @property
    def before(self) -> int:
        return self.features.look_back

    @property
    def after(self) -> int:
        return self.features.context

    @cached_property
    def classifier(self) -> Linear:
        weight, mu, sd = np.array([self.weight, self.mu, self.sd], np.float32)
        return Linear(weight, self.bias, mu, sd)


class Veto(Struct, frozen=True):
    """Lowers a logit by as much as weight · window + bias lies under 0.

    For the word's place n, the window is the verifier's values that end `n * stride` before their end. One
    head's vetoes all have the same length and stride.
    """

    weight: list[float]
    bias: float
    stride: Annotated[int, Meta(ge=0)]


class VerifierArrays(NamedTuple):
    """A `VerifierHead` laid out for products. The first veto is always 0."""

    weights: np.ndarray  # (places, the verifier's values)
    windows: np.ndarray  # (places, length): which values the vetoes read
    veto_weights: np.ndarray  # (vetoes, length)
    biases: np.ndarray  # (vetoes,), each with the head's own

    def logit(self, values: np.ndarray) -> float:
        vetoes = np.einsum("pl,vl->pv", values[self.windows], self.veto_weights) + self.biases
        return (np.einsum("ps,s->p", self.weights, values) + vetoes.min(axis=1)).max()


class VerifierHead(Struct, frozen=True):
    """logit = weight · the verifier's flattened output + bias + proposer_weight * the proposer's logit.

    `weight` may hold several such vectors end to end, as for a word at several places, and the highest product counts.
    At each place, the strongest of the `vetoes` is added first. A proposal whose logit is under `gate` is dropped
    unverified.
    """

    weight: list[float]
    bias: float
    proposer_weight: float = 0.0
    gate: float = -NEVER
    vetoes: list[Veto] = []

    def as_arrays(self, size: int) -> VerifierArrays:
        weights = np.array(self.weight, np.float32).reshape(-1, size)
        length, stride = (len(self.vetoes[0].weight), self.vetoes[0].stride) if self.vetoes else (1, 0)
        ends = size - stride * np.arange(len(weights))
        return VerifierArrays(
            weights,
            windows=ends[:, None] + np.arange(-length, 0),
            veto_weights=np.array([[0] * length, *(veto.weight for veto in self.vetoes)], np.float32),
            biases=self.bias + np.array([0, *(veto.bias for veto in self.vetoes)], np.float32),
        )


class KeywordHead(Struct, frozen=True, kw_only=True):
    """Fires at a logit of `threshold` or more, and then rests for `window_shift` frames.

    `tail` gives the threshold for any rate of false alarms. Detection does not use `keyword_means`: they are the mean
    features of the keyword's takes, which `adapt` needs.
    """

    name: str
    keyword: str
    column: Annotated[int, Meta(ge=0)]
    proposer: Peaks | Windows
    verifier: VerifierHead | None = None
    threshold: float
    window_shift: Annotated[int, Meta(ge=1, le=2**20)]
    tail: Tail | None = None
    keyword_means: list[list[float]] = []


@dataclass(frozen=True)
class DetectorFile:
    """`verifier` is an ONNX model with one float input, the newest samples, and one float output, of fixed shapes."""

    engine: CompiledEngine
    heads: tuple[KeywordHead, ...]
    verifier: bytes | None = None

    @property
    def keywords(self) -> list[str]:
        return list(dict.fromkeys(head.keyword for head in self.heads))

    @property
    def trellises(self) -> list[Trellis]:
        """Of typed keywords. Without any, the posteriors are the sigmoids of the logits."""
        return self.engine.readout.trellises if isinstance(self.engine.readout, TextKeywords) else []
