"""Head files: the dict of the paper's release, plus a format version and the head's origin."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from wakeheads.constants import MAX_CONTEXT
from wakeheads.errors import InputError, check_version
from wakeheads.formats.origin import Origin
from wakeheads.formats.scores import ONE
from wakeheads.formats.torch_files import load_torch_file, save_torch_file
from wakeheads.heads.features import ALL_VARIANTS, FITTED_VARIANTS, SCALARS, check_history
from wakeheads.heads.head import Head

FORMAT_VERSION = 1
_RECORD = ("loss_type", "select", "dev_frr", "dev_thr", "args")


def save_head(path: Path, head: Head) -> None:
    import torch

    content = {
        "state_dict": {"weight": torch.tensor(head.weight[None]), "bias": torch.tensor([head.bias])},
        "mu": torch.tensor(head.mu),
        "sd": torch.tensor(head.sd),
        "variant": head.variant,
        "context": head.context,
        **head.record,
        "origin": msgspec.to_builtins(head.origin),
        "format_version": FORMAT_VERSION,
    }
    if head.gate is not None and head.threshold is not None:
        content |= {"pre_thresh": head.gate, "threshold": head.threshold / ONE, "history": list(head.history)}
    save_torch_file(path, content)


def load_head(path: Path) -> Head:
    content = load_torch_file(path)
    try:
        if not isinstance(content, dict):
            raise ValueError("it is not a dict")
        check_version(path, content.get("format_version", 1), FORMAT_VERSION)
        return _parse(content)
    except KeyError as name:
        raise InputError(f"{path}: has no {name}, so it is not a head; name a trained head") from None
    except (ValueError, TypeError, IndexError, OverflowError, RuntimeError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: is not a usable head ({error}); train it again") from None


def _parse(content: dict[str, Any]) -> Head:
    def floats(values: Any) -> np.ndarray:
        return np.asarray(values.detach() if hasattr(values, "detach") else values, np.float32).ravel()

    weight, bias = floats(content["state_dict"]["weight"]), floats(content["state_dict"]["bias"]).item()
    mu = np.zeros_like(weight) if content["mu"] is None else floats(content["mu"])
    sd = np.ones_like(weight) if content["sd"] is None else floats(content["sd"])
    variant, context = content["variant"], int(content["context"])
    if variant not in ALL_VARIANTS or not 1 <= context <= MAX_CONTEXT:
        raise ValueError(f"variant {variant!r} with context {context}")
    history = check_history(content["history"], context) if variant in FITTED_VARIANTS else ()
    scalars = sum(block in SCALARS for block in ALL_VARIANTS[variant])
    hidden_dim, spare = divmod(len(weight) - scalars, len(ALL_VARIANTS[variant]) - scalars + len(history[1:]))
    if spare or not len(weight) == len(mu) == len(sd):
        raise ValueError(f"its sizes do not fit variant {variant}")
    if not (np.isfinite([weight, mu, sd]).all() and np.isfinite(bias) and (sd > 0).all()):
        raise ValueError("it holds NaN, infinity or a zero sd")
    origin = msgspec.convert(content.get("origin"), Origin | None)
    record = {name: content[name] for name in _RECORD if name in content}
    head = Head(variant, context, hidden_dim, weight, bias, mu, sd, origin, record, history=history)
    if variant in FITTED_VARIANTS:
        return replace(head, gate=float(content["pre_thresh"]), threshold=round(content["threshold"] * ONE))
    return head
