"""Whisper's encoder as ONNX operators, for audio of any length up to 30 s."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from wakeheads.constants import DEFAULT_WHISPER
from wakeheads.errors import InputError
from wakeheads.formats.onnx_builder import Graph

RATE = 16_000
WINDOW, HOP = 400, 160
STATE_SAMPLES = 2 * HOP  # The second convolution halves the frame rate.
PEAK, QUIETEST_PEAK = 0.5, 1e-4  # Audio is scaled to the first, so that its level does not matter.
LARGEST_WEIGHT = 63  # With all eight bits, sums of products can saturate on processors without VNNI.


class Whisper:
    """The encoder's weights, from a Hugging Face name or a folder with model.safetensors and config.json."""

    def __init__(self, source: str | Path = DEFAULT_WHISPER) -> None:
        from safetensors import SafetensorError, safe_open

        config_path, weights_path = (_find(source, name) for name in ("config.json", "model.safetensors"))
        try:
            config = json.loads(config_path.read_bytes())
            self.depth, self.heads = config["encoder_layers"], config["encoder_attention_heads"]
            with safe_open(weights_path, "numpy") as file:
                names = sorted(name for name in file.keys() if name.startswith("model.encoder."))  # noqa: SIM118
                self.weights = {
                    name.removeprefix("model.encoder."): file.get_tensor(name).astype(np.float32) for name in names
                }
            self.width, self.mel_bins, _ = self.weights["conv1.weight"].shape
        except (KeyError, ValueError, SafetensorError) as error:
            raise InputError(
                f"{source}: is not a Whisper model ({error!r}); name one such as {DEFAULT_WHISPER}"
            ) from None
        self.digest = hashlib.sha256(b"".join(weight.tobytes() for weight in self.weights.values())).hexdigest()[:16]

    def model(self, int8: bool = True) -> onnx.ModelProto:
        """`samples`, of any level, to `states`, one for every 20 ms."""
        graph = Graph("whisper_")
        graph.op("Identity", self.add_to(graph, "samples", int8=int8), name="states")
        return graph.model("whisper", {"samples": ["samples"]}, {"states": ["states", self.width]})

    def add_to(self, graph: Graph, samples: str, int8: bool = True, most_states: int = 1500) -> str:
        """The (states, width) output for 16 kHz samples. Nothing is padded: the position table is cut to fit."""
        layers = _Layers(graph, self.weights, int8)
        peak = graph.op("Max", graph.op("ReduceMax", graph.op("Abs", samples)), QUIETEST_PEAK)
        log_mel = _log_mel(graph, graph.op("Mul", samples, graph.op("Div", PEAK, peak)), self.mel_bins)
        x = layers.gelu(layers.convolution(log_mel, "conv1", stride=1))
        x = layers.gelu(layers.convolution(x, "conv2", stride=2))
        positions = self.weights["embed_positions.weight"][:most_states]
        x = graph.op("Add", x, graph.op("Slice", positions, [0], graph.op("Shape", x, end=1)))
        for block in (f"layers.{number}" for number in range(self.depth)):
            normed = layers.norm(x, f"{block}.self_attn_layer_norm")
            x = graph.op("Add", x, layers.attention(normed, f"{block}.self_attn", self.heads, self.width))
            widened = layers.gelu(layers.linear(layers.norm(x, f"{block}.final_layer_norm"), f"{block}.fc1"))
            x = graph.op("Add", x, layers.linear(widened, f"{block}.fc2", has_outliers=True))
        return layers.norm(x, "layer_norm")


