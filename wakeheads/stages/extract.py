"""Stage 1: training pools, as a folder of windows or as files of feature rows."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wakeheads.backbones.frames import CLIP, Frames
from wakeheads.data.keywords import Keyword, label_columns, positives
from wakeheads.data.lists import DataList
from wakeheads.formats.atomic import atomic_file, atomic_folder
from wakeheads.formats.pools import PoolIndex, check_file_stems, file_stem, finish_packed, format_windows
from wakeheads.heads.candidates import Picks, PoolRule
from wakeheads.heads.features import Window, window_rows, windows
from wakeheads.stages.backbone_pass import BackbonePass, PassOptions

if TYPE_CHECKING:
    from wakeheads.backbones.loader import Backbone

Candidates = tuple[Picks, np.ndarray]  # With their windows or feature rows.


@dataclass
class PoolCollector:
    is_keyword: dict[int, np.ndarray]  # For each column, which of the list's utterances are its keyword.
    rule: PoolRule
    context: int
    as_rows: bool

    @property
    def span(self) -> tuple[int, int]:
        return self.context, self.context

    def collect(self, frames: Frames) -> list[Candidates]:
        found = []
        for column, is_keyword in self.is_keyword.items():
            picks, rows, owners = self.rule.pick(frames, column, is_keyword[frames.segments[:, CLIP]])
            if self.as_rows:
                found.append((picks, window_rows(frames, column, rows, owners, Window(self.context))))
            else:
                found.append((picks, windows(frames, rows, owners, self.context)))
        return found

    def combine(
        self, collected: list[list[Candidates]], frame_counts: dict[int, int]
    ) -> tuple[dict[int, int], list[Candidates]]:
        combined = []
        for pieces in zip(*collected, strict=True):
            picks = Picks(*map(np.concatenate, zip(*(picks for picks, _ in pieces), strict=True)))
            best = self.rule.best(picks)  # A long file's pieces each brought their own best.
            combined.append(
                (Picks(*(values[best] for values in picks)), np.concatenate([data for _, data in pieces])[best])
            )
        return frame_counts, combined


def _labels(
    backbone: "Backbone", data: DataList, keywords: Sequence[Keyword]
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Each utterance's dictionary id, and for each keyword's column which utterances are that keyword."""
    check_file_stems(data)
    labels, is_keyword = label_columns(data, backbone.dictionary.columns), {}
    for keyword in keywords:
        assert keyword.column is not None
        is_keyword[keyword.column] = positives(data, keyword)
        labels[is_keyword[keyword.column]] = keyword.column
    return labels, is_keyword


def extract_windows(
    backbone: "Backbone",
    data: DataList,
    keyword: Keyword,
    output_dir: Path,
    rule: PoolRule,
    context: int,
    options: PassOptions,
) -> int:
    """Write one `<key>.npz` for each utterance, and return the number of windows."""
    labels, is_keyword = _labels(backbone, data, [keyword])
    origin = backbone.origin(keyword, rule.gate)
    collector = PoolCollector(is_keyword, rule, context, False)
    total = 0
    with atomic_folder(output_dir) as folder:
        for frame_counts, [(picks, found)] in BackbonePass(backbone.engine, data, collector, options, "extract"):
            for clip, frames in frame_counts.items():
                key, own = data.utterances[clip].key, slice(*np.searchsorted(picks.clips, [clip, clip + 1]))
                arrays = (found[own, :, : backbone.engine.hidden_dim], picks.times[own], picks.scores[own])
                (folder / f"{file_stem(key)}.npz").write_bytes(
                    format_windows(key, *arrays, labels[clip], frames, origin)
                )
            total += len(found)
    return total


def extract_rows(
    backbone: "Backbone",
    data: DataList,
    outputs: Mapping[Keyword, Path],
    rule: PoolRule,
    context: int,
    options: PassOptions,
) -> dict[str, str]:
    """Write a `.pool` file for each keyword from one pass, and return what was skipped."""
    labels, is_keyword = _labels(backbone, data, list(outputs))
    run = BackbonePass(
        backbone.engine, data, PoolCollector(is_keyword, rule, context, True), options, f"extract {data.path.name}"
    )
    clips: list[int] = []
    counts = np.zeros((len(outputs), len(data)), np.int64)
    with ExitStack() as stack:
        files = [stack.enter_context(open(stack.enter_context(atomic_file(path)), "wb")) for path in outputs.values()]
        for frame_counts, found in run:
            clips += frame_counts
            for file, own_counts, (picks, rows) in zip(files, counts, found, strict=True):
                np.add.at(own_counts, picks.clips, 1)
                file.write(rows.data)
        names = [file_stem(data.utterances[clip].key) for clip in clips]
        for file, own_counts, keyword in zip(files, counts, outputs, strict=True):
            described = (backbone.engine.hidden_dim, context, backbone.origin(keyword, rule.gate))
            finish_packed(file, PoolIndex(names, labels[clips].tolist(), own_counts[clips].tolist(), *described))
    return run.skipped
