"""Stage 3: scores for any number of keywords, heads and gates from one pass. The pass never reads a label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wakeheads.backbones.backbone import Backbone
from wakeheads.backbones.frames import FIRST, LAST, Frames
from wakeheads.constants import WINDOW_SHIFT
from wakeheads.data.audio import Source, source_of
from wakeheads.data.keywords import Keyword
from wakeheads.data.lists import DataList
from wakeheads.errors import InputError
from wakeheads.formats.atomic import refuse_to_overwrite
from wakeheads.formats.origin import describe_origin
from wakeheads.formats.score_writer import FileGroup, Scored, ScoredClips, join_scored, write_scores
from wakeheads.formats.scores import CandidateScores, to_millionths
from wakeheads.heads import DEFAULT_GATE, Head
from wakeheads.heads.batches import Candidates, candidates_in, logits_at, span_of
from wakeheads.heads.files import load_head
from wakeheads.heads.verifier.verified_head import VerifiedHead
from wakeheads.metrics import OperatingPoint, Threshold, pick_threshold, to_logits, to_scores
from wakeheads.stages.backbone_pass import BackbonePass, PassOptions
from wakeheads.stages.evaluate import Truth
from wakeheads.stages.fusion import LOWEST_FUSED, Fuser

if TYPE_CHECKING:
    from wakeheads.stages.verify import Verifying

LOWEST_WRITTEN = 5e-7  # Lower posteriors round to 0.000000.


class ScoreFile(NamedTuple):
    """A head's scores, or without a head the baseline's. `gate` replaces the head's own. No path, no file."""

    path: Path | None
    keyword: Keyword
    head: Path | Head | None = None
    gate: float | None = None


class Judged(NamedTuple):
    """A head with its threshold for use, and its counts there on dev. The point's threshold is a logit."""

    head: Head
    threshold: Threshold
    point: OperatingPoint


def load_head_for(backbone: Backbone, path: Path, keyword: Keyword | None) -> Head:
    """Refuses a head of another backbone or keyword. The release's heads record only their width."""
    head = load_head(path)
    if head.origin:
        given = backbone.origin(keyword or Keyword(head.origin.keyword, head.origin.column), head.origin.gate)
        if not head.origin.matches(given):
            cause = f"was trained for {describe_origin(head.origin)}, not for {describe_origin(given)}"
            raise InputError(f"{path}: {cause}; use its own checkpoint and keyword, or train it again")
    if head.hidden_dim not in (0, backbone.hidden_dim):
        cause = f"was trained on {head.hidden_dim} hidden states, but {backbone.path} has {backbone.hidden_dim}"
        raise InputError(f"{path}: {cause}; use its own checkpoint")
    return replace(head, hidden_dim=backbone.hidden_dim)


def score(
    backbone: Backbone, data: DataList, files: Sequence[ScoreFile], options: PassOptions, fuse_warps: bool = False
) -> dict[str, str]:
    """Write the files, and return what was skipped."""
    _, skipped = _run(backbone, data, files, options, fuse_warps, keep_arrays=False)
    return skipped


def score_arrays(
    backbone: Backbone, data: DataList, files: Sequence[ScoreFile], options: PassOptions, fuse_warps: bool = False
) -> tuple[list[CandidateScores], dict[str, str]]:
    """Like `score`, and also each one's scores, with the clips numbered as in the list.

    A baseline gives each clip's highest frame, and all at or over its `gate`, or without one all that are not 0.
    """
    return _run(backbone, data, files, options, fuse_warps, keep_arrays=True)


def with_thresholds(
    backbone: Backbone,
    dev: DataList,
    heads: Sequence[tuple[Keyword, Head]],
    fa_target: float,
    options: PassOptions,
    window_shift: int | None = None,
) -> tuple[list[Judged], dict[str, str]]:
    """Each head's threshold from one pass over dev, and what was skipped."""
    window_shift = window_shift or backbone.frames(WINDOW_SHIFT)
    found, skipped = score_arrays(backbone, dev, [ScoreFile(None, keyword, head) for keyword, head in heads], options)
    readable = dev.without(skipped)
    places = np.cumsum([key not in skipped for key in dev.keys]) - 1
    truths = {keyword: Truth.of(readable, keyword) for keyword in {keyword for keyword, _ in heads}}
    judged = []
    for (keyword, head), own in zip(heads, found, strict=True):
        trials = truths[keyword].trials(places[own.clips], own.frames, own.logits, window_shift)
        threshold = pick_threshold(trials, fa_target)
        judged.append(Judged(head.at(threshold, window_shift), threshold, trials.at(threshold.logit)))
    return judged, skipped


