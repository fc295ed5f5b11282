"""Head files: the dict of the paper's release, and what else it takes to use the head as it was measured."""

import math
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from wakeheads.constants import MAX_CONTEXT
from wakeheads.data.keywords import Keyword
from wakeheads.errors import InputError, check_version
from wakeheads.formats.origin import Origin
from wakeheads.formats.torch_files import read_torch_file, write_torch_file
from wakeheads.heads.candidates import DEFAULT_GATE
from wakeheads.heads.estimators import CLASSIFIERS, Estimator
from wakeheads.heads.features import PAPER_VARIANTS, STATISTICS, Features
from wakeheads.heads.fit.features import FITTED_VARIANTS, FittedFeatures
from wakeheads.heads.head import Head, Linear
from wakeheads.heads.probes import MAX_HIDDEN_DIM, Probe, hidden_dim_of, probes_of, size_of
from wakeheads.heads.verifier.verified_head import Verification, VerifiedHead
from wakeheads.metrics import Tail, to_logits

FORMAT_VERSION = 2
RECORDED = ("loss_type", "select", "dev_frr", "dev_thr", "args")
NAME_THE_FILE = "name the file that adds it, with --python"


def save_head(path: str | PathLike, head: Head) -> None:
    """Write a head for the stages, `export` and `load_head`."""
    features, classifier = head.known_features(), head.classifier
    content: dict[str, Any] = {"mu": classifier.mu, "sd": classifier.sd}
    if isinstance(classifier, Linear):
        content["state_dict"] = {"weight": classifier.weight[None], "bias": np.array([classifier.bias], np.float32)}
    elif head.record.get("loss_type") in CLASSIFIERS:
        content["estimator"] = np.frombuffer(classifier.to_bytes(), np.uint8)
    else:
        raise InputError(f"{path}: a classifier is saved by its name; call add_classifier, and train with that name")
    if isinstance(features, FittedFeatures):
        content["history"] = list(features.history)
    if isinstance(head, VerifiedHead):
        content["verifier"] = head.verification.as_dict()
    content |= {
        "variant": features.variant,
        "context": int(features.context),
        "hidden_dim": int(head.hidden_dim),
        "statistics": {name: list(own) for name, own in probes_of(features, head.hidden_dim or 64).items()},
        **{name: head.record[name] for name in RECORDED if name in head.record},
        "pre_thresh": float(head.gate),
        "logit_threshold": None if head.threshold is None else float(head.threshold),
        "tail": head.tail and head.tail.as_dict(),
        "window_shift": head.window_shift,
        "origin": msgspec.to_builtins(head.origin),
        "format_version": FORMAT_VERSION,
    }
    write_torch_file(Path(path), content)


