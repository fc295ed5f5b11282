"""What a room does to speech: named conditions to test under, and a random mix of them to train on.

A condition never looks at a label, so keywords and other speech get the same treatment.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import soxr

from wakeheads.data import sounds
from wakeheads.data.sounds import Random, excerpt, power
from wakeheads.errors import InputError

Sounds = Callable[[Random], np.ndarray]  # Draws a recording.

SPEECH_RANGE_DB = 30  # Speech is what lies this close to the loudest 30 ms.
SPEECH_MARGIN_SECONDS = 0.05
TELEPHONE_RATE = 8000


@dataclass(frozen=True)
class Scene:
    """Float32 samples in ±1, of which `start:end` is the clip's own speech. Levels are relative to that."""

    samples: np.ndarray
    start: int
    end: int

    @classmethod
    def of(cls, samples: np.ndarray, rate: int) -> "Scene":
        """A clip, with its speech found by energy."""
        hop = rate // 100
        hops = samples[: len(samples) // hop * hop].reshape(-1, hop)
        if len(hops) < 3:
            return cls(samples, 0, len(samples))
        energy = np.convolve(np.einsum("ij,ij->i", hops, hops), np.ones(3), "same")
        loud = np.flatnonzero(energy >= energy.max() / 10 ** (SPEECH_RANGE_DB / 10))
        margin = int(SPEECH_MARGIN_SECONDS * rate)
        return cls(samples, max(int(loud[0]) * hop - margin, 0), min(int(loud[-1] + 1) * hop + margin, len(samples)))

    @property
    def speech(self) -> np.ndarray:
        return self.samples[self.start : self.end]

    def with_samples(self, samples: np.ndarray) -> "Scene":
        """The same scene, changed, and perhaps stretched evenly."""
        ratio = len(samples) / max(len(self.samples), 1)
        return Scene(samples.astype(np.float32, copy=False), round(self.start * ratio), round(self.end * ratio))

    def between(self, before: np.ndarray, after: np.ndarray) -> "Scene":
        samples = np.concatenate([before, self.samples, after], dtype=np.float32)
        return Scene(samples, len(before) + self.start, len(before) + self.end)

    def padded(self, before: int, after: int) -> "Scene":
        return self.between(np.zeros(before, np.float32), np.zeros(after, np.float32))

    def cut(self, first: int, last: int) -> "Scene":
        samples = self.samples[first:last]
        return Scene(samples, *np.clip([self.start - first, self.end - first], 0, len(samples)).tolist())


@dataclass(frozen=True)
class Surroundings:
    """Each method is a condition. `speech` must hold no keyword. Missing `noises` and `rooms` are made up."""

    rate: int
    speech: Sounds | None = None
    noises: Sounds | None = None
    rooms: Sounds | None = None

    def clean(self, scene: Scene, random: Random) -> Scene:
        return scene

    def hiss(self, scene: Scene, random: Random, dbfs: float) -> Scene:
        return scene.with_samples(scene.samples + sounds.white_noise(len(scene.samples), random) * _ratio(dbfs))

    def noise(self, scene: Scene, random: Random, snr_db: float) -> Scene:
        sound = (self.noises or sounds.coloured_noise)(random)
        return _mix(scene, excerpt(sound, len(scene.samples), random), snr_db)

    def music(self, scene: Scene, random: Random, snr_db: float) -> Scene:
        return _mix(scene, excerpt(sounds.synthetic_music(random, self.rate), len(scene.samples), random), snr_db)

    def talker(self, scene: Scene, random: Random, snr_db: float) -> Scene:
        return _mix(scene, self.unbroken_speech(len(scene.samples), random), snr_db)

    def sentence(self, scene: Scene, random: Random, before: float = 2.0, after: float = 1.0) -> Scene:
        """The speech alone, with so many seconds of other speech of its level before and after it."""
        level = power(scene.speech) ** 0.5
        others = [level * self.unbroken_speech(int(seconds * self.rate), random) for seconds in (before, after)]
        return scene.cut(scene.start if before else 0, scene.end if after else len(scene.samples)).between(*others)

    def room(self, scene: Scene, random: Random, seconds: float, tail_db: float = 0.0) -> Scene:
        response = self.rooms(random) if self.rooms else sounds.synthetic_room(random, self.rate, seconds, tail_db)
        return scene.with_samples(reverberate(scene.samples, response))

    def gain(self, scene: Scene, random: Random, db: float) -> Scene:
        return scene.with_samples(np.clip(scene.samples * _ratio(db), -1, 1))

    def clipping(self, scene: Scene, random: Random, db: float) -> Scene:
        """The speech's peak is driven `db` past full scale."""
        return self.gain(scene, random, db - _peak_dbfs(scene.speech))

    def telephone(self, scene: Scene, random: Random) -> Scene:
        narrow = soxr.resample(soxr.resample(scene.samples, self.rate, TELEPHONE_RATE), TELEPHONE_RATE, self.rate)
        return scene.with_samples(np.pad(narrow, (0, self.rate // 1000))[: len(scene.samples)])

    def dropouts(self, scene: Scene, random: Random, milliseconds: float) -> Scene:
        """A gap of exact zeros in every two seconds, on average."""
        samples = scene.samples.copy()
        count = int(len(samples) / (2 * self.rate) + random.random())
        for start in random.integers(max(len(samples), 1), size=count):
            samples[start : start + int(milliseconds * self.rate / 1000)] = 0
        return scene.with_samples(samples)

    def pace(self, scene: Scene, random: Random, factor: float) -> Scene:
        """Faster, at the same pitch."""
        return scene.with_samples(change_pace(scene.samples, self.rate, factor))

    def pitch(self, scene: Scene, random: Random, factor: float) -> Scene:
        """A higher and smaller voice, at the same pace."""
        return scene.with_samples(change_pace(change_speed(scene.samples, factor), self.rate, 1 / factor))

    def microphone(self, scene: Scene, random: Random) -> Scene:
        """A random tilt and resonance."""
        from scipy import signal  # It takes a second to import, and few conditions need it.

        zeros = np.convolve([1, random.uniform(-0.8, 0.6)], _resonance(random))
        coloured = signal.lfilter(zeros.astype(np.float32), _resonance(random).astype(np.float32), scene.samples)
        return scene.with_samples(coloured * (power(scene.samples) / power(coloured)) ** 0.5)

    def unbroken_speech(self, length: int, random: Random) -> np.ndarray:
        """Other people's speech at unit power, without the silence at its clips' ends."""
        if self.speech is None:
            raise InputError("a condition needs other people's speech; give some audio without a keyword")
        parts, missing = [np.zeros(0, np.float32)], length
        while missing > 0:
            speech = Scene.of(self.speech(random), self.rate).speech
            part = excerpt(speech, min(max(len(speech), self.rate // 10), missing), random)
            parts.append(part / max(power(speech), power(part) / 4) ** 0.5)
            missing -= len(part)
        return np.concatenate(parts)


class Kind(NamedTuple):
    """`amount` is the default of the number after the colon, which must lie in `limits`."""

    apply: Callable[..., Scene]
    meaning: str
    amount: float | None = None
    limits: tuple[float, float] = (0, 0)


CONDITIONS = {
    "clean": Kind(Surroundings.clean, "as recorded"),
    "hiss": Kind(Surroundings.hiss, "white noise at N dBFS", -60, (-120, 0)),
    "noise": Kind(Surroundings.noise, "noise N dB under the speech", 10, (-30, 90)),
    "music": Kind(Surroundings.music, "made-up music N dB under the speech", 10, (-30, 90)),
    "talker": Kind(Surroundings.talker, "another talker N dB under the speech", 10, (-30, 90)),
    "sentence": Kind(Surroundings.sentence, "trimmed, with unbroken speech before and after"),
    "room": Kind(Surroundings.room, "a room that rings for N seconds", 0.5, (0.05, 5)),
    "gain": Kind(Surroundings.gain, "N dB of gain", -30, (-90, 60)),
    "clipping": Kind(Surroundings.clipping, "peaks driven N dB past full scale", 15, (0, 60)),
    "8khz": Kind(Surroundings.telephone, "sampled at 8 kHz"),
    "dropouts": Kind(Surroundings.dropouts, "a gap of N ms every two seconds", 60, (1, 2000)),
    "pace": Kind(Surroundings.pace, "N times as fast, at the same pitch", 1.5, (0.5, 2)),
    "pitch": Kind(Surroundings.pitch, "a voice N times as high, at the same pace", 1.25, (0.5, 2)),
}


@dataclass(frozen=True)
class Condition:
    """One or more of `CONDITIONS`, applied from left to right, as in `talker:5+room`."""

    name: str
    steps: Sequence[tuple[Kind, tuple[float, ...]]]

    @classmethod
    def parse(cls, name: str) -> "Condition":
        return cls(name, [_parse_step(step) for step in name.split("+")])

    def __call__(self, scene: Scene, surroundings: Surroundings, random: Random) -> Scene:
        for kind, amounts in self.steps:
            scene = kind.apply(surroundings, scene, random, *amounts)
        return replace(scene, samples=scene.samples / max(np.abs(scene.samples).max(initial=0), np.float32(1)))


def _parse_step(step: str) -> tuple[Kind, tuple[float, ...]]:
    name, _, number = step.strip().lower().partition(":")
    if name not in CONDITIONS:
        raise InputError(f"{step!r} is not a condition; choose from {', '.join(CONDITIONS)}")
    kind = CONDITIONS[name]
    if kind.amount is None:
        if number:
            raise InputError(f"{step!r}: {name} takes no number; leave it out")
        return kind, ()
    try:
        amount = float(number or kind.amount)
    except ValueError:
        amount = np.nan
    low, high = kind.limits
    if not low <= amount <= high:
        raise InputError(f"{step!r}: {name}:N is {kind.meaning}; give an N from {low:g} to {high:g}")
    return kind, (amount,)


@dataclass(frozen=True)
class EverydayMix:
    """Random conditions for training. The first fields are the shares of clips that get each.

    Only `before` and `after` move the speech or change the length.
    """

    before: float = 0.35
    after: float = 0.35
    talker: float = 0.35
    room: float = 0.4
    noise: float = 0.45
    music: float = 0.07
    microphone: float = 0.5
    telephone: float = 0.05
    clipping: float = 0.04
    dropouts: float = 0.05
    hiss: float = 0.85
    talker_snr_db: tuple[float, float] = (5, 20)
    noise_snr_db: tuple[float, float] = (3, 25)
    peak_dbfs: tuple[float, float] = (-42, -1)

    def __call__(self, scene: Scene, around: Surroundings, random: Random) -> Scene:
        def chance(share: float) -> bool:
            return random.random() < share

        if not len(scene.samples):
            return scene
        if around.speech:
            before = random.uniform(0.5, 2) if chance(self.before) else 0
            after = random.uniform(0.3, 1) if chance(self.after) else 0
            if before or after:
                scene = around.sentence(scene, random, before, after)
            if chance(self.talker):
                scene = around.talker(scene, random, random.uniform(*self.talker_snr_db))
        if chance(self.room):
            scene = around.room(scene, random, seconds=random.uniform(0.1, 0.8), tail_db=random.uniform(-12, 4))
        if chance(self.noise):
            scene = around.noise(scene, random, random.uniform(*self.noise_snr_db))
        if chance(self.music):
            scene = around.music(scene, random, random.uniform(*self.noise_snr_db))
        if chance(self.microphone):
            scene = around.microphone(scene, random)
        if chance(self.telephone):
            scene = around.telephone(scene, random)
        if chance(self.clipping):
            scene = around.clipping(scene, random, random.uniform(3, 20))
        peak_dbfs = random.uniform(*self.peak_dbfs)
        scene = around.gain(scene, random, peak_dbfs - _peak_dbfs(scene.samples))
        if chance(self.hiss):
            scene = around.hiss(scene, random, min(random.uniform(-95, -55), peak_dbfs - 30))
        if chance(self.dropouts):
            scene = around.dropouts(scene, random, random.uniform(10, 200))
        return scene


def change_speed(samples: np.ndarray, speed: float) -> np.ndarray:
    """Plays faster, so higher too."""
    return samples if speed == 1 else soxr.resample(samples, speed, 1, quality="QQ")


def change_pace(samples: np.ndarray, rate: int, factor: float) -> np.ndarray:
    """Plays faster at the same pitch, by FFmpeg's atempo."""
    import av.filter

    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=rate, format="flt", layout="mono")
    graph.link_nodes(source, graph.add("atempo", f"{factor:f}"), graph.add("abuffersink")).configure()
    # The filter drops its last few windows, so it is given silence to drop.
    frame = av.AudioFrame.from_ndarray(np.pad(samples, (0, rate // 4))[None], format="flt", layout="mono")
    frame.sample_rate = rate
    graph.push(frame)
    graph.push(None)
    parts = []
    while True:
        try:
            parts.append(graph.pull().to_ndarray()[0])
        except EOFError:
            return np.concatenate(parts)[: round(len(samples) / factor)]


def reverberate(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Keeps the clip's length, timing and power."""
    from scipy import signal

    if not len(samples) or not len(response):
        return samples
    delay = int(np.abs(response).argmax())
    wet = signal.fftconvolve(samples, response)[delay : delay + len(samples)]
    return wet * (power(samples) / power(wet)) ** 0.5


def _mix(scene: Scene, sound: np.ndarray, snr_db: float) -> Scene:
    return scene.with_samples(scene.samples + sound * ((power(scene.speech) / power(sound)) ** 0.5 / _ratio(snr_db)))


def _ratio(db: float) -> float:
    return float(10 ** (db / 20))


def _peak_dbfs(samples: np.ndarray) -> float:
    return float(20 * np.log10(max(np.abs(samples).max(initial=0), 1e-5)))


def _resonance(random: Random) -> np.ndarray:
    radius = random.uniform(0, 0.7)
    return np.array([1, -2 * radius * np.cos(random.uniform(0, np.pi)), radius**2])
