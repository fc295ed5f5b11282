"""Where a clip's word lies, and parts of it, which a detector must learn to let pass."""

import numpy as np

from wakeheads.data.conditions import Scene
from wakeheads.data.sounds import Random
from wakeheads.data.takes import find_takes

LONGEST_WORD_SECONDS = 1.6  # Longer speech may hold more than the keyword, so where that ends is unknown.
PART_OF_A_WORD = (0.3, 0.55)  # As a share.


def speech_span(samples: np.ndarray, rate: int) -> tuple[int, int]:
    """From the start of its first take to the end of its last, or all of it if it has none."""
    takes = find_takes(samples, rate)
    return (takes[0][0], takes[-1][1]) if takes else (0, len(samples))


def is_one_word(scene: Scene, rate: int) -> bool:
    return scene.end - scene.start <= LONGEST_WORD_SECONDS * rate


def part_of_word(scene: Scene, random: Random) -> Scene:
    """The scene without its word's start, or without its end."""
    kept = int(random.uniform(*PART_OF_A_WORD) * (scene.end - scene.start))
    if random.random() < 0.5:
        return scene.cut(0, scene.start + kept)
    return scene.cut(scene.end - kept, len(scene.samples))
