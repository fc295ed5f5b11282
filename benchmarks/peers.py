"""Score openWakeWord's and microWakeWord's own "alexa" on a list, and compare them as our detectors are compared.

Usage: python -m benchmarks.peers LIST OUT_DIR

Each clip is a new stream. A score stands at the 10 ms frame in which the package gives it, and other frames hold
zeros, so the score files can be read beside ours. Files that OUT_DIR already holds are replaced.
"""

import ctypes
import sys
from collections.abc import Callable
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import pymicro_wakeword as micro
import pyopen_wakeword as oww
from numpy.lib.stride_tricks import sliding_window_view
from pyopen_wakeword.openwakeword import MEL_SAMPLES, NUM_MELS, SAMPLES_PER_CHUNK, WW_FEATURES

from benchmarks.harness import CORES, require, run_command
from wakeheads.data.audio import Source, read_audio, source_of
from wakeheads.data.lists import read_list
from wakeheads.formats.atomic import atomic_file

RATE, HOP = 16_000, 160
LEAD_IN_CHUNKS = 10  # What one of openWakeWord's embeddings spans. The package begins a stream with silence.
CLIPS_PER_TASK = 100


def open_wake_word_live(chunks: np.ndarray) -> np.ndarray:
    """A score for each 80 ms chunk, by the package's own streaming calls."""
    front_end = oww.OpenWakeWordFeatures.from_builtin()
    model = oww.OpenWakeWord.from_builtin(oww.Model.ALEXA)
    embeddings = (embedding for chunk in chunks for embedding in front_end.process_streaming(chunk.tobytes()))
    scores = [score for embedding in embeddings for score in model.process_streaming(embedding)]
    return np.array(scores[-len(chunks) :])


class OpenWakeWord:
    """The package's three models, with the second run once over a whole clip, which is several times faster.

    Each task checks this against `open_wake_word_live`.
    """

    def __init__(self) -> None:
        self.front_end = oww.OpenWakeWordFeatures.from_builtin()
        self.model = oww.OpenWakeWord.from_builtin(oww.Model.ALEXA)
        self.silence = self.embeddings(np.zeros((1, SAMPLES_PER_CHUNK), np.int16))
        self.is_checked = False

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        chunks = samples[: len(samples) // SAMPLES_PER_CHUNK * SAMPLES_PER_CHUNK].reshape(-1, SAMPLES_PER_CHUNK)
        frames = np.zeros((len(chunks), SAMPLES_PER_CHUNK // HOP))
        if len(chunks):
            frames[:, -1] = self.scores(chunks)
            if not self.is_checked:
                require(np.allclose(frames[:, -1], open_wake_word_live(chunks), atol=1e-4), "openWakeWord differs")
                self.is_checked = True
        return np.pad(frames.ravel(), (0, len(samples) // HOP - frames.size))

    def scores(self, chunks: np.ndarray) -> list[float]:
        self.model.reset()
        lead_in = self.silence.repeat(self.model.input_windows - 1, axis=0)
        embeddings = np.vstack([lead_in, self.embeddings(chunks)])
        return [score for row in embeddings for score in self.model.process_streaming(row[None, None, None])]

    def embeddings(self, chunks: np.ndarray) -> np.ndarray:
        audio = np.pad(chunks, ((LEAD_IN_CHUNKS, 0), (0, 0))).ravel().astype(np.float32)
        windows = sliding_window_view(audio, MEL_SAMPLES)[::SAMPLES_PER_CHUNK]
        mels = np.concatenate([self._run(self.front_end.mel_interpreter, window[None]) for window in windows])
        scaled = (mels / 10 + 2).reshape(1, -1, NUM_MELS, 1)
        return self._run(self.front_end.emb_interpreter, scaled).reshape(-1, WW_FEATURES)

    def _run(self, interpreter: int, values: np.ndarray) -> np.ndarray:
        tflite, values = self.front_end.lib, np.ascontiguousarray(values)
        tflite.TfLiteInterpreterResizeInputTensor(
            interpreter, 0, (ctypes.c_int32 * values.ndim)(*values.shape), values.ndim
        )
        tflite.TfLiteInterpreterAllocateTensors(interpreter)
        given = tflite.TfLiteInterpreterGetInputTensor(interpreter, 0)
        tflite.TfLiteTensorCopyFromBuffer(given, values.ctypes.data, values.nbytes)
        tflite.TfLiteInterpreterInvoke(interpreter)
        output = tflite.TfLiteInterpreterGetOutputTensor(interpreter, 0)
        result = np.empty(tflite.TfLiteTensorByteSize(output) // 4, np.float32)
        tflite.TfLiteTensorCopyToBuffer(output, result.ctypes.data, result.nbytes)
        return result


class MicroWakeWord:
    def __init__(self) -> None:
        self.model = micro.MicroWakeWord.from_builtin(micro.Model.ALEXA)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        self.model.reset()
        features = micro.MicroWakeWordFeatures().process_streaming(samples.tobytes())
        scores = [self.model.process_streaming_prob(frame) for frame in features]
        return np.pad(scores, (len(samples) // HOP - len(scores), 0))  # Its first window takes several frames.


PEERS: dict[str, Callable] = {"openwakeword": OpenWakeWord, "microwakeword": MicroWakeWord}


def score_lines(task: tuple[str, list[tuple[str, Source]]]) -> str:
    name, clips = task
    peer, lines = PEERS[name](), []
    for key, source in clips:
        samples = np.clip(np.round(read_audio(source, RATE) * 32768), -32768, 32767).astype(np.int16)
        lines.append(" ".join([key, "<ALEXA>", *(f"{score:.6f}" for score in peer(samples))]) + "\n")
    return "".join(lines)


def main(list_path: Path, folder: Path) -> None:
    data = read_list(list_path)
    clips = [(utterance.key, source_of(data, utterance)) for utterance in data.utterances]
    shares = [clips[start : start + CLIPS_PER_TASK] for start in range(0, len(clips), CLIPS_PER_TASK)]
    paths = {name: folder / f"{name}.score" for name in PEERS}
    with Pool(CORES) as pool:
        for name, path in paths.items():
            with atomic_file(path) as partial, partial.open("w", encoding="utf-8") as file:
                file.writelines(pool.imap(score_lines, [(name, share) for share in shares]))
    print(run_command("compare", *paths.values(), "--test_data", list_path, "--keyword", "alexa").results[0])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
