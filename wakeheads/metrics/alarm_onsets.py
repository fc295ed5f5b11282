"""The threshold at which each alarm sets in, which gives whole curves and resamples without another walk."""

import numpy as np

from wakeheads.compiled import kernel


@kernel
def alarm_onsets(positions: np.ndarray, scores: np.ndarray, window_shift: int) -> tuple[np.ndarray, np.ndarray]:
    """For each alarm, the highest threshold at which it is there, and a position in its clip.

    The walk finds as many frames a jump apart as there can be. So a stretch of frames has its k-th alarm from the
    highest minimum of any k such frames downwards. `best[i]` is that for the frames before i, and `fewer[i]` is
    the same for k - 1.
    """
    size = len(scores)
    onsets, places = np.empty(size), np.empty(size, np.int64)
    fewer, best = np.empty(size + 1), np.empty(size + 1)
    count = start = 0
    for end in range(1, size + 1):
        if end < size and positions[end] - positions[end - 1] < window_shift:
            continue
        for i in range(start, end + 1):
            best[i] = np.inf
        while True:
            fewer, best = best, fewer
            best[start] = -np.inf
            before = start
            for i in range(start, end):
                while positions[before] <= positions[i] - window_shift:
                    before += 1
                best[i + 1] = max(best[i], min(scores[i], fewer[before]))
            if best[end] == -np.inf:
                break
            onsets[count] = best[end]
            places[count] = positions[start]
            count += 1
        start = end
    return onsets[:count], places[:count]
