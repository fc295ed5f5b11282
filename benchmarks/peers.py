"""Score openWakeWord's and microWakeWord's own "alexa" on a list, and compare them as our detectors are compared.

Usage: python -m benchmarks.peers LIST OUT_DIR

Each clip is a new stream. A score stands at the 10 ms frame in which the package gives it, and other frames hold
zeros, so the score files can be read beside ours. Files that OUT_DIR already holds are replaced.

A package may fire as it starts, which a list of short clips would hold against it far more often than a room does.
So each has a second file, `_settled`, without the scores of the first two seconds of any clip that is not "alexa".
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing import Pool
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pymicro_wakeword as micro

from benchmarks.harness import CORES, run_command
from benchmarks.open_wake_word import HOP, RATE, OnnxPackage, TfLitePackage
from wakeheads.data.audio import Source, read_audio, source_of
from wakeheads.data.keywords import Dictionary, positives
from wakeheads.data.lists import read_list
from wakeheads.formats.atomic import atomic_file

SETTLING_FRAMES = 2 * RATE // HOP
CLIPS_PER_TASK = 400


class MicroWakeWord:
    def __init__(self) -> None:
        self.model = micro.MicroWakeWord.from_builtin(micro.Model.ALEXA)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        self.model.reset()
        features = micro.MicroWakeWordFeatures().process_streaming(samples.tobytes())
        scores = [self.model.process_streaming_prob(frame) for frame in features]
        return np.pad(scores, (len(samples) // HOP - len(scores), 0))  # Its first window takes several frames.


PEERS: dict[str, Callable] = {
    "openwakeword": OnnxPackage,
    "pyopen_wakeword": TfLitePackage,
    "pymicro_wakeword": MicroWakeWord,
}


class Clip(NamedTuple):
    key: str
    source: Source
    is_alexa: bool


def score_line(key: str, scores: np.ndarray) -> str:
    return " ".join([key, "<ALEXA>", *(f"{score:.6f}" for score in scores.tolist())]) + "\n"


def score_lines(task: tuple[str, list[Clip]]) -> tuple[str, str]:
    """Of the peer's two files."""
    name, clips = task
    peer, whole, settled = PEERS[name](), [], []
    for clip in clips:
        samples = np.clip(np.round(read_audio(clip.source, RATE) * 32768), -32768, 32767).astype(np.int16)
        scores = peer(samples)
        whole.append(score_line(clip.key, scores))
        if not clip.is_alexa:
            scores[:SETTLING_FRAMES] = 0
        settled.append(score_line(clip.key, scores))
    return "".join(whole), "".join(settled)


def main(list_path: Path, folder: Path) -> None:
    data = read_list(list_path)
    labels = positives(data, Dictionary().lookup("alexa"))
    clips = [Clip(row.key, source_of(data, row), label) for row, label in zip(data.utterances, labels, strict=True)]
    shares = [clips[start : start + CLIPS_PER_TASK] for start in range(0, len(clips), CLIPS_PER_TASK)]
    written = []
    with Pool(CORES) as pool:
        for name in PEERS:
            paths = [folder / f"{name}.score", folder / f"{name}_settled.score"]
            with ExitStack() as stack:
                partials = [stack.enter_context(atomic_file(path)) for path in paths]
                files = [stack.enter_context(partial.open("w", encoding="utf-8")) for partial in partials]
                for texts in pool.imap(score_lines, [(name, share) for share in shares]):
                    for file, text in zip(files, texts, strict=True):
                        file.write(text)
            written += paths
    print(run_command("compare", *written, "--test_data", list_path, "--keyword", "alexa").results[0])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
