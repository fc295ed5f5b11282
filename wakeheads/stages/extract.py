"""Stage 1: training pools, as a folder of windows or as files of feature rows."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wakeheads.backbones.backbone import Backbone
from wakeheads.backbones.frames import Frames
from wakeheads.data.keywords import Keyword, label_columns, positives
from wakeheads.data.lists import DataList, Utterance
from wakeheads.errors import InputError
from wakeheads.formats.atomic import atomic_file, atomic_folder
from wakeheads.formats.pools import PoolIndex, file_stem, finish_packed, format_windows
from wakeheads.heads import PoolRule
from wakeheads.heads.batches import Candidates, windows_at, windows_in_parts
from wakeheads.heads.pools import RowLayout, pool_statistics
from wakeheads.stages.backbone_pass import BackbonePass, PassOptions

MAX_NAME_BYTES = 250
WRITE_BYTES = 2**22  # Linux caches a large write in large pages, in which training finds its rows sooner.


class PoolFile(NamedTuple):
    """A `.pool` to write. It serves the paper's variants, and any others in `variants`."""

    path: Path
    keyword: Keyword
    rule: PoolRule
    context: int
    variants: Sequence[str] = ()


class Picked(NamedTuple):
    """A pool's candidates. `values` has their feature rows, or their windows."""

    clips: np.ndarray
    times: np.ndarray
    peaks: np.ndarray
    values: np.ndarray


@dataclass
class Picker:
    """Picks one pool's candidates. `is_keyword` has an entry for each utterance. Without a layout it keeps windows."""

    column: int
    is_keyword: np.ndarray
    rule: PoolRule
    context: int
    hidden_dim: int
    layout: RowLayout | None = None

    def pick(self, frames: Frames) -> tuple[Picked, dict[int, np.ndarray]]:
        """A piece of a long file gives its own best candidates, and also its posteriors, for `join` to choose by."""
        p, rows, pieces = np.ascontiguousarray(frames.posteriors[:, self.column]), [], {}
        for start, first, last, end, time, clip in frames.segments.tolist():
            rule, low, high = self.rule, max(first - 1, start), min(last + 1, end)
            if last > first and (time or (first, last) != (start, end)):
                rule = rule._replace(min_duration=max(rule.min_duration - (time + low - start), 0))
                pieces[clip] = p[first:last]
            rows.append(low + rule.candidates(p[low : high if last > first else low], self.is_keyword[clip]))
        found = Candidates.by_segment(frames, self.column, rows)
        if self.layout:
            values = self.layout.rows(windows_in_parts(frames, found, self.context, self.context, self.hidden_dim))
        else:
            values = np.ascontiguousarray(windows_at(frames, found, self.context, self.context, self.hidden_dim))
        return Picked(found.clips, found.times, found.peaks, values), pieces

    def join(self, parts: Sequence[tuple[Picked, dict[int, np.ndarray]]]) -> Picked:
        picked = Picked(*map(np.concatenate, zip(*(picked for picked, _ in parts), strict=True)))
        long_clips = sorted({clip for _, pieces in parts for clip in pieces})
        kept = np.flatnonzero(~np.isin(picked.clips, long_clips)).tolist()
        for clip in long_clips:
            p = np.concatenate([pieces[clip] for _, pieces in parts if clip in pieces])
            by_time = {picked.times[place]: place for place in np.flatnonzero(picked.clips == clip).tolist()}
            kept += [by_time[time] for time in self.rule.candidates(p, self.is_keyword[clip])]
        kept.sort(key=picked.clips.__getitem__)
        return Picked(*(values[kept] for values in picked))


@dataclass
class PoolCollector:
    pickers: list[Picker]

    @property
    def span(self) -> tuple[int, int]:
        reach = max(picker.context for picker in self.pickers) + 1  # A piece may pick the frame beyond its ends.
        return reach, reach

    def collect(self, frames: Frames) -> list:
        return [picker.pick(frames) for picker in self.pickers]

    def combine(self, collected: list, frame_counts: dict[int, int]) -> tuple[dict[int, int], list[Picked]]:
        by_picker = zip(self.pickers, zip(*collected, strict=True), strict=True)
        return frame_counts, [picker.join(parts) for picker, parts in by_picker]


