"""Stage 3: score files for any number of keywords and heads from one pass. It never reads a label."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wakeheads.backbones.frames import CLIP, FIRST, LAST, Frames
from wakeheads.data.audio import source_of
from wakeheads.data.keywords import Keyword
from wakeheads.data.lists import DataList
from wakeheads.errors import InputError
from wakeheads.formats.atomic import refuse_to_overwrite
from wakeheads.formats.origin import describe_origin
from wakeheads.formats.score_writer import Batch, FileGroup, Scored, join_scored, write_scores
from wakeheads.formats.scores import to_millionths
from wakeheads.heads.candidates import DEFAULT_GATE, find_peaks
from wakeheads.heads.features import span_of
from wakeheads.heads.files import load_head
from wakeheads.heads.head import Head, HeadStack
from wakeheads.stages.backbone_pass import BackbonePass, PassOptions
from wakeheads.stages.fusion import LOWEST_FUSED, Fuser

if TYPE_CHECKING:
    from wakeheads.backbones.loader import Backbone


class ScoreFile(NamedTuple):
    """An output: a head's scores, or without a head the baseline's."""

    path: Path
    keyword: Keyword
    head: Path | Head | None = None


def gate_of(head: Head | None, default: float = DEFAULT_GATE) -> float:
    return default if head is None or head.gate is None else head.gate


def load_head_for(backbone: "Backbone", path: Path, keyword: Keyword | None) -> Head:
    """Refuses a head of another backbone or keyword. The release's heads record only their width."""
    head = load_head(path)
    if head.origin:
        given = backbone.origin(keyword or Keyword(head.origin.keyword, head.origin.column), head.origin.gate)
        if not head.origin.matches(given):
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
    gate: float
    heads: HeadStack | None
    files: FileGroup


@dataclass
class ScoreCollector:
    """Its positions count frames on through a task's clips."""

    groups: list[_Group]
    span: tuple[int, int]
    fuser: Fuser | None

    def collect(self, frames: Frames) -> tuple[int, list[Scored]]:
        first, last, found = frames.segments[0, FIRST], frames.segments[-1, LAST], []
        for group in self.groups:
            posteriors = frames.posteriors[None, :, group.column]
            if not group.heads and not self.fuser:
                found.append(Scored(to_millionths(posteriors[:, first:last])))
                continue
            rows, owners = find_peaks(frames.posteriors, frames.segments, group.column, group.gate)
            scores = (
                group.heads.scores(frames, group.column, rows, owners)
                if group.heads
                else to_millionths(posteriors[:, rows])
            )
            if self.fuser:
                times, worthwhile = frames.times(rows, owners), posteriors[0, rows] >= LOWEST_FUSED
                for owner in np.unique(owners[worthwhile]):
                    own = worthwhile & (owners == owner)
                    scores[:, own] = self.fuser.scores(
                        frames.segments[owner, CLIP], times[own], group.column, group.heads
                    )
            found.append(Scored(scores, rows - first))
        return last - first, found

    def combine(self, collected: list, frame_counts: dict[int, int]) -> tuple[dict[int, int], list[Scored]]:
        return frame_counts, join_scored(*zip(*collected, strict=True))


def score(
    backbone: "Backbone",
    data: DataList,
    files: Sequence[ScoreFile],
    options: PassOptions,
    gate: float | None = None,
    fuse_warps: bool = False,
    default_gate: float = DEFAULT_GATE,
) -> dict[str, str]:
    """Write the files, and return what was skipped. `gate` overrides the default and any head's own."""
    _check_outputs(files, data.path, backbone.path)
    groups = _group(backbone, files, gate, default_gate)
    fuser = (
        Fuser(backbone.engine, [source_of(data, utterance).anywhere() for utterance in data.utterances])
        if fuse_warps
        else None
    )
    collector = ScoreCollector(groups, span_of(group.heads.window for group in groups if group.heads), fuser)
    run = BackbonePass(backbone.engine, data, collector, options, f"score {data.path.name}")
    batches = (
        Batch([data.utterances[clip].key for clip in counts], np.array([*counts.values()]), found)
        for counts, found in run
    )
    write_scores([group.files for group in groups], batches, options.num_workers)
    return run.skipped


@contextmanager
def scratch_scores(
    backbone: "Backbone",
    data: DataList,
    systems: Sequence[tuple[Keyword, Path | Head | None]],
    options: PassOptions,
    gate: float | None = None,
    fuse_warps: bool = False,
) -> Iterator[tuple[list[Path], dict[str, str]]]:
    """A score file for each keyword and head, for as long as the block lasts; and what was skipped."""
    with tempfile.TemporaryDirectory() as folder:
        files = [ScoreFile(Path(folder, f"{i}.score"), *system) for i, system in enumerate(systems)]
        yield [file.path for file in files], score(backbone, data, files, options, gate, fuse_warps)


def _check_outputs(files: Sequence[ScoreFile], *inputs: Path) -> None:
    seen: dict[str, ScoreFile] = {}
    for file in files:
        refuse_to_overwrite(file.path, file.head if isinstance(file.head, Path) else None, *inputs)
        if (other := seen.setdefault(str(file.path.resolve()).casefold(), file)) is not file:
            both = " and ".join(str(clash.head or f"the baseline of {clash.keyword}") for clash in (other, file))
            raise InputError(f"{file.path}: would hold the scores of both {both}; rename one, or part the folders")


def _group(backbone: "Backbone", files: Sequence[ScoreFile], gate: float | None, default_gate: float) -> list[_Group]:
    members: dict[tuple[Keyword, float, object], list[tuple[Path, Head | None]]] = {}
    for file in files:
        head = load_head_for(backbone, file.head, file.keyword) if isinstance(file.head, Path) else file.head
        own_gate = gate_of(head, default_gate) if gate is None else gate
        members.setdefault((file.keyword, own_gate, head and head.window), []).append((file.path, head))
    groups = []
    for (keyword, own_gate, _), outputs in members.items():
        assert keyword.column is not None
        heads = [head for _, head in outputs if head]
        own_files = FileGroup(backbone.dictionary.spelling(keyword), [path for path, _ in outputs])
        groups.append(_Group(keyword.column, own_gate, HeadStack(heads) if heads else None, own_files))
    return groups
