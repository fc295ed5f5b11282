"""A backbone and its heads as one detector file."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wakeheads.backbones.engines.compiled import CompiledEngine
from wakeheads.errors import InputError
from wakeheads.formats.atomic import write_file
from wakeheads.formats.scores import ONE
from wakeheads.stages.score import load_head_for
from wakeheads.stream.detector_file import StoredHead, format_detector

if TYPE_CHECKING:
    from wakeheads.backbones.loader import Backbone


def export(
    backbone: "Backbone",
    heads: Sequence[Path],
    out_model: Path,
    keywords: Sequence[str] = (),
    thresholds: Sequence[float] = (),
    gate: float | None = None,
) -> list[StoredHead]:
    """`keywords` and `thresholds` have one entry for all heads or one for each, and replace the heads' own."""
    assert isinstance(backbone.engine, CompiledEngine)
    if {len(keywords), len(thresholds)} - {0, 1, len(heads)}:
        raise InputError(f"give one keyword or threshold, or one for each of the {len(heads)} heads")
    stored, outputs = [], backbone.engine.outputs
    for i, path in enumerate(heads):
        keyword = backbone.dictionary.output(keywords[i % len(keywords)], None, outputs) if keywords else None
        head = load_head_for(backbone, path, keyword)
        if keyword is None:
            if head.origin is None and outputs > 1:
                raise InputError(f"{path}: does not record its keyword; name it with --keyword")
            keyword = backbone.dictionary.output(
                *((head.origin.keyword, head.origin.column) if head.origin else (None, 0)), outputs
            )
        if thresholds:
            threshold = thresholds[i % len(thresholds)]
        elif head.threshold is not None:
            threshold = float(np.exp(-np.logaddexp(0, -head.threshold)))
        elif "dev_thr" in head.record:
            threshold = float(np.exp(-np.logaddexp(0, -float(head.record["dev_thr"]))))
        else:
            raise InputError(f"{path}: does not record a threshold; give one with --threshold")
        identity = (path.stem, backbone.dictionary.spelling(keyword), keyword.column or 0)
        decision = (head.gate if gate is None else gate, max(round(threshold, 6), 1 / ONE))
        linear = head.linear()
        parameters = (linear.weight.tolist(), linear.bias, linear.mu.tolist(), linear.sd.tolist())
        features = (head.variant, head.context, list(getattr(head.features, "history", ())))
        stored.append(StoredHead(*identity, *decision, *features, *parameters))  # type: ignore[arg-type]
    write_file(out_model, format_detector(backbone.engine, stored))
    return stored
