"""CPU time for each 80 ms of unbroken speech, front end and verifier included, against two other detectors.

Usage, for detectors that you have: python -m benchmarks.streaming LIST DETECTOR [DETECTOR ...]
"""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, Timing, measure, require, run_command
from wakeheads.bundled import bundled
from wakeheads.data.audio import read_audio, source_of
from wakeheads.data.conditions import Scene
from wakeheads.data.lists import read_list
from wakeheads.stages.conditions import is_filler

RATE, CHUNK = 16_000, 1280
SECONDS, PEER_SECONDS = 1200, 60  # Our cost follows the candidates, which are rare. The peers' is the same throughout.
PHRASES = ["hey atlas", "okay marvin", "good morning", "lights out", "hello robot"]
PHRASES += ["open sesame", "start the timer", "wake up juniper", "next recipe", "call grandma"]


def unbroken_speech(list_path: Path, seconds: int) -> np.ndarray:
    """The list's longest filler clips end to end, less their silent ends, as int16. They repeat if too few."""
    data, clips, left = read_list(list_path), [], seconds * RATE
    fillers = [utterance for utterance in data.utterances if is_filler(utterance)]
    require(fillers, f"{list_path} has no filler clips")
    for utterance in sorted(fillers, key=lambda utterance: -(utterance.duration or 0)):
        if left > 0:
            clips.append(Scene.of(read_audio(source_of(data, utterance), RATE), RATE).speech)
            left -= len(clips[-1])
    return (np.resize(np.concatenate(clips), seconds * RATE).clip(-1, 1) * 32767).astype(np.int16)


def ours(model: Path) -> Callable:
    from wakeheads import Detector

    return Detector(model).process


def micro_wake_word() -> Callable:
    from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model

    model, front_end = MicroWakeWord.from_builtin(Model.ALEXA), MicroWakeWordFeatures()
    return lambda chunk: [model.process_streaming(features) for features in front_end.process_streaming(chunk)]


def open_wake_word() -> Callable:
    from pyopen_wakeword import Model, OpenWakeWord, OpenWakeWordFeatures

    model, front_end = OpenWakeWord.from_builtin(Model.ALEXA), OpenWakeWordFeatures.from_builtin()
    return lambda chunk: [list(model.process_streaming(features)) for features in front_end.process_streaming(chunk)]


def chunk_times(audio: np.ndarray, make: Callable, *arguments: object) -> Callable:
    process, chunks = make(*arguments), audio.reshape(-1, CHUNK)
    process(chunks[0].tobytes())  # openWakeWord works through eight seconds of silence at first.

    def run() -> np.ndarray:
        marks = [time.process_time()]
        for chunk in chunks:
            process(chunk.tobytes())
            marks.append(time.process_time())
        return np.diff(marks)

    return run


def compared(list_path: Path, models: dict[str, Path]) -> Iterator[Row]:
    audio = unbroken_speech(list_path, SECONDS)

    def timed(seconds: int, *side: object) -> Timing:
        found = measure(chunk_times, [(audio[: seconds * RATE], *side)], repeats=1)
        times = found.results[0]
        return Timing(times.mean(), found.megabytes, [np.quantile(times, 0.99) * 1e6, times.max() * 1e3])

    peers = {"pymicro-wakeword": micro_wake_word, "pyopen-wakeword": open_wake_word}
    peer_timings = {name: timed(PEER_SECONDS, make) for name, make in peers.items()}
    for name, model in models.items():
        mine = timed(SECONDS, ours, model)
        for peer, theirs in peer_timings.items():
            tails = f"99th percentiles {mine.results[0]:.0f} and {theirs.results[0]:.0f} µs"
            note = f"their one keyword; {tails}; our longest call {mine.results[1]:.1f} ms"
            yield Row(f"CPU time for 80 ms of speech, {name}", peer, mine, theirs, note)


def rows(lists: Path, folder: Path) -> Iterator[Row]:
    demo = bundled("checkpoints") / "demo"
    models = {name: folder / f"{name}.onnx" for name in ("DS-TCN", "one keyword", "ten keywords")}
    run_command(
        "export", "--checkpoint", demo / "final.pt", "--heads", demo / "computer.pt", "--out_model", models["DS-TCN"]
    )
    run_command("create", PHRASES[0], "--out_model", models["one keyword"])
    run_command("create", *PHRASES, "--out_model", models["ten keywords"])
    yield from compared(lists / "test.list", {"the bundled detector": demo / "detector.onnx"} | models)


if __name__ == "__main__":
    for row in compared(Path(sys.argv[1]), {name: Path(name) for name in sys.argv[2:]}):
        times = f"{row.ours.seconds * 1e6:.0f} µs against {row.theirs.seconds * 1e6:.0f} for {row.baseline}"
        print(f"{row.work}: {times} ({row.agreement}); {row.ours.megabytes:.0f} MB")
