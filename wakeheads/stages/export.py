"""A backbone and its heads as one detector file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wakeheads.backbones.backbone import Backbone
from wakeheads.constants import WINDOW_SHIFT
from wakeheads.data.keywords import Keyword
from wakeheads.errors import InputError
from wakeheads.heads.head import Head
from wakeheads.heads.verifier.verified_head import VerifiedHead
from wakeheads.heads.verifier.whisper import RATE
from wakeheads.metrics import to_scores
from wakeheads.stages.score import load_head_for
from wakeheads.stream.contents import NEVER, DetectorFile, KeywordHead, VerifierHead, Windows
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
    stored, verifier = [], None
    for i, path in enumerate(heads):
        named = backbone.dictionary.output(keywords[i % len(keywords)], None, engine.outputs) if keywords else None
        head = load_head_for(backbone, path, named)
        if thresholds:
            head = replace(head, threshold=logit_threshold(thresholds[i % len(thresholds)]))
        if gate is not None and gate != head.gate:
            head = replace(head, gate=gate, tail=None)  # Its false alarms were counted behind the other gate.
        if isinstance(head, VerifiedHead):
            verifier = _shared_verifier(backbone, head, path, verifier)
        stored.append(keyword_head(backbone, head, path, named or _own_keyword(backbone, head, path)))
    file = DetectorFile(engine, tuple(stored), verifier)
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
        verifier=_verifier_head(head) if isinstance(head, VerifiedHead) else None,
        threshold=_threshold(head, path),
        window_shift=head.window_shift or backbone.frames(WINDOW_SHIFT),
        tail=head.tail,
    )


def _verifier_head(head: VerifiedHead) -> VerifierHead:
    check = head.verification
    return VerifierHead(check.weights.ravel().tolist(), check.bias, check.proposer_weight, check.gate)


def _shared_verifier(backbone: Backbone, head: VerifiedHead, path: Path, so_far: bytes | None) -> bytes:
    """A file has one verifier, which hears the backbone's own samples."""
    if backbone.sample_rate != RATE:
        cause = f"its verifier takes {RATE} Hz, and the backbone {backbone.sample_rate}"
        raise InputError(f"{path}: {cause}; run it with `wakeheads score`, or fit it without the verifier")
    if so_far not in (None, head.verification.model):
        cause = "has another verifier than the heads before it, from another list or Whisper"
        raise InputError(f"{path}: {cause}; export it to a file of its own, as a detector can take several")
    return head.verification.model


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