@dataclass
class _Group:
    """Outputs that share their candidates, or with no heads one keyword's baselines. `places` are in the files.

    A head with a verifier is alone in its group, with its proposer in `heads`.
    """

    column: int
    gate: float
    places: list[int] = field(default_factory=list)
    heads: list[Head] = field(default_factory=list)
    verified: VerifiedHead | None = None


class _Found(NamedTuple):
    """One group's scores for its files, and if they are kept its arrays, with a row of scores for each output."""

    written: Scored
    arrays: CandidateScores | None


@dataclass
class ScoreCollector:
    """Its positions count frames on through a task's clips."""

    groups: list[_Group]
    fuser: Fuser | None
    verifying: "Verifying | None"
    keep_arrays: bool

    @property
    def span(self) -> tuple[int, int]:
        return span_of(head.features for group in self.groups for head in group.heads)

    def collect(self, frames: Frames) -> tuple[int, list[_Found]]:
        first, last = frames.segments[0, FIRST], frames.segments[-1, LAST]
        found = [
            self._at_candidates(frames, group, first) if group.heads or self.fuser else self._dense(frames, group)
            for group in self.groups
        ]
        return last - first, found

    def _dense(self, frames: Frames, group: _Group) -> _Found:
        p = np.tile(frames.posteriors[:, group.column], (len(group.places), 1))
        millionths = to_millionths(p)
        written = Scored(millionths[:, frames.segments[0, FIRST] : frames.segments[-1, LAST]])
        if not self.keep_arrays:
            return _Found(written, None)
        is_kept, rows = p[0] >= group.gate, []
        for first, last in frames.segments[:, [FIRST, LAST]].tolist():
            if last > first:
                is_kept[first + p[0, first:last].argmax()] = True
            rows.append(first + np.flatnonzero(is_kept[first:last]))
        kept = Candidates.by_segment(frames, group.column, rows)
        return _Found(written, _arrays(kept, to_logits(p[:, kept.rows]), millionths[:, kept.rows]))

    def _at_candidates(self, frames: Frames, group: _Group, first: int) -> _Found:
        found = candidates_in(frames, group.column, group.gate)
        if group.heads:
            logits = logits_at(frames, found, group.heads)
            scores = to_scores(logits)
        else:
            scores = np.tile(found.peaks.astype(np.float64), (len(group.places), 1))
        if self.fuser:
            worthwhile = found.peaks >= LOWEST_FUSED
            for clip in np.unique(found.clips[worthwhile]):
                own = worthwhile & (found.clips == clip)
                scores[:, own] = self.fuser.scores(clip, found.times[own], group.column, group.heads)
            logits = to_logits(scores)
        millionths = to_millionths(scores)
        arrays = _arrays(found, logits, millionths) if self.keep_arrays or group.verified else None
        return _Found(Scored(millionths, found.rows - first), arrays)

    def combine(self, collected: list, frame_counts: dict[int, int]) -> tuple[dict[int, int], list[_Found]]:
        sizes, pieces = zip(*collected, strict=True)
        written = join_scored(sizes, [[found.written for found in piece] for piece in pieces])
        arrays = [_joined([found.arrays for found in own]) for own in zip(*pieces, strict=True)]
        return frame_counts, self._verified(list(map(_Found, written, arrays)))

    def _verified(self, found: list[_Found]) -> list[_Found]:
        """Done once a clip's pieces are together, since what may be verified depends on all that went before."""
        if not self.verifying:
            return found
        heads = {place: group.verified for place, group in enumerate(self.groups) if group.verified}
        proposed = [own._replace(logits=own.logits[0]) for place in heads if (own := found[place].arrays)]
        verified = self.verifying.logits(list(heads.values()), proposed)
        for place, own, logits in zip(heads, proposed, verified, strict=True):
            kept, positions = np.isfinite(logits), found[place].written.positions
            assert positions is not None
            millionths = to_millionths(to_scores(logits[None, kept]))
            arrays = CandidateScores(own.clips[kept], own.frames[kept], logits[None, kept], millionths)
            found[place] = _Found(Scored(millionths, positions[kept]), arrays if self.keep_arrays else None)
        return found


