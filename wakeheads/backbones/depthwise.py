"""A causal depthwise convolution and its gradient for training on the CPU, where torch's is ten times slower."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wakeheads.compiled import kernel
from wakeheads.compiled.vector import LANES, load, multiply_add, splat, store


def applies_to(x: Tensor) -> bool:
    return x.device.type == "cpu" and x.dtype == torch.float32 and x.shape[1] % LANES == 0


class CausalDepthwise(torch.autograd.Function):
    """`x` is (frames, C); `by_lag` (taps, C) has the current frame's weight first; `time` counts within clips."""

    @staticmethod
    def forward(context: Any, x: Tensor, by_lag: Tensor, bias: Tensor, time: Tensor, dilation: int) -> Tensor:
        x, by_lag, out = x.contiguous(), by_lag.contiguous(), x.new_empty(x.shape)
        context.save_for_backward(x, by_lag, time)
        context.dilation = dilation
        _forward(dilation, *(tensor.detach().numpy() for tensor in (x, by_lag, bias, time, out)))
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        x, by_lag, time = context.saved_tensors
        for_x, for_weight = torch.empty_like(x), torch.zeros_like(by_lag)
        tensors = (x, by_lag, time, gradient.contiguous(), for_x, for_weight)
        _backward(context.dilation, *(tensor.detach().numpy() for tensor in tensors))
        return for_x, for_weight, gradient.sum(0), None, None


@kernel
def _forward(
    dilation: int, x: np.ndarray, by_lag: np.ndarray, bias: np.ndarray, time: np.ndarray, out: np.ndarray
) -> None:
    width = x.shape[1]
    for row in range(len(x)):
        taps = min(len(by_lag), time[row] // dilation + 1)
        for vector in range(width // LANES):
            at, total = row * width + vector * LANES, load(bias, vector * LANES)
            for lag in range(taps):
                total = multiply_add(
                    load(x, at - lag * dilation * width), load(by_lag, lag * width + vector * LANES), total
                )
            store(out, at, total)


@kernel
def _backward(
    dilation: int,
    x: np.ndarray,
    by_lag: np.ndarray,
    time: np.ndarray,
    gradient: np.ndarray,
    for_x: np.ndarray,
    for_weight: np.ndarray,
) -> None:
    width, last = x.shape[1], len(x) - 1
    for row in range(len(x) - 1, -1, -1):
        taps = min(len(by_lag), (last - row) // dilation + 1)
        for vector in range(width // LANES):
            at = row * width + vector * LANES
            value, total = load(x, at), splat(0)
            for lag in range(taps):
                tap, later = lag * width + vector * LANES, load(gradient, at + lag * dilation * width)
                total = multiply_add(later, load(by_lag, tap), total)
                store(for_weight, tap, multiply_add(later, value, load(for_weight, tap)))
            store(for_x, at, total)
        if time[row] == 0:
            last = row - 1
