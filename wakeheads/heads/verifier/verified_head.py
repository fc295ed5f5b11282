"""A head whose best candidates Whisper then verifies."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from wakeheads.errors import InputError
from wakeheads.heads.head import Head


@dataclass(frozen=True, eq=False)
class Verification:
    """`model` is an ONNX graph from an excerpt to states, and `weights` has a row for each shift of the word in it.

    A candidate whose proposer's logit is under `gate` is dropped. Any other gets the logit
    max(weights · states) + bias + proposer_weight * the proposer's logit.
    """

    model: bytes = field(repr=False)
    weights: np.ndarray
    bias: float
    proposer_weight: float
    gate: float

    def as_dict(self) -> dict[str, Any]:
        numbers = {"bias": self.bias, "proposer_weight": self.proposer_weight, "gate": self.gate}
        return {"model": np.frombuffer(self.model, np.uint8), "weights": self.weights, **numbers}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Verification":
        weights = np.asarray(stored["weights"], np.float32)
        numbers = {name: float(stored[name]) for name in ("bias", "proposer_weight", "gate")}
        if weights.ndim != 2 or not weights.size or not np.isfinite([*weights.sum(axis=1), *numbers.values()]).all():
            raise ValueError("its verifier's weights are missing, NaN or infinite")
        return cls(np.asarray(stored["model"], np.uint8).tobytes(), weights, **numbers)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class VerifiedHead(Head):
    """Its `classifier` is the proposer's. Its threshold is for the logit after verification, which needs the audio."""

    verification: Verification

    @classmethod
    def of(cls, head: Head, verification: Verification) -> "VerifiedHead":
        return cls(**_head_fields(head), verification=verification)

    @property
    def proposer(self) -> Head:
        return replace(Head(**_head_fields(self)), threshold=None, tail=None)

    def logits(self, x: np.ndarray) -> np.ndarray:
        remedy = "run it with `wakeheads score` or `Detector`, or call its `proposer`"
        raise InputError(f"a head with a verifier needs the audio, not only features; {remedy}")


def _head_fields(head: Head) -> dict[str, Any]:
    return {own.name: getattr(head, own.name) for own in fields(Head)}
