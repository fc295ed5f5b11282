"""The threshold at which each alarm sets in, which gives whole curves and resamples without another walk."""

import numpy as np

from wakeheads.compiled import kernel


@kernel
def alarm_onsets(positions: np.ndarray, scores: np.ndarray, shift: int) -> tuple[np.ndarray, np.ndarray]:
    """For each alarm, the highest threshold at which it is there, and a position in its utterance.

    The walk finds as many frames a jump apart as there can be. So a stretch has its k-th alarm from the
    highest minimum of any k such frames downwards.
    """
    onsets, places, count = np.empty(len(scores), np.int32), np.empty(len(scores), np.int64), 0
    fewer, best, start = np.empty(len(scores) + 1, np.int32), np.empty(len(scores) + 1, np.int32), 0
    for end in range(1, len(scores) + 1):
        if end < len(scores) and positions[end] - positions[end - 1] < shift:
            continue
        for i in range(start, end + 1):
            best[i] = 2**30
        while True:
            fewer, best = best, fewer
            best[start], before = 0, start  # best[i] is over the frames before i.
            for i in range(start, end):
                while positions[before] <= positions[i] - shift:
                    before += 1
                best[i + 1] = max(best[i], min(scores[i], fewer[before]))
            if not best[end]:
                break
            onsets[count], places[count], count = best[end], positions[start], count + 1
        start = end
    return onsets[:count], places[:count]
