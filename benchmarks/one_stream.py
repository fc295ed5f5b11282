"""A detector on a list clip by clip, and on the same clips shuffled and joined into one stream.

Usage: python -m benchmarks.one_stream DETECTOR LIST

The stream is then repeated up to ten hours, to show that memory and detections hold.
"""

import sys
from pathlib import Path

import numpy as np

from wakeheads import Detector
from wakeheads.data.audio import read_audio, source_of
from wakeheads.data.lists import read_list
from wakeheads.formats.markup import markdown_table

GRACE = 0.5  # A keyword that ends its clip may peak this many seconds into the next.


def resident_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def main(model: Path, list_path: Path) -> None:
    detector, data = Detector(model), read_list(list_path)
    clips = [data.utterances[i] for i in np.random.default_rng(0).permutation(len(data))]
    labels, seconds = np.array([clip.txt for clip in clips]), np.array([clip.duration for clip in clips])

    def heard(ending_each_clip: bool) -> list[list]:
        found = []
        for clip in clips:
            found.append(detector.process(read_audio(source_of(data, clip), detector.sample_rate)))
            found[-1] += detector.flush() if ending_each_clip else []
        return found

    apart, joined, memory = heard(True), heard(False), [resident_megabytes()]
    grid = [["Keyword", "Positives", "Misses, clips", "Misses, stream", "False alarms, clips", "False alarms, stream"]]
    for keyword in detector.keywords:
        is_own, ends = labels == keyword, np.cumsum(seconds)
        counts = np.array([sum(hit.keyword == keyword for hit in hits) for hits in apart])
        times = np.array([hit.time for hits in joined for hit in hits if hit.keyword == keyword])[:, None]
        inside = (times >= (ends - seconds)[is_own]) & (times < ends[is_own] + GRACE)
        figures = (is_own, counts[is_own] == 0, ~inside.any(axis=0), counts[~is_own], ~inside.any(axis=1))
        grid.append([keyword.strip("<>"), *(str(figure.sum()) for figure in figures)])
    print(markdown_table(f"{seconds.sum() / 3600:.1f} h, at the detector's own thresholds", grid, 1))
    detections = [sum(map(len, joined))]
    while len(detections) * seconds.sum() < 10 * 3600:
        detections.append(sum(map(len, heard(False))))
        memory.append(resident_megabytes())
    hours = len(detections) * seconds.sum() / 3600
    print(f"Each pass of one {hours:.0f} h stream: {detections} detections, then {np.round(memory)} MB")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
