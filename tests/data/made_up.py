"""Made-up words and recordings of them, and audio as other programs encode it."""

import io

import av
import numpy as np

RATE = 16_000


def word(random, seconds=0.6):
    """A buzz of two syllables."""
    time = np.arange(int(seconds * random.uniform(0.85, 1.15) * RATE)) / RATE
    pitch = random.uniform(110, 220)
    buzz = sum(np.sin(2 * np.pi * pitch * overtone * time) / overtone for overtone in range(1, 12))
    return 0.1 * random.uniform(0.5, 1) * buzz * np.abs(np.sin(2 * np.pi * time / time[-1])) ** 0.5


def recording(random, takes, pauses=(0.6, 2), noise=0.001):
    """The takes with pauses around them, and where each is."""
    parts, spans = [np.zeros(RATE)], []
    for take in takes:
        start = sum(map(len, parts))
        spans.append((start, start + len(take)))
        parts += [take, np.zeros(int(random.uniform(*pauses) * RATE))]
    samples = np.concatenate(parts)
    return (samples + random.normal(0, noise, len(samples))).astype(np.float32), spans


class Pipe(io.RawIOBase):
    """A file that cannot seek."""

    def __init__(self, content=b""):
        self.content = io.BytesIO(content)

    def readable(self):
        return True

    def writable(self):
        return True

    def read(self, size):
        return self.content.read(min(size, 1000))

    def write(self, data):
        return self.content.write(data)


def encode(samples, container, codec, piped=False, rate=RATE):
    """`samples` is (frames,) or (frames, 2). An MP3 has a varying bit rate."""
    pipe, layout = Pipe(), "mono" if samples.ndim == 1 else "stereo"
    with av.open(pipe if piped else pipe.content, "w", format=container) as file:
        stream = file.add_stream(codec, rate=rate, layout=layout)
        if codec == "libmp3lame":
            stream.codec_context.options = {"flags": "+qscale", "global_quality": "236"}
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32).reshape(1, -1), format="flt", layout=layout)
        frame.rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return pipe.content.getvalue()
