"""Finding the takes in a recording of someone who says a phrase several times, with pauses between."""

from itertools import pairwise

import numpy as np

Span = tuple[int, int]

HOP_SECONDS = 0.01
VOICE_HZ = (200, 4000)  # Hum and rumble lie below.
HOPS_PER_BLOCK = 4096
SMOOTHING_HOPS = 5

MIN_CONTRAST_DB = 6  # Less than this between the room and the loudest sound is no speech.
SPEECH_RANGE_DB = 30  # Sound this far under the takes is breath, echo or the room.
LOUD_RANGE_DB, LONGEST_SOFT = 16, 25  # A word's vowels, and the hops of soft sound that may lie beyond them.
TAKE_RANGE_DB = 15  # How much softer than the louder takes one may be.
SHORTEST_SOUND, SHORTEST_TAKE, LONGEST_TAKE = 8, 20, 400  # In hops. A click is shorter than the first.
ALWAYS_INSIDE, NEVER_INSIDE = 25, 80  # In hops: the pauses between these may or may not part two takes.
USUAL_TAKE = 220  # In hops. Anything longer that falls into like parts is several takes.
LIKENESS_TOLERANCE, CLEARLY_UNLIKE = 0.1, 0.3


def find_takes(samples: np.ndarray, rate: int) -> list[Span]:
    """The first and last-plus-one sample of each take. There are none in silence or steady noise.

    A pause may be inside the phrase or between two takes. Takes are alike in length, so we part
    the recording at the pauses that make them most so.
    """
    hop = round(HOP_SECONDS * rate)
    levels = _levels(samples, rate, hop)
    sounds = _sounds(levels)
    if not sounds:
        return []
    pauses = {after[0] - before[1] for before, after in pairwise(sounds)}
    limits = sorted({ALWAYS_INSIDE, *(pause for pause in pauses if ALWAYS_INSIDE < pause <= NEVER_INSIDE)})
    options = [_like_takes(_joined(sounds, longest_pause), levels) for longest_pause in limits]
    plausible = [takes for takes in options if takes and max(_lengths(takes)) <= LONGEST_TAKE]
    if not plausible:
        return [(start * hop, end * hop) for start, end in options[-1]]
    unlikeness = [_unlikeness(takes) for takes in plausible]
    good = [
        takes for takes, own in zip(plausible, unlikeness, strict=True) if own <= min(unlikeness) + LIKENESS_TOLERANCE
    ]
    return [(start * hop, end * hop) for start, end in good[-1]]


def cut_takes(samples: np.ndarray, rate: int, margin: float = 0.5) -> list[Span]:
    """Each take with up to `margin` seconds on either side. No two overlap."""
    takes = find_takes(samples, rate)
    borders = [0, *((before[1] + after[0]) // 2 for before, after in pairwise(takes)), len(samples)]
    extra = round(margin * rate)
    return [
        (max(start - extra, borders[number]), min(end + extra, borders[number + 1]))
        for number, (start, end) in enumerate(takes)
    ]


def word_of(samples: np.ndarray, rate: int) -> Span:
    """Where one take is said: its loud part, and the soft sounds that join on to it, such as a last s."""
    hop = round(HOP_SECONDS * rate)
    levels = _levels(samples, rate, hop, (VOICE_HZ[0], rate // 2))
    loud = np.flatnonzero(levels >= levels.max() - LOUD_RANGE_DB)
    around = np.concatenate([levels[: loud[0]], levels[loud[-1] :]])
    is_soft = levels < max(levels.max() - SPEECH_RANGE_DB, np.median(around) + MIN_CONTRAST_DB)
    before = np.append(is_soft[: loud[0]][::-1][:LONGEST_SOFT], True).argmax()
    after = np.append(is_soft[loud[-1] + 1 :][:LONGEST_SOFT], True).argmax()
    return int(loud[0] - before) * hop, int(loud[-1] + after + 2) * hop


def _levels(samples: np.ndarray, rate: int, hop: int, hertz: tuple[int, int] = VOICE_HZ) -> np.ndarray:
    """Each hop's power in that band, in dB. Exact silence is minus infinity."""
    if len(samples) < (SMOOTHING_HOPS + 2) * hop:
        return np.zeros(0)
    frames = np.lib.stride_tricks.sliding_window_view(samples, 2 * hop)[::hop]
    window = np.hanning(2 * hop).astype(np.float32)
    band = slice(*np.searchsorted(np.fft.rfftfreq(2 * hop, 1 / rate), hertz))
    powers = []
    for start in range(0, len(frames), HOPS_PER_BLOCK):
        spectra = np.fft.rfft(frames[start : start + HOPS_PER_BLOCK] * window)[:, band]
        powers.append((np.abs(spectra) ** 2).sum(axis=1))
    with np.errstate(divide="ignore"):
        return 10 * np.log10(np.convolve(np.concatenate(powers), np.ones(SMOOTHING_HOPS), "same"))


def _sounds(levels: np.ndarray) -> list[Span]:
    """The runs of hops that stand out from the room."""
    heard = levels[np.isfinite(levels)]
    if len(heard) < SHORTEST_TAKE:
        return []
    room = np.percentile(heard, 10)
    loud = np.sort(heard)[-SHORTEST_SOUND]
    if loud - room < MIN_CONTRAST_DB:
        return []
    speech = np.percentile(heard[heard > room + MIN_CONTRAST_DB / 2], 90)
    threshold = max(room + max((speech - room) / 3, MIN_CONTRAST_DB / 2), speech - SPEECH_RANGE_DB)
    edges = np.flatnonzero(np.diff(levels > threshold, prepend=False, append=False)).reshape(-1, 2)
    return [(start, end) for start, end in edges.tolist() if end - start >= SHORTEST_SOUND]


def _joined(sounds: list[Span], longest_pause: int) -> list[Span]:
    joined = sounds[:1]
    for start, end in sounds[1:]:
        if start - joined[-1][1] <= longest_pause:
            joined[-1] = (joined[-1][0], end)
        else:
            joined.append((start, end))
    return joined


def _lengths(spans: list[Span]) -> list[int]:
    return [end - start for start, end in spans]


def _unlikeness(takes: list[Span]) -> float:
    """The relative spread of their lengths."""
    lengths = _lengths(takes)
    if len(lengths) == 1 and lengths[0] > USUAL_TAKE:
        return CLEARLY_UNLIKE
    return float(np.std(np.log(lengths)))


def _like_takes(spans: list[Span], levels: np.ndarray) -> list[Span]:
    """Without the knocks and breaths: what is too short to be a take, or much softer than the others."""
    spans = [(start, end) for start, end in spans if end - start >= SHORTEST_TAKE]
    if not spans:
        return []
    loudness = [np.sort(levels[start:end])[-SHORTEST_TAKE // 2] for start, end in spans]
    softest = np.percentile(loudness, 75, method="higher") - TAKE_RANGE_DB
    return [span for span, own in zip(spans, loudness, strict=True) if own >= softest]
