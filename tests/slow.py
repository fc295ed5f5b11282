"""The slow, obvious version of each fast path, written straight from docs/method.md."""

from itertools import pairwise

import numpy as np


def kaldi_features(samples, settings):
    size, hop, bins = settings.window_samples, settings.hop_samples, settings.num_mel_bins
    corners = np.linspace(*(1127 * np.log(1 + np.array([20, settings.sample_rate / 2]) / 700)), bins + 2)
    mel = 1127 * np.log(1 + np.fft.rfftfreq(settings.fft_size, 1 / settings.sample_rate) / 700)
    triangles = np.array([np.interp(mel, corners[i : i + 3], [0, 1, 0]) for i in range(bins)])
    window = {"povey": np.hanning(size) ** 0.85, "hamming": np.hamming(size)}[settings.window_type]
    rows = []
    for start in range(0, len(samples) - size + 1, hop):
        frame = samples[start : start + size].astype(float) * 32768
        frame -= frame.mean()
        frame -= 0.97 * np.append(frame[0], frame[:-1])
        power = np.abs(np.fft.rfft(frame * window, settings.fft_size)) ** 2
        row = np.log(np.maximum(triangles @ power, np.finfo(np.float32).eps))
        if settings.kind == "mfcc":
            row = [
                (row * np.cos(np.pi * k * (np.arange(bins) + 0.5) / bins)).sum()
                * np.sqrt((2 if k else 1) / bins)
                * (1 + 11 * np.sin(np.pi * k / 22))
                for k in range(settings.num_ceps)
            ]
        rows.append(row)
    return np.array(rows).reshape(-1, settings.dim)


def candidates(p, gate):
    return [t for t in range(len(p)) if p[t] >= gate and all(p[t] >= p[u] for u in (t - 1, t + 1) if 0 <= u < len(p))]


def pool_candidates(p, is_keyword, gate, cap, min_duration):
    if not len(p):
        return []
    if is_keyword:
        start = min(min_duration, len(p) - 1)
        return [start + int(np.argmax(p[start:]))]
    peaks = [t for t in range(1, len(p) - 1) if p[t] >= max(gate, p[t - 1], p[t + 1])]
    return sorted(peaks, key=lambda t: (-p[t], t))[:cap] or [int(np.argmax(p))]


def window(hidden, t, context):
    return np.array([hidden[u] if 0 <= u < len(hidden) else 0 * hidden[0] for u in range(t - context, t + context + 1)])


def features(rows, peak, variant):
    rows, n = rows.astype(float), len(rows) // 3
    centre, thirds = rows[len(rows) // 2], [rows[:n].mean(0), rows[n:-n].mean(0), rows[-n:].mean(0)]
    parts = {
        "anchor": [centre],
        "v1": [rows.mean(0)],
        "v2": [rows.mean(0), centre, [peak]],
        "v2.5": thirds,
        "v3": [*thirds, centre, rows.max(0), rows.std(0), [peak]],
    }
    return np.concatenate(parts[variant])


def fitted_features(hidden, t, peak, context, history):
    v3, peak = features(window(hidden, t, context), peak, "v3")[:-1], min(float(peak), 1 - 1e-7)
    wide = window(hidden, t, reach := max(map(abs, history), default=0))
    means = [wide[reach + early : reach + late].mean(0) for early, late in pairwise(history)]
    return np.concatenate([np.sign(v3) * np.sqrt(np.abs(v3)), np.log([peak / (1 - peak), peak]), *means])


def alarm_frames(scores, threshold, shift):
    t, found = 0, []
    while t < len(scores):
        found += [t] * bool(scores[t] >= threshold)
        t += shift if scores[t] >= threshold else 1
    return found


def alarms(negatives, threshold, shift):
    return sum(len(alarm_frames(scores, threshold, shift)) for scores in negatives)


def thresholds(negatives, budget, shift):
    """The paper's and the tight one, for scores in millionths."""
    values = sorted({int(score) for scores in negatives for score in scores} - {0})
    tight = next(value + 1 for value in [0, *values] if alarms(negatives, value + 1, shift) <= budget)
    return next((value for value in values if alarms(negatives, value, shift) <= budget), tight), tight
