"""The detector's file: an ONNX graph that runs alone, with a description in its metadata from which we read it."""

import json
import math
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import onnx
from msgspec import Meta, Struct

from wakeheads.backbones.engines.compiled import CompiledEngine
from wakeheads.backbones.engines.layers import Layer, Operation, Relu, check_layers
from wakeheads.backbones.engines.text_keyword import TextKeywords, Trellis
from wakeheads.constants import MAX_CONTEXT, WINDOW_SHIFT
from wakeheads.errors import InputError, check_version
from wakeheads.formats.atomic import write_file
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.heads.files import features_named
from wakeheads.metrics import to_logits
from wakeheads.stream.contents import NEVER, DetectorFile, KeywordHead, Peaks, VerifierHead, Windows
from wakeheads.stream.feature_program import record
from wakeheads.stream.graph.model import build_model
from wakeheads.stream.graph.network import tensor_names
from wakeheads.stream.verifier import shape_of, verifier_graph, verifier_model

FORMAT_VERSION = 2
DESCRIPTION_KEY, SUMMARY_KEY = "wakeheads", "detector"
MAX_BYTES = 2**28


class _Wiring(Struct):
    operation: Operation
    source: int
    dilation: int
    relu: Relu
    skip: int


class _Version(Struct):
    version: int


class _Backbone(_Version, kw_only=True):
    front_end: FeatureSettings
    layers: list[_Wiring]
    text_keywords: list[tuple[list[int], list[bool], list[int], list[int]]] = []


class _Description(_Backbone, kw_only=True):
    heads: tuple[KeywordHead, ...]
    verifier_input: tuple[str, list[int]] | None = None


class _FirstHead(Struct):
    """Version 1's. It names its features, and its threshold is a score."""

    name: str
    keyword: str
    column: Annotated[int, Meta(ge=0)]
    gate: Annotated[float, Meta(ge=0, le=1)]
    threshold: float
    variant: str
    context: int
    history: list[int]
    weight: list[float]
    bias: float
    mu: list[float]
    sd: list[Annotated[float, Meta(gt=0)]]

    def migrated(self, hidden_dim: int) -> KeywordHead:
        features = record(features_named(self.variant, self.context, self.history), hidden_dim)
        return KeywordHead(
            name=self.name,
            keyword=self.keyword,
            column=self.column,
            proposer=Windows(self.gate, features, self.weight, self.bias, self.mu, self.sd),
            threshold=logit_threshold(self.threshold),
            window_shift=WINDOW_SHIFT,
        )


class _FirstHeads(Struct):
    heads: list[_FirstHead]


def logit_threshold(score: float) -> float:
    """The logit from which a score file's six decimals reach `score`. A score that rounds to 0 never fires."""
    if not score >= 0:
        raise ValueError(f"a threshold is a score from 0 to 1, not {score}")
    return float(np.float32(to_logits(max(round(score, 6), 1e-6) - 5e-7))) if score <= 1 else NEVER


def write_detector(path: str | Path, file: DetectorFile) -> None:
    engine = file.engine
    verifier = verifier_graph(file.verifier) if file.verifier and any(h.verifier for h in file.heads) else None
    _check_heads(file, verifier)
    description = _Description(
        version=FORMAT_VERSION,
        front_end=engine.settings,
        layers=[msgspec.convert(layer, _Wiring, from_attributes=True) for layer in engine.network.layers],
        text_keywords=[tuple(array.tolist() for array in trellis) for trellis in file.trellises],
        heads=file.heads,
        verifier_input=(verifier.input[0].name, shape_of(verifier.input[0])) if verifier else None,
    )
    draft = msgspec.json.encode(description, enc_hook=lambda value: value.tolist())
    text = msgspec.json.encode(msgspec.json.decode(draft, type=_Description))  # Write only what can be read again.
    summary = {"keywords": file.keywords, "sample_rate": engine.sample_rate}
    model = build_model(file, verifier)
    onnx.helper.set_model_props(model, {DESCRIPTION_KEY: text.decode(), SUMMARY_KEY: json.dumps(summary)})
    write_file(Path(path), model.SerializeToString())


def read_detector(path: str | Path) -> DetectorFile:
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is over {MAX_BYTES:,} bytes; check that it is the right file")
    try:
        return _parse(path, onnx.load_model_from_string(path.read_bytes()))
    except (InputError, OSError):
        raise
    except Exception as error:  # Protobuf's, msgspec's and NumPy's errors share no base class.
        raise damaged(path, error) from None


def damaged(path: Path, error: Exception) -> InputError:
    remedy = "make one with `wakeheads create` or `wakeheads export`"
    return InputError(f"{path}: is not a whole detector ({error!r:.300}); {remedy}")


def _parse(path: Path, model: onnx.ModelProto) -> DetectorFile:
    text = {entry.key: entry.value for entry in model.metadata_props}[DESCRIPTION_KEY]
    version = msgspec.json.decode(text, type=_Version).version
    check_version(path, version, FORMAT_VERSION)
    engine, verifier = _engine(msgspec.json.decode(text, type=_Backbone), model), None
    if version == 1:
        heads = tuple(head.migrated(engine.hidden_dim) for head in msgspec.json.decode(text, type=_FirstHeads).heads)
    else:
        description = msgspec.json.decode(text, type=_Description)
        heads = description.heads
        if description.verifier_input:
            verifier = _verifier(model, *description.verifier_input)
    file = DetectorFile(engine, heads, verifier)
    _check_heads(file, verifier_graph(verifier) if verifier else None)
    return file


def _engine(description: _Backbone, model: onnx.ModelProto) -> CompiledEngine:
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


def _verifier(model: onnx.ModelProto, input_name: str, input_shape: list[int]) -> bytes:
    choice, *_ = (node for node in model.graph.node if node.op_type == "If")  # The heads' own come after it.
    graph = onnx.helper.get_node_attr_value(choice, "then_branch")
    graph.input.append(onnx.helper.make_tensor_value_info(input_name, onnx.TensorProto.FLOAT, input_shape))
    return verifier_model(graph)


def _check_heads(file: DetectorFile, verifier: onnx.GraphProto | None) -> None:
    if not file.heads:
        raise ValueError("it has no head")
    for head in file.heads:
        proposer = head.proposer
        if isinstance(proposer, Peaks):
            fits = not file.trellises
        else:
            has_window = all(1 <= frames <= MAX_CONTEXT for frames in (proposer.before, proposer.after))
            fits = has_window and proposer.features.width(file.engine.hidden_dim) == len(proposer.classifier.weight)
        if not fits or head.column >= file.engine.outputs:
            raise ValueError(f"the head {head.name} does not fit the backbone")
        if head.verifier and not (verifier and _fits_verifier(head.verifier, verifier)):
            raise ValueError(f"the head {head.name} does not fit the verifier")


def _fits_verifier(head: VerifierHead, verifier: onnx.GraphProto) -> bool:
    size = math.prod(shape_of(verifier.output[0]))
    places, spare = divmod(len(head.weight), size)
    shapes = {(len(veto.weight), veto.stride) for veto in head.vetoes}
    vetoes_fit = len(shapes) <= 1 and all(length + (places - 1) * stride <= size for length, stride in shapes)
    return places > 0 and not spare and vetoes_fit
