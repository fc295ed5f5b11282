"""openWakeWord's "alexa" from two packages, giving the scores of their streaming calls in a fraction of their time.

Live, the embedding network runs on each 80 ms step's own window. It is convolutional, so one run over a whole clip
gives the same embeddings. Each object checks that on its first clip.

The packages' networks differ: openwakeword 0.4.0, the last release that holds its models, has a ReLU after the first
convolution, and pyopen-wakeword has none.
"""

import ctypes
from abc import ABC, abstractmethod

import numpy as np
import onnx
import onnxruntime
import openwakeword
import pyopen_wakeword
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.harness import require

RATE, HOP, CHUNK = 16_000, 160, 1280
MEL_SAMPLES, MELS, EMBEDDING = CHUNK + 3 * HOP, 32, 96
EMBEDDING_FRAMES, EMBEDDINGS_SCORED = 76, 16


class Package(ABC):
    is_checked = False

    @abstractmethod
    def live(self, chunks: np.ndarray) -> list[float]:
        """A score for each chunk, by the package's own streaming calls."""

    @abstractmethod
    def at_once(self, chunks: np.ndarray) -> list[float]: ...

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """A score for each 10 ms of int16 samples."""
        chunks = samples[: len(samples) // CHUNK * CHUNK].reshape(-1, CHUNK)
        frames = np.zeros((len(chunks), CHUNK // HOP))
        if len(chunks):
            frames[:, -1] = self.at_once(chunks)
            if not self.is_checked:
                require(np.allclose(frames[:, -1], self.live(chunks), atol=1e-4), f"{type(self).__name__} differs")
                self.is_checked = True
        return np.pad(frames.ravel(), (0, len(samples) // HOP - frames.size))


class OnnxPackage(Package):
    """`openwakeword`. Its stream starts from a spectrogram of ones, and its first scores are zeros."""

    MUTED_CHUNKS = 5

    def __init__(self) -> None:
        model = self.new_model()
        self.front_end, (self.head,) = model.preprocessor, model.models.values()
        self.lead_in = self.front_end.feature_buffer[1 - EMBEDDINGS_SCORED :]
        self.embedder = _of_any_length(self.front_end.embedding_model._model_path)

    @staticmethod
    def new_model() -> openwakeword.Model:
        return openwakeword.Model([openwakeword.models["alexa"]["model_path"]])

    def live(self, chunks: np.ndarray) -> list[float]:
        model = self.new_model()
        return [score for chunk in chunks for score in model.predict(chunk).values()]

    def at_once(self, chunks: np.ndarray) -> list[float]:
        samples = chunks.ravel()
        windows = [samples[max(end - MEL_SAMPLES, 0) : end] for end in range(CHUNK, len(samples) + 1, CHUNK)]
        first, *later = map(self.front_end._get_melspectrogram, windows)
        mels = np.vstack([np.ones((EMBEDDING_FRAMES - len(first), MELS), np.float32), first, *later])
        (embeddings,) = self.embedder.run(None, {"input_1": mels[None, :, :, None]})
        rows = np.vstack([self.lead_in, embeddings.reshape(EMBEDDING, -1).T])
        name = self.head.get_inputs()[0].name
        given = sliding_window_view(rows, (EMBEDDINGS_SCORED, EMBEDDING))
        scores = [self.head.run(None, {name: window})[0].item() for window in given]
        return [score if step >= self.MUTED_CHUNKS else 0 for step, score in enumerate(scores)]


def _of_any_length(path: str) -> onnxruntime.InferenceSession:
    """The embedding network, less the two reshapes that fix its length."""
    model = onnx.load(path)
    graph = model.graph
    first, last = (node for node in graph.node if node.op_type == "Reshape")
    (shape,) = (tensor for tensor in graph.initializer if tensor.name == first.input[1])
    shape.CopyFrom(onnx.numpy_helper.from_array(np.array([1, 1, -1, MELS + 2]), shape.name))
    last.CopyFrom(onnx.helper.make_node("Identity", last.input[:1], last.output))
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.ClearField("shape")
    graph.ClearField("value_info")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class TfLitePackage(Package):
    """`pyopen-wakeword`. Its stream starts from silence."""

    LEAD_IN_CHUNKS = 10  # What one embedding spans.

    def __init__(self) -> None:
        self.front_end = pyopen_wakeword.OpenWakeWordFeatures.from_builtin()
        self.model = pyopen_wakeword.OpenWakeWord.from_builtin(pyopen_wakeword.Model.ALEXA)
        self.lead_in = self._embeddings(np.zeros((1, CHUNK), np.int16)).repeat(EMBEDDINGS_SCORED - 1, axis=0)

    def live(self, chunks: np.ndarray) -> list[float]:
        self.model.reset()
        front_end = pyopen_wakeword.OpenWakeWordFeatures.from_builtin()
        embeddings = (embedding for chunk in chunks for embedding in front_end.process_streaming(chunk.tobytes()))
        return [score for embedding in embeddings for score in self.model.process_streaming(embedding)][-len(chunks) :]

    def at_once(self, chunks: np.ndarray) -> list[float]:
        self.model.reset()
        rows = np.vstack([self.lead_in, self._embeddings(chunks)])
        return [score for row in rows for score in self.model.process_streaming(row[None, None, None])]

    def _embeddings(self, chunks: np.ndarray) -> np.ndarray:
        audio = np.pad(chunks, ((self.LEAD_IN_CHUNKS, 0), (0, 0))).ravel().astype(np.float32)
        windows = sliding_window_view(audio, MEL_SAMPLES)[::CHUNK]
        mels = np.concatenate([self._run(self.front_end.mel_interpreter, window) for window in windows]) / 10 + 2
        tflite, interpreter = self.front_end.lib, self.front_end.emb_interpreter
        shape = (ctypes.c_int32 * 4)(1, len(mels) // MELS, MELS, 1)
        tflite.TfLiteInterpreterResizeInputTensor(interpreter, 0, shape, len(shape))
        tflite.TfLiteInterpreterAllocateTensors(interpreter)
        return self._run(interpreter, mels).reshape(-1, EMBEDDING)

    def _run(self, interpreter: int, values: np.ndarray) -> np.ndarray:
        tflite, values = self.front_end.lib, np.ascontiguousarray(values)
        given = tflite.TfLiteInterpreterGetInputTensor(interpreter, 0)
        tflite.TfLiteTensorCopyFromBuffer(given, values.ctypes.data, values.nbytes)
        tflite.TfLiteInterpreterInvoke(interpreter)
        output = tflite.TfLiteInterpreterGetOutputTensor(interpreter, 0)
        result = np.empty(tflite.TfLiteTensorByteSize(output) // 4, np.float32)
        tflite.TfLiteTensorCopyToBuffer(output, result.ctypes.data, result.nbytes)
        return result