def _arrays(at: Candidates, logits: np.ndarray, millionths: np.ndarray) -> CandidateScores:
    return CandidateScores(at.clips.astype(np.int32), at.times.astype(np.int32), logits.astype(np.float32), millionths)


def _joined(parts: Sequence[CandidateScores | None]) -> CandidateScores | None:
    present = [part for part in parts if part]
    return CandidateScores(*map(np.hstack, zip(*present, strict=True))) if present else None


def _run(
    backbone: Backbone,
    data: DataList,
    files: Sequence[ScoreFile],
    options: PassOptions,
    fuse_warps: bool,
    keep_arrays: bool,
) -> tuple[list[CandidateScores], dict[str, str]]:
    _check_outputs(files, data.path, *backbone.files)
    groups = _group(backbone, files, baseline_gate=DEFAULT_GATE if fuse_warps else LOWEST_WRITTEN)
    fuser = Fuser(backbone.engine, _sources(backbone, data)) if fuse_warps else None
    verifying = None
    if any(group.verified for group in groups):
        from wakeheads.stages.verify import Verifying  # ONNX is slow to import.

        verifying = Verifying(backbone.engine, _sources(backbone, data))
    collector = ScoreCollector(groups, fuser, verifying, keep_arrays)
    run = BackbonePass(backbone.engine, data, collector, options, f"score {data.path.name}")
    kept: list[list[CandidateScores | None]] = []

    def scored_clips() -> Iterator[ScoredClips]:
        for frame_counts, found in run:
            kept.append([own.arrays for own in found])
            keys = [data.utterances[clip].key for clip in frame_counts]
            yield ScoredClips(keys, np.array([*frame_counts.values()]), [own.written for own in found])

    file_groups = [
        FileGroup(backbone.dictionary.spelling(files[group.places[0]].keyword), [files[i].path for i in group.places])
        for group in groups
    ]
    write_scores(file_groups, scored_clips(), options.num_workers)

    by_place = {}
    for group, parts in zip(groups, zip(*kept, strict=True), strict=True):
        if arrays := _joined(parts):
            for row, place in enumerate(group.places):
                by_place[place] = arrays._replace(logits=arrays.logits[row], millionths=arrays.millionths[row])
    return [by_place[place] for place in sorted(by_place)], run.skipped


def _sources(backbone: Backbone, data: DataList) -> list[Source]:
    return [source_of(data, utterance, backbone.engine.channel).anywhere() for utterance in data.utterances]


def _check_outputs(files: Sequence[ScoreFile], *inputs: Path) -> None:
    seen: dict[str, ScoreFile] = {}
    for file in files:
        refuse_to_overwrite(file.path, file.head if isinstance(file.head, Path) else None, *inputs)
        if file.path and (other := seen.setdefault(str(file.path.resolve()).casefold(), file)) is not file:
            both = " and ".join(str(clash.head or f"the baseline of {clash.keyword}") for clash in (other, file))
            raise InputError(f"{file.path}: would hold the scores of both {both}; rename one, or part the folders")


def _group(backbone: Backbone, files: Sequence[ScoreFile], baseline_gate: float) -> list[_Group]:
    groups: dict[tuple[Keyword, float, bool] | int, _Group] = {}
    for place, file in enumerate(files):
        assert file.keyword.column is not None
        head = load_head_for(backbone, file.head, file.keyword) if isinstance(file.head, Path) else file.head
        own_gate = head.gate if head else baseline_gate
        gate = own_gate if file.gate is None else file.gate
        if isinstance(head, VerifiedHead):
            groups[place] = _Group(file.keyword.column, gate, [place], [head.proposer], verified=head)
            continue
        group = groups.setdefault((file.keyword, gate, head is None), _Group(file.keyword.column, gate))
        group.places.append(place)
        if head:
            group.heads.append(head)
    return list(groups.values())
