"""The exported file: an ONNX graph of the backbone, and all else as JSON in its metadata."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import onnx
from msgspec import Meta, Struct

from wakeheads.backbones.engines.compiled import CompiledEngine
from wakeheads.backbones.engines.layers import Layer, Operation, Relu, check_layers
from wakeheads.backbones.engines.text_keyword import TextKeywords, Trellis
from wakeheads.constants import MAX_CONTEXT
from wakeheads.errors import InputError, check_version
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.heads import Head, Linear
from wakeheads.heads.files import features_named
from wakeheads.heads.probes import size_of
from wakeheads.stream.onnx_graph import build_model, tensor_names

FORMAT_VERSION = 1
METADATA_KEY = "wakeheads"
MAX_BYTES = 2**28

Share = Annotated[float, Meta(ge=0, le=1)]


class StoredHead(Struct):
    """score = sigmoid(weight · (x - mu) / sd + bias). An alarm is a score at or over `threshold`."""

    name: str
    keyword: str
    column: Annotated[int, Meta(ge=0)]
    gate: Share
    threshold: Annotated[float, Meta(ge=0, le=2)]
    variant: Literal["anchor", "v1", "v2", "v2.5", "v3", "fit", "fit-small"]
    context: Annotated[int, Meta(ge=1, le=MAX_CONTEXT)]
    history: list[int]
    weight: list[float]
    bias: float
    mu: list[float]
    sd: list[Annotated[float, Meta(gt=0)]]

    def as_head(self, hidden_dim: int) -> Head:
        weight, mu, sd = np.array([self.weight, self.mu, self.sd], np.float32)
        features = features_named(self.variant, self.context, self.history)
        return Head(Linear(weight, self.bias, mu, sd), features, hidden_dim)


class _Wiring(Struct):
    operation: Operation
    source: int
    dilation: int
    relu: Relu
    skip: int


class _Version(Struct):
    version: int


class _Description(_Version):
    front_end: FeatureSettings
    layers: list[_Wiring]
    heads: Annotated[list[StoredHead], Meta(min_length=1)]
    text_keywords: list[tuple[list[int], list[bool], list[int], list[int]]] = []


def format_detector(engine: CompiledEngine, heads: Sequence[StoredHead]) -> bytes:
    layers = engine.network.layers
    wiring = [_Wiring(layer.operation, layer.source, layer.dilation, layer.relu, layer.skip) for layer in layers]
    trellises = engine.readout.trellises if isinstance(engine.readout, TextKeywords) else []
    graphs = [(t.labels.tolist(), t.ends.tolist(), t.bounds.tolist(), t.sources.tolist()) for t in trellises]
    model = build_model(layers, with_posteriors=not graphs)
    description = _Description(FORMAT_VERSION, engine.settings, wiring, list(heads), graphs)
    onnx.helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(description).decode()})
    return model.SerializeToString()


def read_detector(path: Path) -> tuple[CompiledEngine, list[StoredHead]]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is over {MAX_BYTES:,} bytes; check that it is the right file")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
        text = {entry.key: entry.value for entry in model.metadata_props}[METADATA_KEY]
        check_version(path, msgspec.json.decode(text, type=_Version).version, FORMAT_VERSION)
        description = msgspec.json.decode(text, type=_Description)
        engine = _engine(description, model)
        for head in description.heads:
            if head.column >= engine.outputs or size_of(
                head.as_head(engine.hidden_dim).known_features(), engine.hidden_dim
            ) != len(head.weight):
                raise ValueError(f"the head {head.name} does not fit the backbone")
    except (InputError, OSError):
        raise
    except Exception as error:  # Protobuf's, msgspec's and NumPy's errors share no base class.
        raise InputError(f"{path}: is not a whole detector ({error!r}); make one with `wakeheads export`") from None
    return engine, description.heads


def _engine(description: _Description, model: onnx.ModelProto) -> CompiledEngine:
    tensors, layers = {tensor.name: tensor for tensor in model.graph.initializer}, []
    for index, wiring in enumerate(description.layers):
        # Only the bytes inside the file: ONNX's own reader would follow paths to other files.
        weight, bias = (
            np.frombuffer(tensors[name].raw_data, "<f4").reshape(tensors[name].dims) for name in tensor_names(index)
        )
        layers.append(Layer(weight=weight, bias=bias, **msgspec.structs.asdict(wiring)))
    check_layers(layers, description.front_end.dim)
    trellises = [Trellis(*map(np.array, arrays)) for arrays in description.text_keywords]
    for trellis in trellises:
        trellis.check(layers[-1].outputs)
    return CompiledEngine(description.front_end, layers, TextKeywords(trellises) if trellises else None)
