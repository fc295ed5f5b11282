"""WAV files to posteriors, against torchaudio's Kaldi features and ONNX Runtime."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import soundfile
import torch
from onnx import helper, numpy_helper

from benchmarks.harness import CORES, Row, measure, require
from benchmarks.inputs import DEMO, MDTC, MFCC, random_checkpoint
from wakeheads.backbones.engines.layers import Layer, Operation, Relu
from wakeheads.backbones.loader import load_backbone
from wakeheads.data.lists import read_list
from wakeheads.stages.backbone_pass import BackbonePass, PassOptions


def convolutional_graph(layers: list[Layer], rank: int) -> bytes:
    """Channels first with batch norms folded. Rank 4 lets ONNX Runtime use its blocked kernels."""
    nodes, tensors, values = [], [], ["x"]

    def op(kind: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    for i, layer in enumerate(layers):
        depthwise = layer.operation == Operation.DEPTHWISE
        y = values[layer.source]
        unit = [1] * (rank - 3)
        if not (depthwise and len(layer.weight) == 1 and (layer.weight == 1).all()):  # MDTC's sums of stacks.
            weight = (layer.weight[:, None] if depthwise else layer.weight).T
            tensors += map(
                numpy_helper.from_array, (weight.reshape(*weight.shape[:2], *unit, -1), layer.bias), (f"w{i}", f"b{i}")
            )
            pads = [0] * (rank - 3) + [layer.cached_frames] + [0] * (rank - 2)
            y = op(
                "Conv",
                y,
                f"w{i}",
                f"b{i}",
                dilations=[*unit, layer.dilation],
                pads=pads,
                group=layer.inputs if depthwise else 1,
            )
        y = op("Relu", y) if layer.relu == Relu.BEFORE_SKIP else y
        y = op("Add", y, values[layer.skip]) if layer.skip >= 0 else y
        values.append(op("Relu", y) if layer.relu == Relu.AFTER_SKIP else y)
    output = helper.make_tensor_value_info(op("Sigmoid", values[-1]), onnx.TensorProto.FLOAT, None)
    features = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, layers[0].inputs, *unit, "T"])
    graph = helper.make_graph(nodes, "peer", [features], [output], tensors)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def peer(graph: bytes, rank: int, is_mfcc: bool, paths: list[str]) -> Callable:
    from torchaudio.compliance import kaldi

    torch.set_num_threads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)

    def posteriors(path: str) -> np.ndarray:
        samples = torch.from_numpy(soundfile.read(path, dtype="int16")[0]).float()[None]
        features = (
            kaldi.mfcc(samples, num_ceps=80, num_mel_bins=80) if is_mfcc else kaldi.fbank(samples, num_mel_bins=40)
        )
        x = features.T.contiguous().numpy().reshape(1, features.shape[1], *[1] * (rank - 3), -1)
        return session.run(None, {"x": x})[0].reshape(-1, len(features)).T

    return torch.inference_mode()(lambda: list(map(posteriors, paths)))


class Posteriors:
    span = (1, 1)

    def collect(self, frames):
        return frames.posteriors[frames.segments[0, 1] : frames.segments[-1, 2]]

    def combine(self, collected, frame_counts):
        return np.concatenate(collected)


def ours(checkpoint: Path, list_path: Path) -> Callable:
    engine, data = load_backbone(checkpoint).engine, read_list(list_path)
    return lambda: np.concatenate(list(BackbonePass(engine, data, Posteriors(), PassOptions(), "posteriors")))


def rows(lists: Path, folder: Path) -> Iterator[Row]:
    data = read_list(lists / "test.list")
    paths, hours = list(map(data.audio_path, data.utterances)), sum(u.duration for u in data.utterances) / 3600
    mdtc = random_checkpoint(folder / "mdtc.pt", MDTC, MFCC, data.path)
    for name, checkpoint in (("DS-TCN", DEMO / "final.pt"), ("MDTC with 80 MFCCs", mdtc)):
        layers = load_backbone(checkpoint).engine.network.layers
        graphs = [(convolutional_graph(layers, rank), rank, checkpoint == mdtc) for rank in (3, 4)]
        best = min(graphs, key=lambda graph: measure(peer, [(*graph, paths[:: len(paths) // 150 + 1])]).seconds)
        theirs = measure(peer, [(*best, paths[i::CORES]) for i in range(CORES)], 2)
        mine = measure(ours, [(checkpoint, data.path)], 2)
        gap = np.abs(
            mine.results[0] - np.concatenate([theirs.results[i % CORES][i // CORES] for i in range(len(paths))])
        ).max()
        require(gap <= 1e-4, f"{name}'s posteriors differ by {gap}")
        yield Row(
            f"{hours:.1f} h of WAV files to posteriors, {name}",
            "torchaudio + ONNX Runtime",
            mine,
            theirs,
            f"within {gap:.0e}",
        )
