"""A backbone and its heads as one detector file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wakeheads.backbones.backbone import Backbone
from wakeheads.constants import WINDOW_SHIFT
from wakeheads.data.keywords import Keyword
from wakeheads.errors import InputError
from wakeheads.heads.head import Head
from wakeheads.metrics import to_scores
from wakeheads.stages.score import load_head_for
from wakeheads.stream.contents import NEVER, DetectorFile, KeywordHead, Windows
from wakeheads.stream.detector_file import logit_threshold, write_detector


def export(
    backbone: Backbone,
    heads: Sequence[Path],
    out_model: Path,
    keywords: Sequence[str] = (),
    thresholds: Sequence[float] = (),
    gate: float | None = None,
) -> DetectorFile:
    """`keywords` and `thresholds`, as scores, have one entry for all heads or one for each, and replace their own."""
    engine = backbone.exportable()
    if {len(keywords), len(thresholds)} - {0, 1, len(heads)}:
        raise InputError(f"give one keyword or threshold, or one for each of the {len(heads)} heads")
    stored = []
    for i, path in enumerate(heads):
        named = backbone.dictionary.output(keywords[i % len(keywords)], None, engine.outputs) if keywords else None
        head = load_head_for(backbone, path, named)
        if thresholds:
            head = replace(head, threshold=logit_threshold(thresholds[i % len(thresholds)]))
        if gate is not None and gate != head.gate:
            head = replace(head, gate=gate, tail=None)  # Its false alarms were counted behind the other gate.
        stored.append(keyword_head(backbone, head, path, named or _own_keyword(backbone, head, path)))
    file = DetectorFile(engine, tuple(stored))
    write_detector(out_model, file)
    return file


def keyword_head(backbone: Backbone, head: Head, path: Path, keyword: Keyword) -> KeywordHead:
    """A head as a detector holds it. `path` names it."""
    try:
        proposer = Windows.of(head)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return KeywordHead(
        name=path.stem,
        keyword=backbone.dictionary.spelling(keyword),
        column=keyword.column or 0,
        proposer=proposer,
        threshold=_threshold(head, path),
        window_shift=head.window_shift or backbone.frames(WINDOW_SHIFT),
        tail=head.tail,
    )


def _own_keyword(backbone: Backbone, head: Head, path: Path) -> Keyword:
    if head.origin:
        return backbone.dictionary.output(head.origin.keyword, head.origin.column, backbone.outputs)
    if backbone.outputs > 1:
        raise InputError(f"{path}: does not record its keyword; name it with --keyword")
    return backbone.dictionary.output(None, 0, backbone.outputs)


def _threshold(head: Head, path: Path) -> float:
    if head.threshold is not None:
        return min(max(head.threshold, -NEVER), NEVER)
    if "dev_thr" in head.record:  # All that the heads of the paper's release, and of 0.1.0, record.
        return logit_threshold(float(to_scores(float(head.record["dev_thr"]))))
    raise InputError(f"{path}: does not record a threshold; give one with --threshold")
