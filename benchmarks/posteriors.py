"""WAV files to posteriors, against torchaudio's Kaldi features and ONNX Runtime."""

import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import torch

from benchmarks.harness import CORES, Bench, Row, measure, require
from benchmarks.inputs import DEMO, MDTC, MFCC, random_checkpoint, read_clips
from wakeheads.backbones.engines.layers import Layer, Operation
from wakeheads.backbones.frames import FIRST, LAST
from wakeheads.backbones.layer_graph import add_relu_and_skip
from wakeheads.backbones.loader import load_backbone
from wakeheads.data.lists import read_list, write_list
from wakeheads.formats.onnx_builder import Graph
from wakeheads.stages.backbone_pass import BackbonePass, PassOptions


def convolutional_graph(layers: list[Layer], rank: int) -> bytes:
    """Channels first with batch norms folded. Rank 4 lets ONNX Runtime use its blocked kernels."""
    graph, values = Graph(), ["x"]
    spare_axes = [1] * (rank - 3)
    for layer in layers:
        y = values[layer.source]
        is_depthwise = layer.operation == Operation.DEPTHWISE
        only_adds = is_depthwise and len(layer.weight) == 1 and (layer.weight == 1).all()  # MDTC's sums of stacks.
        if not only_adds:
            weight = (layer.weight[:, None] if is_depthwise else layer.weight).T
            weight = weight.reshape(*weight.shape[:2], *spare_axes, -1)
            pads = [layer.cached_frames, 0] if rank == 3 else [0, layer.cached_frames, 0, 0]
            group = layer.inputs if is_depthwise else 1
            y = graph.op("Conv", y, weight, layer.bias, dilations=[*spare_axes, layer.dilation], pads=pads, group=group)
        values.append(add_relu_and_skip(graph, layer, y, values))
    graph.op("Sigmoid", values[-1], name="y")
    inputs = {"x": [1, layers[0].inputs, *spare_axes, "T"]}
    outputs = {"y": [1, layers[-1].outputs, *spare_axes, "T"]}
    return graph.model("peer", inputs=inputs, outputs=outputs).SerializeToString()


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
        return frames.posteriors[frames.segments[0, FIRST] : frames.segments[-1, LAST]]

    def combine(self, collected, frame_counts):
        return np.concatenate(collected)


def ours(checkpoint: Path, list_path: Path) -> Callable:
    engine, data = load_backbone(checkpoint).engine, read_list(list_path)
    return lambda: np.concatenate(list(BackbonePass(engine, data, Posteriors(), PassOptions(), "posteriors")))


def fastest_rank(graphs: dict[int, bytes], is_mfcc: bool, paths: list[str]) -> int:
    runs = {rank: peer(graph, rank, is_mfcc, paths) for rank, graph in graphs.items()}
    return min(runs, key=lambda rank: min(timeit.repeat(runs[rank], number=1, repeat=3)))


def rows(bench: Bench) -> Iterator[Row]:
    clips = read_clips(bench.lists / "test.list")
    clips = clips[:: max(round(1 / bench.scale), 1)]
    write_list(list_path := bench.folder / "clips.list", clips)
    paths = [clip.wav for clip in clips]
    hours = sum(clip.duration for clip in clips) / 3600
    mdtc = random_checkpoint(bench.folder / "mdtc.pt", MDTC, MFCC, list_path)
    for name, checkpoint, is_mfcc in (("DS-TCN", DEMO / "final.pt", False), ("MDTC with 80 MFCCs", mdtc, True)):
        layers = load_backbone(checkpoint).engine.network.layers
        graphs = {rank: convolutional_graph(layers, rank) for rank in (3, 4)}
        rank = fastest_rank(graphs, is_mfcc, paths[::30])
        shares = [(graphs[rank], rank, is_mfcc, paths[core::CORES]) for core in range(CORES)]
        theirs = measure(peer, shares, repeats=2)
        mine = measure(ours, [(checkpoint, list_path)], repeats=2)
        expected = np.concatenate([theirs.results[i % CORES][i // CORES] for i in range(len(paths))])
        gap = np.abs(mine.results[0] - expected).max()
        require(gap <= 1e-4, f"{name}'s posteriors differ by {gap}")
        work = f"{hours:.1f} h of WAV files to posteriors, {name}"
        yield Row(work, "torchaudio + ONNX Runtime", mine, theirs, f"within {gap:.0e}")
