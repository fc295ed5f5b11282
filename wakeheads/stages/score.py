"""Stage 3: score files for any number of keywords and heads from one pass. It never reads a label."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wakeheads.errors import InputError
from wakeheads.heads.candidates import DEFAULT_GATE, find_peaks
from wakeheads.heads.files import load_head
from wakeheads.heads.head import Head, HeadStack
from wakeheads.inference.frames import FIRST, LAST, Frames
from wakeheads.io.atomic import atomic_file, refuse_to_overwrite
from wakeheads.io.keywords import Keyword
from wakeheads.io.lists import DataList
from wakeheads.io.scores import LineFormatter, to_millionths
from wakeheads.stages.backbone_pass import BackbonePass, PassOptions
from wakeheads.stages.load_pool import describe_origin, same_source

if TYPE_CHECKING:
    from wakeheads.backbones.loader import Backbone


class ScoreFile(NamedTuple):
    """An output: a head's scores, or without a head the baseline's."""

    path: Path
    keyword: Keyword
    head: Path | None = None


def load_head_for(backbone: "Backbone", path: Path, keyword: Keyword | None) -> Head:
    """Refuses a head of another backbone or keyword. The release's heads record only their width."""
    head = load_head(path)
    if head.origin:
        given = backbone.origin(keyword or Keyword(head.origin.keyword, head.origin.column), head.origin.gate)
        if not same_source(head.origin, given):
            cause = f"was trained for {describe_origin(head.origin)}, not for {describe_origin(given)}"
            raise InputError(f"{path}: {cause}; use its own checkpoint and keyword, or train it again")
    if head.hidden_dim != backbone.engine.hidden_dim:
        cause = f"was trained on {head.hidden_dim} hidden states, but {backbone.path} has {backbone.engine.hidden_dim}"
        raise InputError(f"{path}: {cause}; use its own checkpoint")
    return head


@dataclass
class _Group:
    """Outputs that share their candidates, or with no heads one column's baseline."""

    column: int
    spelling: str
    gate: float
    heads: HeadStack | None
    outputs: list[Path] = field(default_factory=list)


@dataclass
class ScoreCollector:
    """Its results are (positions, scores) for each group, in frames counted on through a task."""

    groups: list[_Group]
    context: int

    def collect(self, frames: Frames) -> tuple[int, list[tuple[np.ndarray, np.ndarray]]]:
        first, last, found = frames.segments[0, FIRST], frames.segments[-1, LAST], []
        for group in self.groups:
            if group.heads:
                rows, owners = find_peaks(frames.posteriors, frames.segments, group.column, group.gate)
                found.append((rows - first, group.heads.scores(frames, group.column, rows, owners)))
            else:
                found.append((np.zeros(0, np.int64), to_millionths(frames.posteriors[None, first:last, group.column])))
        return last - first, found

    def combine(
        self, collected: list, frame_counts: dict[int, int]
    ) -> tuple[dict[int, int], list[tuple[np.ndarray, np.ndarray]]]:
        offsets = np.cumsum([0, *(size for size, _ in collected)])
        combined = []
        for pieces in zip(*(found for _, found in collected), strict=True):
            positions = np.concatenate([rows + offset for (rows, _), offset in zip(pieces, offsets, strict=False)])
            combined.append((positions, np.concatenate([scores for _, scores in pieces], axis=1)))
        return frame_counts, combined


def score(
    backbone: "Backbone", data: DataList, files: Sequence[ScoreFile], options: PassOptions, gate: float | None = None
) -> dict[str, str]:
    """Write the files, and return what was skipped."""
    _check_outputs(files, data.path, backbone.path)
    groups = _group(backbone, files, gate)
    collector = ScoreCollector(groups, max(group.heads.context if group.heads else 1 for group in groups))
    run = BackbonePass(backbone.engine, data, collector, options, "score")
    with ExitStack() as stack:
        partials = {file.path: stack.enter_context(atomic_file(file.path)) for file in files}
        for frame_counts, found in run:
            keys, counts = ([data.utterances[clip].key for clip in frame_counts], np.array([*frame_counts.values()]))
            for group, (positions, scores) in zip(groups, found, strict=True):
                lines = LineFormatter(keys, group.spelling, counts)
                for i, path in enumerate(group.outputs):
                    with open(partials[path], "ab") as file:  # There may be more heads than file descriptors.
                        file.write((lines.sparse(positions, scores[i]) if group.heads else lines.dense(scores[0])).data)
    return run.skipped


def _check_outputs(files: Sequence[ScoreFile], *inputs: Path) -> None:
    seen: dict[str, ScoreFile] = {}
    for file in files:
        refuse_to_overwrite(file.path, file.head, *inputs)
        if (other := seen.setdefault(str(file.path.resolve()).casefold(), file)) is not file:
            both = " and ".join(str(clash.head or f"the baseline of {clash.keyword}") for clash in (other, file))
            raise InputError(f"{file.path}: would hold the scores of both {both}; rename one, or part the folders")


def _group(backbone: "Backbone", files: Sequence[ScoreFile], gate: float | None) -> list[_Group]:
    members: dict[tuple[Keyword, int, float], list[tuple[Path, Head | None]]] = {}
    for file in files:
        head = load_head_for(backbone, file.head, file.keyword) if file.head else None
        own_gate = DEFAULT_GATE if gate is None else gate
        members.setdefault((file.keyword, head.context if head else 0, own_gate), []).append((file.path, head))
    groups = []
    for (keyword, _, own_gate), outputs in members.items():
        assert keyword.column is not None
        heads = [head for _, head in outputs if head]
        spelling, paths = backbone.dictionary.spelling(keyword), [path for path, _ in outputs]
        groups.append(_Group(keyword.column, spelling, own_gate, HeadStack(heads) if heads else None, paths))
    return groups