def runner(model: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """A model of one input and one output as a function. It uses one core, and threads may share it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda samples: session.run(None, {name: samples})[0]


class _Layers:
    """Values are (frames, channels)."""

    def __init__(self, graph: Graph, weights: dict[str, np.ndarray], int8: bool) -> None:
        self.graph, self.op, self.weights, self.int8 = graph, graph.op, weights, int8

    def product(self, x: str, weight: np.ndarray) -> str:
        if not self.int8:
            return self.op("MatMul", x, weight)
        weight_scale = np.maximum(np.abs(weight).max(axis=0), 1e-12) / LARGEST_WEIGHT
        names = [f"{self.graph.prefix}{part}_{len(self.graph.nodes)}" for part in ("bytes", "scale", "zero")]
        as_bytes, scale, zero = self.graph.op_with_outputs("DynamicQuantizeLinear", [x], names)
        sums = self.op("MatMulInteger", as_bytes, np.round(weight / weight_scale).astype(np.int8), zero)
        return self.op("Mul", self.op("Cast", sums, to=onnx.TensorProto.FLOAT), self.op("Mul", scale, weight_scale))

    def linear(self, x: str, name: str, has_outliers: bool = False) -> str:
        """With `has_outliers` each frame is scaled alone, or a few huge values would take all eight bits."""
        weight = self.weights[f"{name}.weight"].T
        if has_outliers:
            scale = self.op("Max", self.op("ReduceMax", x, axes=[1]), 1.0)
            y = self.op("Mul", self.product(self.op("Div", x, scale), weight), scale)
        else:
            y = self.product(x, weight)
        return self.op("Add", y, self.weights[f"{name}.bias"]) if f"{name}.bias" in self.weights else y

    def convolution(self, x: str, name: str, stride: int) -> str:
        """Three taps, as one product."""
        padded = self.op("Pad", x, [1, 0, 1, 0])
        taps = [self.op("Slice", padded, [tap], [tap - 2 or 2**62], [0], [stride]) for tap in range(3)]
        weight = self.weights[f"{name}.weight"]
        y = self.product(self.op("Concat", *taps, axis=1), weight.T.reshape(-1, len(weight)))
        return self.op("Add", y, self.weights[f"{name}.bias"])

    def norm(self, x: str, name: str) -> str:
        return self.op("LayerNormalization", x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def gelu(self, x: str) -> str:
        doubled = self.op("Mul", x, self.op("Add", self.op("Erf", self.op("Div", x, 2**0.5)), 1.0))
        return self.op("Mul", doubled, 0.5)

    def attention(self, x: str, name: str, heads: int, width: int) -> str:
        def by_head(part: str, order: list[int]) -> str:
            split = self.op("Reshape", self.linear(x, f"{name}.{part}"), [0, heads, width // heads])
            return self.op("Transpose", split, perm=order)

        affinity = self.op("MatMul", by_head("q_proj", [1, 0, 2]), by_head("k_proj", [1, 2, 0]))
        shares = self.op("Softmax", self.op("Mul", affinity, (width // heads) ** -0.5))
        mixed = self.op("Transpose", self.op("MatMul", shares, by_head("v_proj", [1, 0, 2])), perm=[1, 0, 2])
        return self.linear(self.op("Reshape", mixed, [0, width]), f"{name}.out_proj")


def _log_mel(graph: Graph, samples: str, bins: int) -> str:
    """Whisper's front end: (frames, bins) logarithms within 80 dB of the highest, scaled to about ±1."""
    op, times = graph.op, np.arange(WINDOW)
    window = 0.5 - 0.5 * np.cos(2 * np.pi * times / WINDOW)
    waves = np.fft.rfft(np.diag(window)).T
    kernel = np.concatenate([waves.real, waves.imag])[:, None].astype(np.float32)
    padded = op("Unsqueeze", op("Pad", samples, [WINDOW // 2, WINDOW // 2], mode="reflect"), [0, 1])
    parts = op("Slice", op("Squeeze", op("Conv", padded, kernel, strides=[HOP]), [0]), [0], [-1], [1])
    filters = np.tile(_slaney_filters(bins), (2, 1))  # Adds the squares of the real and imaginary parts.
    mel = op("MatMul", op("Transpose", op("Mul", parts, parts)), filters)
    log_mel = op("Div", op("Log", op("Max", mel, 1e-10)), float(np.log(10)))
    floored = op("Max", log_mel, op("Sub", op("ReduceMax", log_mel), 8.0))
    return op("Div", op("Add", floored, 4.0), 4.0)


def _slaney_filters(bins: int) -> np.ndarray:
    """(FFT bins, mel bins) triangles of equal area, on a scale that is linear up to 1 kHz, or 15 mel."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / log_step, bins + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(log_step * (mels - 15)))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = [np.interp(hertz, corners[i : i + 3], [0, 2 / (corners[i + 2] - corners[i]), 0]) for i in range(bins)]
    return np.stack(triangles, axis=1).astype(np.float32)


def _find(source: str | Path, name: str) -> Path:
    if Path(source).is_dir():
        return Path(source) / name
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(str(source), name))
    except Exception as error:  # The hub's and the network's errors share no base class.
        cause = f"cannot be fetched from Hugging Face ({type(error).__name__})"
        raise InputError(f"{source}: {cause}; pass --whisper with a folder that holds its files") from None
