"""What fusing the 21 warps around candidates costs, and what it does to misses.

Usage: python -m benchmarks.fusion CHECKPOINT TEST_LIST SWEEP_WORK_DIR
"""

import sys
import time
from pathlib import Path

from wakeheads.backbones.loader import load_backbone
from wakeheads.data.lists import read_list
from wakeheads.formats.markup import markdown_table
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.evaluate import Truth
from wakeheads.stages.score import ScoreFile, score_arrays

HEADS = {"V3": "v3_ce_full_seed1", "fit": "fit"}


def main(checkpoint: Path, list_path: Path, work_dir: Path) -> None:
    backbone, data = load_backbone(checkpoint), read_list(list_path)
    grid = [["Keyword", "Cost with V3", *(f"{name}{how}" for name in ("baseline", *HEADS) for how in ("", ", fused"))]]
    for keyword in map(backbone.dictionary.lookup, backbone.dictionary.columns):
        heads = [None, *(next(work_dir.glob(f"heads/*_kw{keyword.column}_{stem}.pt")) for stem in HEADS.values())]
        systems = [ScoreFile(None, keyword, head) for head in heads]
        truth, seconds, misses = Truth.of(data, keyword), [], []
        for fused in (False, True):
            found, _ = score_arrays(backbone, data, systems, PassOptions(), fuse_warps=fused)
            misses.append([truth.trials(own.clips, own.frames, own.millionths).paper(1).misses for own in found])
            started = time.perf_counter()
            score_arrays(backbone, data, systems[1:2], PassOptions(), fuse_warps=fused)
            seconds.append(time.perf_counter() - started)
        cells = (str(count) for pair in zip(*misses, strict=True) for count in pair)
        grid.append([str(keyword).strip("<>"), f"{seconds[1] / seconds[0]:.2f}", *cells])
    print(markdown_table("Time fused over time plain; then misses at 1 FA/h", grid, 1), end="")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