def load_head(path: str | PathLike) -> Head:
    """One of ours, or of the paper's release. Any statistic or classifier of your own must have been added."""
    path = Path(path)
    content = read_torch_file(path)
    try:
        if not isinstance(content, dict):
            raise ValueError("it is not a dict")
        check_version(path, content.get("format_version", 1), FORMAT_VERSION)
        return _parse(path, content)
    except KeyError as name:
        raise InputError(f"{path}: has no {name}, so it is not a head; name a trained head") from None
    except (ValueError, TypeError, IndexError, OverflowError, RuntimeError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: is not a usable head ({error}); train it again") from None


def features_named(variant: str, context: int, history: Sequence[int] = ()) -> Features:
    """The paper's features, or `fit`'s."""
    if variant not in (*PAPER_VARIANTS, *FITTED_VARIANTS) or not 1 <= context <= MAX_CONTEXT:
        raise ValueError(f"variant {variant!r} with context {context}")
    return (
        FittedFeatures.over(variant, context, history) if variant in FITTED_VARIANTS else Features.of(variant, context)
    )


def respelled(origin: Origin | None) -> Origin | None:
    """A stored keyword may have the punctuation that labels are now read without."""
    return origin and msgspec.structs.replace(origin, keyword=Keyword(origin.keyword, origin.column).name)


def _parse(path: Path, content: dict[str, Any]) -> Head:
    classifier = _classifier(path, content)
    features, hidden_dim = _features(path, content, len(classifier.mu))
    origin = respelled(msgspec.convert(content.get("origin"), Origin | None))
    gate = float(content.get("pre_thresh", origin.gate if origin else DEFAULT_GATE))
    threshold = msgspec.convert(content.get("logit_threshold"), float | None)
    if "threshold" in content:  # Version 1 fired when the score, rounded to six decimals, reached this.
        threshold = float(to_logits(max(content["threshold"], 1e-6) - 5e-7)) if content["threshold"] <= 1 else math.inf
    window_shift = msgspec.convert(content.get("window_shift"), int | None)
    if not 0 <= gate <= 1 or math.isnan(threshold or 0) or (window_shift is not None and window_shift < 1):
        raise ValueError("its gate, threshold or window shift is out of range")
    tail = Tail.from_dict(content["tail"]) if content.get("tail") else None
    record = {name: content[name] for name in RECORDED if name in content}
    head = Head(classifier, features, hidden_dim, gate, threshold, tail, window_shift, origin, record)
    return VerifiedHead.of(head, Verification.from_dict(content["verifier"])) if "verifier" in content else head


def _classifier(path: Path, content: dict[str, Any]) -> Linear | Estimator:
    def floats(values: Any) -> np.ndarray:
        return np.asarray(values, np.float32).ravel()

    if "estimator" in content:
        if (name := content["loss_type"]) not in CLASSIFIERS:
            raise InputError(f"{path}: holds a classifier of your own, {name}; {NAME_THE_FILE}")
        stored = np.asarray(content["estimator"], np.uint8).tobytes()
        return Estimator.from_bytes(stored, CLASSIFIERS[name], floats(content["mu"]), floats(content["sd"]))
    weight, bias = floats(content["state_dict"]["weight"]), floats(content["state_dict"]["bias"]).item()
    mu = np.zeros_like(weight) if content["mu"] is None else floats(content["mu"])
    sd = np.ones_like(weight) if content["sd"] is None else floats(content["sd"])
    if not len(weight) == len(mu) == len(sd):
        raise ValueError("its sizes do not fit each other")
    if not (np.isfinite([weight, mu, sd]).all() and np.isfinite(bias) and (sd > 0).all()):
        raise ValueError("it holds NaN, infinity or a zero sd")
    return Linear(weight, bias, mu, sd)


def _features(path: Path, content: dict[str, Any], size: int) -> tuple[Features, int]:
    """With the backbone's width. A file that names its statistics is read only while they mean what they meant."""
    variant, context = content["variant"], int(content["context"])
    if "statistics" not in content:
        features = features_named(variant, context, content.get("history", ()))
        return features, hidden_dim_of(features, size)

    stored, hidden_dim = msgspec.convert(content["statistics"], dict[str, Probe]), int(content["hidden_dim"])
    if not 1 <= context <= MAX_CONTEXT or not 0 <= hidden_dim <= MAX_HIDDEN_DIM:
        raise ValueError(f"context {context} and width {hidden_dim}")
    if missing := [name for name in stored if name not in STATISTICS]:
        raise InputError(f"{path}: reads a statistic of your own, {missing[0]}; {NAME_THE_FILE}")
    if variant in FITTED_VARIANTS:
        features = FittedFeatures.over(variant, context, content["history"])
    else:
        features = Features(str(variant), context, {name: STATISTICS[name] for name in stored})
    for name, now in probes_of(features, hidden_dim or 64).items():
        if name not in stored or not now.matches(stored[name]):
            raise ValueError(f"the statistic {name} has changed since it was trained")
    if size_of(features, hidden_dim or 64) != size:
        raise ValueError(f"its sizes do not fit variant {variant}")
    return features, hidden_dim
