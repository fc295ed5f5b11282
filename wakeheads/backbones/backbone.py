"""A frozen detector: samples in, posteriors and hidden states out."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from wakeheads.backbones.engines.compiled import CompiledEngine
from wakeheads.backbones.engines.function import BackboneFunction, FunctionEngine
from wakeheads.backbones.engines.interface import Engine, FeatureEngine
from wakeheads.backbones.engines.layers import Layer, check_layers
from wakeheads.backbones.probe import behaviour_digest, digest_of, probe_outputs
from wakeheads.data.keywords import Dictionary, Keyword, canonical
from wakeheads.errors import InputError
from wakeheads.formats.origin import Origin
from wakeheads.frontend.samples import as_floats
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.frontend.timing import to_frames


@dataclass(frozen=True, repr=False)
class Backbone:
    """Made by `load_backbone` or `Backbone.from_callable`. Call it on samples.

    Pools and heads record `digest` and `front_end`, and are refused by a backbone with others. `path` names the
    backbone in messages, and `files` are all that it was read from. `code` stands for source that is not ours,
    and `network` for what a changed wekws checkout does with the weights.
    """

    path: Path
    engine: Engine
    dictionary: Dictionary
    digest: str
    front_end: str
    files: tuple[Path, ...] = ()
    code: str = ""
    network: str = ""

    def __call__(self, samples: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """(T, keywords) posteriors and (T, H) hidden states, of int16 or floats in ±1 at `sample_rate`."""
        posteriors, hidden, _ = self.engine.batch([as_floats(samples)])
        return posteriors, np.ascontiguousarray(hidden[:, : self.hidden_dim])

    def logits(self, samples: ArrayLike) -> np.ndarray:
        """(T, outputs of the network). For a CTC model, their softmax is each token's posterior."""
        engine = self.exportable()
        features, counts = engine.front_end.batch([as_floats(samples)])
        return engine.network.run(features, counts)[0]

    @classmethod
    def from_callable(
        cls,
        function: BackboneFunction,
        sample_rate: int,
        frame_seconds: float,
        *,
        keywords: Sequence[str] = (),
        identity: str | None = None,
    ) -> "Backbone":
        """Any frozen detector as a backbone.

        `function` takes one clip, as float32 in ±1, and returns (T, keywords) posteriors in 0 to 1 and (T, H)
        hidden states, as arrays or tensors. `keywords` names the columns. Heads know their backbone by what it
        gives for a fixed signal, or by `identity`, which you must then change whenever the model changes.
        """
        name = getattr(function, "__name__", type(function).__name__)
        engine = FunctionEngine(function, sample_rate, frame_seconds, name)
        outputs = probe_outputs(engine)
        return cls(
            path=Path(name),
            engine=engine,
            dictionary=_dictionary_of(keywords, engine.outputs, name),
            digest=identity or behaviour_digest(outputs),
            front_end=f"its own, every {1000 * frame_seconds:g} ms, {engine.sample_rate} Hz",
            code=digest_of(_source_of(function), *(values.tobytes() for values in outputs)),
        )

    @classmethod
    def from_layers(
        cls, settings: FeatureSettings, layers: Sequence[Layer], keywords: Sequence[str] = ()
    ) -> "Backbone":
        """A list of layers behind our front end, with a sigmoid after the last."""
        check_layers(layers, settings.dim)
        engine = CompiledEngine(settings, layers)
        return cls(
            path=Path("layers"),
            engine=engine,
            dictionary=_dictionary_of(keywords, engine.outputs, "the backbone"),
            digest=digest_of(*(layer.to_bytes() for layer in layers)),
            front_end=str(settings),
        )

    @property
    def sample_rate(self) -> int:
        return self.engine.sample_rate

    @property
    def frame_seconds(self) -> float:
        return self.engine.frame_seconds

    @property
    def hidden_dim(self) -> int:
        return self.engine.hidden_dim

    @property
    def outputs(self) -> int:
        return self.engine.outputs

    @property
    def keywords(self) -> list[str]:
        """Each column's name, or its number where no dictionary names it."""
        return [str(self.dictionary.lookup(column)) for column in range(self.outputs)]

    @property
    def fingerprint(self) -> str:
        """Changes whenever the outputs could, even in the last bit, but for a change to this package."""
        parts = (self.digest, self.front_end, self.code, self.engine.channel, type(self.engine).__name__)
        return digest_of(repr(parts).encode())

    @property
    def feature_engine(self) -> FeatureEngine | None:
        """None if the backbone has a front end of its own, which cannot be warped."""
        return self.engine if isinstance(self.engine, FeatureEngine) else None

    def exportable(self) -> CompiledEngine:
        if not isinstance(self.engine, CompiledEngine):
            cause = "is Python code, and a detector file can hold only the networks that are built in"
            raise InputError(f"{self.path}: {cause}; run its heads with `wakeheads score` or from Python")
        return self.engine

    def frames(self, steps: int) -> int:
        """This backbone's frames in so many steps of 10 ms."""
        return to_frames(steps, self.frame_seconds)

    def origin(self, keyword: Keyword, gate: float) -> Origin:
        assert keyword.column is not None
        return Origin(
            self.digest,
            self.front_end,
            keyword.name,
            keyword.column,
            gate,
            network=self.network,
            frame_seconds=self.frame_seconds,
        )

    def __repr__(self) -> str:
        return f"<Backbone {self.path}: {', '.join(self.keywords)}; H {self.hidden_dim}; {self.front_end}>"


def _dictionary_of(keywords: Sequence[str], outputs: int, name: str) -> Dictionary:
    keywords = [keywords] if isinstance(keywords, str) else keywords
    columns = {str(canonical(keyword)): column for column, keyword in enumerate(keywords)}
    if not keywords:
        return Dictionary()
    if not len(keywords) == len(columns) == outputs:
        raise InputError(f"{name}: has {outputs} output(s), but its keywords are {list(keywords)}; name each one once")
    return Dictionary(columns, Path(name))


def _source_of(function: BackboneFunction) -> bytes:
    """Empty for a function with no file, such as one typed at a prompt."""
    try:
        return inspect.getsource(function if inspect.isroutine(function) else type(function)).encode()
    except (OSError, TypeError):
        return b""
