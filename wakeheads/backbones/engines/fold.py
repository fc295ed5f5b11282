"""A trained torch model as the layer list that the CPU engine and the ONNX export read."""

from typing import Any

import numpy as np
from torch import Tensor

from wakeheads.backbones.engines.layers import Layer, Operation, Relu
from wakeheads.backbones.modules import KwsModel
from wakeheads.compiled.vector import pad_columns


def fold(model: KwsModel) -> list[Layer]:
    net: Any = model  # Indexing torch containers loses the types.
    layers = _LayerList()
    if cmvn := net.global_cmvn:
        scale = _array(cmvn.istd) if cmvn.norm_var else np.ones(model.shape.input_dim)
        layers.add(Operation.DEPTHWISE, scale[None], -_array(cmvn.mean) * scale)
    layers.linear(net.preprocessing["out"][0], relu=Relu.BEFORE_SKIP)
    if model.shape.kind == "gru":
        _fold_gru(net.backbone, layers)
    elif model.shape.kind == "mdtc":
        _fold_mdtc(net.backbone, layers)
    else:
        _fold_tcn(net.backbone, layers)
    layers.linear(net.classifier["linear"])
    return list(layers)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


class _LayerList(list[Layer]):
    """Its length is the index of its newest value, which the next layer reads unless told otherwise."""

    def add(self, operation: Operation, weight: np.ndarray, bias: np.ndarray, **wiring: Any) -> None:
        weight, bias = (np.ascontiguousarray(array, np.float32) for array in (weight, bias))
        self.append(Layer(operation, weight, bias, **{"source": len(self), **wiring}))

    def linear(self, module: Any, **wiring: Any) -> None:
        self.add(Operation.DENSE, _array(module.weight).T[None], _array(module.bias), **wiring)

    def conv(self, conv: Any, norm: Any, **wiring: Any) -> None:
        scale = _array(norm.weight) / np.sqrt(_array(norm.running_var) + norm.eps)
        weight = _array(conv.weight).T * scale
        bias = (_array(conv.bias) - _array(norm.running_mean)) * scale + _array(norm.bias)
        if conv.groups > 1:
            self.add(Operation.DEPTHWISE, weight[:, 0], bias, dilation=conv.dilation[0], **wiring)
        else:
            self.add(Operation.DENSE, weight, bias, dilation=conv.dilation[0], **wiring)


def _fold_tcn(backbone: Any, layers: _LayerList) -> None:
    for block in backbone.network:
        block_input = len(layers)
        *first, last = [block.cnn[i : i + 2] for i in range(0, len(block.cnn) - 1, 3)]
        for conv, norm in first:
            layers.conv(conv, norm, relu=Relu.BEFORE_SKIP)
        layers.conv(*last, relu=Relu.BEFORE_SKIP, skip=block_input)


def _fold_mdtc(backbone: Any, layers: _LayerList) -> None:
    def add_block(block: Any, source: int) -> int:
        layers.conv(block.conv1.conv, block.conv1.bn, source=source)
        layers.conv(block.conv1.pointwise, block.bn1, relu=Relu.BEFORE_SKIP)
        layers.conv(block.conv2, block.bn2, relu=Relu.AFTER_SKIP, skip=source)
        return len(layers)

    value, stack_sum = add_block(backbone.preprocessor, len(layers)), -1
    width = layers[-1].outputs
    for stack in backbone.blocks:
        for block in stack.res_blocks:
            value = add_block(block, value)
        layers.add(Operation.DEPTHWISE, np.ones((1, width)), np.zeros(width), skip=stack_sum)
        stack_sum = len(layers)


def _fold_gru(backbone: Any, layers: _LayerList) -> None:
    def by_gate(tensor: Tensor) -> np.ndarray:
        """Outputs last, with each of the three gates starting on a whole vector."""
        array = _array(tensor).T
        return pad_columns(array.reshape(*array.shape[:-1], 3, -1)).reshape(*array.shape[:-1], -1)

    for input_weight, hidden_weight, input_bias, hidden_bias in backbone.all_weights:
        layers.add(Operation.DENSE, by_gate(input_weight)[None], by_gate(input_bias))
        layers.add(Operation.RECURRENT, by_gate(hidden_weight)[None], by_gate(hidden_bias))
