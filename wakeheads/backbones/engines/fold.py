"""A checkpoint's tensors as the layer list that the CPU engine and the ONNX graphs read."""

from typing import TYPE_CHECKING, Any

import numpy as np

from wakeheads.backbones.architecture import Architecture, State
from wakeheads.backbones.engines.layers import Layer, Operation, Relu, check_layers
from wakeheads.compiled.vector import pad_columns

if TYPE_CHECKING:
    from wakeheads.backbones.modules import KwsModel

BATCH_NORM_EPSILON = 1e-5


def fold(model: "KwsModel") -> list[Layer]:
    state = {name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()}
    return fold_state(state, model.shape, norm_var=model.global_cmvn is None or model.global_cmvn.norm_var)


def fold_state(state: State, shape: Architecture, norm_var: bool) -> list[Layer]:
    """Raises ValueError unless the tensors are exactly those of that architecture."""
    network = _Folding(state, shape)
    if "global_cmvn.mean" in state:
        mean = network.take("global_cmvn.mean", shape.input_dim)
        istd = network.take("global_cmvn.istd", shape.input_dim)
        scale = istd if norm_var else np.ones(shape.input_dim)
        network.add(Operation.DEPTHWISE, scale[None], -mean * scale)
    if shape.kind == "fsmn":
        _fold_fsmn(network)
    else:
        network.linear("preprocessing.out.0", relu=Relu.BEFORE_SKIP)
        {"ds_tcn": _fold_tcn, "tcn": _fold_tcn, "mdtc": _fold_mdtc, "gru": _fold_gru}[shape.kind](network)
        network.linear("classifier.linear")
    if network.unused:
        raise ValueError(f"it also holds {min(network.unused)}")
    check_layers(network.layers, shape.input_dim)
    return network.layers


class _Folding:
    """Takes tensors by name and adds layers. A layer reads the newest value, unless it is given a `source`."""

    def __init__(self, state: State, shape: Architecture) -> None:
        self.shape = shape
        self.unused = {name: tensor for name, tensor in state.items() if not name.endswith("num_batches_tracked")}
        self.layers: list[Layer] = []

    @property
    def newest(self) -> int:
        return len(self.layers)

    def take(self, name: str, *sizes: int | None) -> np.ndarray:
        """In float64. A size of None may be any."""
        if name not in self.unused:
            raise ValueError(f"it lacks {name}")
        tensor = self.unused.pop(name)
        if tensor.ndim != len(sizes) or any(a not in (None, b) for a, b in zip(sizes, tensor.shape, strict=True)):
            raise ValueError(f"{name} has shape {tensor.shape}")
        return tensor.astype(np.float32).astype(np.float64)

    def add(self, operation: Operation, weight: np.ndarray, bias: np.ndarray, **wiring: Any) -> None:
        wiring.setdefault("source", self.newest)
        weight = np.ascontiguousarray(weight, np.float32)
        self.layers.append(Layer(operation, weight, bias.astype(np.float32), **wiring))

    def linear(self, name: str, has_bias: bool = True, **wiring: Any) -> None:
        weight = self.take(f"{name}.weight", None, None)
        bias = self.take(f"{name}.bias", len(weight)) if has_bias else np.zeros(len(weight))
        self.add(Operation.DENSE, weight.T[None], bias, **wiring)

    def conv(self, name: str, norm: str, taps: int = 1, per_channel: bool = False, **wiring: Any) -> None:
        """A convolution and the batch norm after it, as one layer."""
        width = self.shape.hidden_dim
        deviation = np.sqrt(self.take(f"{norm}.running_var", width) + BATCH_NORM_EPSILON)
        scale = self.take(f"{norm}.weight", width) / deviation
        weight = self.take(f"{name}.weight", width, 1 if per_channel else width, taps).T * scale
        centred = self.take(f"{name}.bias", width) - self.take(f"{norm}.running_mean", width)
        bias = centred * scale + self.take(f"{norm}.bias", width)
        if per_channel:
            self.add(Operation.DEPTHWISE, weight[:, 0], bias, **wiring)
        else:
            self.add(Operation.DENSE, weight, bias, **wiring)


