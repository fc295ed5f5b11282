"""CPU time for each 80 ms of unbroken speech, front end and verifier included, beside openWakeWord and microWakeWord.

Usage, for detectors that you have: python -m benchmarks.streaming LIST DETECTOR [DETECTOR ...]
A folder stands for its detectors, all at once. The peers run their "alexa" once for each of our keywords.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from msgspec import structs

from benchmarks.harness import Bench, Row, Timing, measure, require, run_command
from wakeheads import Detector
from wakeheads.bundled import bundled
from wakeheads.data.audio import read_audio, source_of
from wakeheads.data.conditions import Scene
from wakeheads.data.lists import read_list
from wakeheads.stages.conditions import is_filler
from wakeheads.stream.contents import NEVER, DetectorFile, KeywordHead, Peaks
from wakeheads.stream.detector_file import read_detector

RATE, CHUNK = 16_000, 1280
SECONDS = 1200  # Our cost follows the candidates, which are rare.
STEADY_SECONDS = 40  # For what costs the same throughout: the peers, and a flood.

Process = Callable[[bytes], object]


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


def ours(paths: Sequence[Path]) -> Process:
    return Detector(paths).process


def flooded(paths: Sequence[Path]) -> Process:
    """The worst that audio could do: every peak is a candidate, and asks for the verifier."""
    return Detector([_without_gates(read_detector(path)) for path in paths]).process


def _without_gates(file: DetectorFile) -> DetectorFile:
    def opened(head: KeywordHead) -> KeywordHead:
        proposer = structs.replace(head.proposer, gate=-NEVER if isinstance(head.proposer, Peaks) else 0)
        verifier = head.verifier and structs.replace(head.verifier, gate=-NEVER)
        return structs.replace(head, proposer=proposer, verifier=verifier)

    return replace(file, heads=tuple(map(opened, file.heads)))


def pymicro_wakeword(keywords: int) -> Process:
    from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model

    models = [MicroWakeWord.from_builtin(Model.ALEXA) for _ in range(keywords)]
    features = MicroWakeWordFeatures().process_streaming
    return lambda chunk: [model.process_streaming(frame) for frame in features(chunk) for model in models]


def pyopen_wakeword(keywords: int) -> Process:
    from pyopen_wakeword import Model, OpenWakeWord, OpenWakeWordFeatures

    models = [OpenWakeWord.from_builtin(Model.ALEXA) for _ in range(keywords)]
    features = OpenWakeWordFeatures.from_builtin().process_streaming
    return lambda chunk: [list(model.process_streaming(step)) for step in features(chunk) for model in models]


def openwakeword(keywords: int) -> Process:
    from benchmarks.open_wake_word import OnnxPackage

    model = OnnxPackage.new_model()
    for table in (model.models, model.model_inputs, model.model_outputs, model.model_input_names):
        (entry,) = table.values()  # It names a model after its file, so it would load ten copies as one.
        table.update({f"copy{number}": entry for number in range(1, keywords)})
    return lambda chunk: model.predict(np.frombuffer(chunk, np.int16))


def chunk_times(audio: np.ndarray, make: Callable, argument: object) -> Callable:
    process, chunks = make(argument), audio.reshape(-1, CHUNK)
    process(chunks[0].tobytes())  # pyopen-wakeword works through eight seconds of silence at first.

    def run() -> np.ndarray:
        marks = [time.process_time()]
        for chunk in chunks:
            process(chunk.tobytes())
            marks.append(time.process_time())
        return np.diff(marks)

    return run


def compared(list_path: Path, detectors: dict[str, list[Path]], scale: float = 1) -> Iterator[Row]:
    """Both of a timing's times are CPU times. Its results are each call's."""
    long, short = (2 * max(round(seconds * scale / 2), 1) for seconds in (SECONDS, STEADY_SECONDS))
    audio = unbroken_speech(list_path, long)

    @cache
    def timed(seconds: int, make: Callable, argument: object) -> Timing:
        found = measure(chunk_times, [(audio[: seconds * RATE], make, argument)], repeats=1)
        times = found.results[0]
        return Timing(times.mean(), found.megabytes, times, times.mean())

    for name, paths in detectors.items():
        heads = [head for path in paths for head in read_detector(path).heads]
        mine = timed(long, ours, tuple(paths))
        note = f"keywords: {len(heads)}; our longest call took {1e3 * max(mine.results):.1f} ms"
        for peer in (openwakeword, pyopen_wakeword, pymicro_wakeword):
            yield Row(f"80 ms of speech, {name}", peer.__name__, mine, timed(short, peer, len(heads)), note)
        if any(head.verifier for head in heads):
            yield Row(f"80 ms of a flood of candidates, {name}", "", timed(3 * short, flooded, tuple(paths)), None)


def rows(bench: Bench) -> Iterator[Row]:
    """`create`'s files are those that the part `creation`, or you, left in the kept folder."""
    demo, exported = bundled("checkpoints") / "demo", bench.folder / "ds_tcn.onnx"
    run_command("export", "--checkpoint", demo / "final.pt", "--heads", demo / "computer.pt", "--out_model", exported)
    detectors = {"the bundled detector": [demo / "detector.onnx"], "a DS-TCN and its head": [exported]}
    for name in ("one keyword", "ten keywords"):
        if (path := bench.kept / f"{name}.onnx").exists():
            detectors[f"{name} from create"] = [path]
    yield from compared(bench.lists / "test.list", detectors, bench.scale)


def main(list_path: Path, *sources: Path) -> None:
    from benchmarks.__main__ import table

    detectors = {source.name: sorted(source.glob("*.onnx")) if source.is_dir() else [source] for source in sources}
    print(table("streaming", compared(list_path, detectors)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
