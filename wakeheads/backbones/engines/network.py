"""A layer list laid out for the compiled interpreter."""

from collections.abc import Sequence

import numpy as np

from wakeheads.backbones.engines.kernels import STEP, STEP_FIELDS, TILE, run_layers
from wakeheads.backbones.engines.layers import Layer, Operation
from wakeheads.compiled.matmul import to_panels
from wakeheads.compiled.vector import aligned_floats, can_load_halves, pad_columns, padded

# Weight decay leaves denormals in dead channels, and some processors take a hundred cycles for each.
NEGLIGIBLE_WEIGHT = 1e-20


class Network:
    """Features to logits and hidden states. Holds no state, so threads can share it."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = list(layers)
        self.hidden_dim = layers[-1].inputs
        self.outputs = layers[-1].outputs
        # Each value has a slot of the scratch array: a tile of rows, after room for the frames that precede it.
        widths = [padded(layers[0].inputs), *(padded(layer.outputs) for layer in layers)]
        headroom = max(layer.cached_frames * widths[layer.source] for layer in layers)
        slot_size = headroom + TILE * max(widths)
        slots = _assign_slots(layers)
        places = [headroom + slot * slot_size for slot in slots]

        steps, parts = [], []
        used = cached = 0
        for index, layer in enumerate(layers):
            weight, bias = _packed(layer), pad_columns(layer.bias)
            step = {
                "operation": layer.operation,
                "source": places[layer.source],
                "target": places[index + 1],
                "skip": places[layer.skip] if layer.skip >= 0 else -1,
                "relu": layer.relu,
                "inputs": layer.inputs,
                "source_width": widths[layer.source],
                "width": widths[index + 1],
                "taps": len(layer.weight),
                "dilation": layer.dilation,
                "weight": used,
                "bias": used + weight.size,
                "cache": cached,
                "fits_halves": layer.operation == Operation.DENSE and np.array_equal(_as_halves(weight), weight),
            }
            steps.append(tuple(step[field] for field in STEP_FIELDS))
            parts += [weight, bias]
            used += weight.size + bias.size
            cached += layer.cached_frames * padded(layer.inputs)
        parameters = np.concatenate(parts, out=aligned_floats(used))
        parameters[np.abs(parameters) < NEGLIGIBLE_WEIGHT] = 0
        scratch_size = (max(slots) + 1) * slot_size
        has_recurrence = any(layer.operation == Operation.RECURRENT for layer in layers) or None
        table = np.array(steps, STEP)
        halves = _as_halves(parameters).view(np.uint16) if table["fits_halves"].any() and can_load_halves() else None
        self._program = (table, parameters, scratch_size, self.outputs, has_recurrence)
        self._halves = halves
        self._cache_size = cached

    def new_cache(self) -> np.ndarray:
        """The state before a stream's first frame."""
        cache = aligned_floats(self._cache_size)
        cache[:] = 0
        return cache

    def run(self, features: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(frames, outputs) logits and (frames, padded H) hidden states of clips laid end to end."""
        return run_layers(features, counts, self.new_cache(), *self._program, None, None)

    def advance(self, features: np.ndarray, cache: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same, for the next frames of the stream whose state is in `cache`."""
        return run_layers(features, np.array([len(features)]), cache, *self._program, True, self._halves)


def _as_halves(values: np.ndarray) -> np.ndarray:
    halves = aligned_floats(len(values) // 2).view(np.float16)
    with np.errstate(over="ignore"):
        halves[:] = values
    return halves


def _packed(layer: Layer) -> np.ndarray:
    """Its weights in the order in which the kernel reads them."""
    weight = pad_columns(layer.weight)
    if layer.operation != Operation.DEPTHWISE:
        weight = to_panels(weight.reshape(-1, weight.shape[-1]))
    return weight.ravel()


def _assign_slots(layers: Sequence[Layer]) -> list[int]:
    """A scratch slot for each value, reused once no later layer reads it."""
    last_read = {value: index for index, layer in enumerate(layers) for value in (layer.source, layer.skip)}
    slots = [0]
    for index in range(len(layers)):
        taken = {slot for value, slot in enumerate(slots) if last_read.get(value, -1) >= index}
        slots.append(min(set(range(len(taken) + 1)) - taken))
    return slots