def extract_windows(
    backbone: Backbone,
    data: DataList,
    keyword: Keyword,
    output_dir: Path,
    rule: PoolRule,
    context: int,
    options: PassOptions,
) -> int:
    """Write one `<key>.npz` for each utterance, and return the number of windows."""
    assert keyword.column is not None
    labels, origin = _labels(backbone, data, [keyword]), backbone.origin(keyword, rule.gate)
    picker = Picker(keyword.column, labels == keyword.column, rule, context, backbone.hidden_dim)
    total = 0
    with atomic_folder(output_dir) as folder:
        for frame_counts, [picked] in BackbonePass(backbone.engine, data, PoolCollector([picker]), options, "extract"):
            for clip, frames in frame_counts.items():
                key, own = data.utterances[clip].key, slice(*np.searchsorted(picked.clips, [clip, clip + 1]))
                content = format_windows(
                    key, picked.values[own], picked.times[own], picked.peaks[own], labels[clip], frames, origin
                )
                (folder / f"{file_stem(key)}.npz").write_bytes(content)
            total += len(picked.clips)
    return total


def extract_rows(backbone: Backbone, data: DataList, pools: Sequence[PoolFile], options: PassOptions) -> dict[str, str]:
    """Write all the files from one pass, and return what was skipped."""
    labels = _labels(backbone, data, list(dict.fromkeys(pool.keyword for pool in pools)))
    pickers, indexes = [], []
    for _, keyword, rule, context, variants in pools:
        assert keyword.column is not None
        layout = RowLayout.of(pool_statistics(variants), context, backbone.hidden_dim)
        pickers.append(Picker(keyword.column, labels == keyword.column, rule, context, backbone.hidden_dim, layout))
        origin = backbone.origin(keyword, rule.gate)
        indexes.append(PoolIndex([], [], [], backbone.hidden_dim, context, origin, dict(layout.probes)))

    run = BackbonePass(backbone.engine, data, PoolCollector(pickers), options, f"extract {data.path.name}")
    with ExitStack() as stack:
        partials = [stack.enter_context(atomic_file(pool.path)) for pool in pools]
        files = [stack.enter_context(open(partial, "wb", WRITE_BYTES)) for partial in partials]
        for frame_counts, found in run:
            clips = list(frame_counts)
            names = [file_stem(data.utterances[clip].key) for clip in clips]
            for file, index, picked in zip(files, indexes, found, strict=True):
                file.write(picked.values.data)
                index.names += names
                index.labels += labels[clips].tolist()
                index.counts += np.diff(np.searchsorted(picked.clips, clips, "right"), prepend=0).tolist()
                index.times += picked.times.tolist()
        for file, index in zip(files, indexes, strict=True):
            finish_packed(file, index)
    return run.skipped


def _labels(backbone: Backbone, data: DataList, keywords: Sequence[Keyword]) -> np.ndarray:
    """Each utterance's dictionary id. A list may be all negatives, or all one keyword."""
    _check_file_stems(data)
    labels = label_columns(data, backbone.dictionary.columns)
    for keyword in keywords:
        labels[positives(data, keyword, need_both=False)] = keyword.column
    return labels


def _check_file_stems(data: DataList) -> None:
    """Each key must name a file of its own inside the output folder, on any system."""
    seen: dict[str, Utterance] = {}
    for utterance in data.utterances:
        key, stem = utterance.key, file_stem(utterance.key)
        if re.search(r"(^|[/\\])\.\.($|[/\\])|^[A-Za-z]:", key):
            raise InputError(f"{data.where(utterance)}: the key {key} points outside a folder; rename it")
        if len(stem.encode()) > MAX_NAME_BYTES:
            raise InputError(f"{data.where(utterance)}: the key is over {MAX_NAME_BYTES} bytes; shorten it")
        if (other := seen.setdefault(stem.casefold(), utterance)) is not utterance:
            clash = f"the keys {key} and {other.key} (line {other.line}) give one file name"
            raise InputError(f"{data.where(utterance)}: {clash}; rename one")