def _fold_tcn(network: _Folding) -> None:
    taps, relu = network.shape.kernel_size, Relu.BEFORE_SKIP
    for block in range(network.shape.depth):
        cnn, block_input, dilation = f"backbone.network.{block}.cnn", network.newest, 2**block
        if network.shape.kind == "ds_tcn":
            network.conv(f"{cnn}.0", f"{cnn}.1", taps, per_channel=True, dilation=dilation, relu=relu)
            network.conv(f"{cnn}.3", f"{cnn}.4", relu=relu, skip=block_input)
        else:
            network.conv(f"{cnn}.0", f"{cnn}.1", taps, dilation=dilation, relu=relu, skip=block_input)


def _fold_mdtc(network: _Folding) -> None:
    shape = network.shape

    def add_block(name: str, source: int, dilation: int) -> int:
        first, taps = f"{name}.conv1", shape.kernel_size
        network.conv(f"{first}.conv", f"{first}.bn", taps, per_channel=True, source=source, dilation=dilation)
        network.conv(f"{first}.pointwise", f"{name}.bn1", relu=Relu.BEFORE_SKIP)
        network.conv(f"{name}.conv2", f"{name}.bn2", relu=Relu.AFTER_SKIP, skip=source)
        return network.newest

    value = add_block("backbone.preprocessor", network.newest, dilation=1)
    sum_of_stacks = -1
    for stack in range(shape.stacks):
        for block in range(shape.depth):
            value = add_block(f"backbone.blocks.{stack}.res_blocks.{block}", value, dilation=2**block)
        network.add(Operation.DEPTHWISE, np.ones((1, shape.hidden_dim)), np.zeros(shape.hidden_dim), skip=sum_of_stacks)
        sum_of_stacks = network.newest


def _fold_gru(network: _Folding) -> None:
    width = network.shape.hidden_dim

    def by_gate(tensor: np.ndarray) -> np.ndarray:
        """Outputs last, with each of the three gates starting on a whole vector."""
        leading = tensor.T.shape[:-1]
        return pad_columns(tensor.T.reshape(*leading, 3, width)).reshape(*leading, -1)

    for layer in range(network.shape.depth):
        for operation, part in ((Operation.DENSE, "ih"), (Operation.RECURRENT, "hh")):
            weight = network.take(f"backbone.weight_{part}_l{layer}", 3 * width, width)
            bias = network.take(f"backbone.bias_{part}_l{layer}", 3 * width)
            network.add(operation, by_gate(weight)[None], by_gate(bias))


def _fold_fsmn(network: _Folding) -> None:
    """wekws delays each memory block by its right order, and ignores the strides. So it is one causal filter."""
    network.linear("backbone.in_linear1.linear")
    network.linear("backbone.in_linear2.linear", relu=Relu.BEFORE_SKIP)
    for layer in range(network.shape.depth):
        name = f"backbone.fsmn.{layer}"
        network.linear(f"{name}.0.linear", has_bias=False)
        width = network.layers[-1].outputs
        taps = network.take(f"{name}.1.conv_left.weight", width, 1, None, 1)
        taps[:, :, -1] += 1  # The block adds its own input.
        if f"{name}.1.conv_right.weight" in network.unused:
            taps = np.concatenate([taps, network.take(f"{name}.1.conv_right.weight", width, 1, None, 1)], axis=2)
        network.add(Operation.DEPTHWISE, taps[:, 0, :, 0].T, np.zeros(width))
        network.linear(f"{name}.2.linear", relu=Relu.BEFORE_SKIP)
    network.linear("backbone.out_linear1.linear")
    network.linear("backbone.out_linear2.linear")
