"""The Graph Temporal Classification loss.

Probabilities are held as m · RADIX^e. That has the range of logarithms, which long utterances need,
without an exp and a log for each state and frame.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wakeheads.backbones.engines.text_keyword import Trellis
from wakeheads.compiled import inline, kernel
from wakeheads.parallel import thread_map
from wakeheads.phonemes.graph import Words, build_trellis

RADIX = 2.0**256
LOG_RADIX = float(np.log(RADIX))
ZERO_EXPONENT = -1e30
CELLS_PER_THREAD = 50_000  # Fewer states times frames are done before a thread has started.

_index: Any = np.uint64  # Numba tests a signed index for being negative.


def gtc_loss(log_probs: Tensor, lengths: Tensor | Sequence[int], pronunciations: Sequence[Words | Trellis]) -> Tensor:
    """-log of the total CTC probability of the distinct strings that each utterance's words can spell.

    `log_probs` is (B, T, V) with blank 0, and `pronunciations[b][word][variant]` a list of phoneme ids.
    An utterance that comes up again and again is better given as `build_trellis(words)`, made once.
    Returns (B,). An utterance too short for every string has loss infinity and gradient zero.
    The recursion runs on the CPU, whatever device the tensors are on.
    """
    frames = torch.as_tensor(lengths).tolist()
    if log_probs.ndim != 3 or not len(log_probs) == len(frames) == len(pronunciations):
        raise ValueError("log_probs must be (B, T, V), with a length and pronunciations for each utterance")
    if not all(isinstance(count, int) and 0 <= count <= log_probs.shape[1] for count in frames):
        raise ValueError(f"lengths must be whole numbers from 0 to {log_probs.shape[1]}")
    return _Gtc.apply(log_probs, frames, pronunciations)


class _Gtc(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, log_probs: Tensor, lengths: list[int], pronunciations: Sequence[Words | Trellis]
    ) -> Tensor:
        dtype = torch.promote_types(log_probs.dtype, torch.float32)
        values = log_probs.detach().to("cpu", dtype).contiguous().numpy()
        trellises = [words if isinstance(words, Trellis) else build_trellis(words) for words in pronunciations]
        if np.concatenate([[0], *(trellis.labels for trellis in trellises)]).max() >= values.shape[2]:
            raise ValueError(f"phoneme ids must be under {values.shape[2]}")
        gradient, losses = np.zeros(values.shape, values.dtype), np.empty(len(values))
        sizes = [length * len(trellis.labels) for length, trellis in zip(lengths, trellises, strict=True)]
        threads = min(torch.get_num_threads(), 1 + sum(sizes) // CELLS_PER_THREAD)

        def run(share: list[int]) -> None:
            for b in share:
                losses[b] = _forward_backward(values[b, : lengths[b]], *trellises[b], gradient[b])

        by_size = sorted(range(len(sizes)), key=sizes.__getitem__)
        shares = [by_size[i::threads] for i in range(threads)]
        list(thread_map(run, shares, threads) if threads > 1 else map(run, shares))
        context.save_for_backward(torch.from_numpy(gradient).to(log_probs))
        return torch.from_numpy(losses).to(log_probs.device, dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, weights: Tensor) -> tuple[Tensor, None, None]:
        (gradient,) = context.saved_tensors
        return gradient * weights[:, None, None], None, None


@inline
def _add(m: float, e: float, other_m: float, other_e: float) -> tuple[float, float]:
    if e == other_e:
        return m + other_m, e
    if e < other_e:
        m, e, other_m, other_e = other_m, other_e, m, e
    return m + other_m / RADIX * (e - other_e == 1), e


@inline
def _multiply(m: float, e: float, other_m: float, other_e: float) -> tuple[float, float]:
    m, e = m * other_m, e + other_e
    if m > 1:
        return m / RADIX, e + 1
    if m < 1 / RADIX:
        return (m * RADIX, e - 1) if m else (0.0, ZERO_EXPONENT)
    return m, e


@kernel
def _forward_backward(
    log_probs: np.ndarray,
    labels: np.ndarray,
    ends: np.ndarray,
    bounds: np.ndarray,
    sources: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """One utterance's loss. Subtracts each phoneme's occupancy from `gradient`."""
    frames, states = len(log_probs), len(labels)
    emit, used = np.empty((frames, log_probs.shape[1], 2)), np.zeros(log_probs.shape[1], np.bool_)
    for label in labels:
        used[label] = True
    for t in range(frames):
        for v in range(len(used)):
            if used[v]:
                value = np.float64(log_probs[t, v])
                if not value < np.inf:
                    return np.nan
                e = np.ceil(value / LOG_RADIX)
                emit[t, v, 0], emit[t, v, 1] = (
                    (np.exp(value - e * LOG_RADIX), e) if value > -1e15 else (0.0, ZERO_EXPONENT)
                )

    alpha, beta = np.empty((frames + 1, states, 2)), np.empty((2, states, 2))
    for s in range(states):
        alpha[0, s, 0], alpha[0, s, 1] = (1.0, 0.0) if s == 0 else (0.0, ZERO_EXPONENT)
        beta[frames % 2, s, 0], beta[frames % 2, s, 1] = (1.0, 0.0) if ends[s] else (0.0, ZERO_EXPONENT)
    for t in range(frames):
        for s in range(states):
            m, e = alpha[t, s, 0], alpha[t, s, 1]
            for i in range(_index(bounds[s]), _index(bounds[s + 1])):
                source = _index(sources[i])
                m, e = _add(m, e, alpha[t, source, 0], alpha[t, source, 1])
            v = _index(labels[s])
            alpha[t + 1, s, 0], alpha[t + 1, s, 1] = _multiply(m, e, emit[t, v, 0], emit[t, v, 1])
    total_m, total_e = 0.0, ZERO_EXPONENT
    for s in range(states):
        if ends[s]:
            total_m, total_e = _add(total_m, total_e, alpha[frames, s, 0], alpha[frames, s, 1])
    if total_m == 0:
        return np.inf

    # Mantissas lie within about one RADIX of 1, so larger gaps between exponents leave nothing.
    scales = np.array([RADIX**-1, 1.0, RADIX, RADIX**2]) / total_m
    for t in range(frames - 1, -1, -1):
        now, before = (t + 1) % 2, t % 2
        for s in range(states):
            m, e, v = beta[now, s, 0], beta[now, s, 1], _index(labels[s])
            gap = alpha[t + 1, s, 1] + e - total_e + 1
            if 0 <= gap < len(scales):
                gradient[t, v] -= alpha[t + 1, s, 0] * m * scales[int(gap)]
            beta[now, s, 0], beta[now, s, 1] = beta[before, s, 0], beta[before, s, 1] = _multiply(
                m, e, emit[t, v, 0], emit[t, v, 1]
            )
        for s in range(states):
            for i in range(_index(bounds[s]), _index(bounds[s + 1])):
                source = _index(sources[i])
                m, e = _add(beta[before, source, 0], beta[before, source, 1], beta[now, s, 0], beta[now, s, 1])
                beta[before, source, 0], beta[before, source, 1] = m, e
    return -(np.log(total_m) + total_e * LOG_RADIX)
