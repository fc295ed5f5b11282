"""Synthesise the speech that `create` mixes in as other talkers.

Usage: python scripts/make_other_speech.py checkpoints/encoder/other_speech.opus
"""

import sys

import numpy as np
import soundfile

from wakeheads.data.conditions import Scene, change_speed
from wakeheads.data.sounds import log_uniform, power
from wakeheads.synthesis.sentences import random_sentence
from wakeheads.synthesis.voices import RATE, Line, choose_voice, load_voices, speak_all

SENTENCES = 160
LEVEL = 0.08
COMPRESSION = 0.95  # About 18 kbit/s.


def main(path: str) -> None:
    random, voices = np.random.default_rng(1), load_voices(None)
    speakers = [choose_voice(voices, random) for _ in range(SENTENCES)]
    lines = [Line(voice, voice.phonemes(random_sentence(random))) for voice in speakers]
    with soundfile.SoundFile(path, "w", RATE, 1, "OPUS", format="OGG", compression_level=COMPRESSION) as file:
        for samples, _ in speak_all(lines, seed=1):
            speech = change_speed(Scene.of(samples, RATE).speech, log_uniform(random, 0.85, 1.2))
            file.write(speech * (LEVEL / power(speech) ** 0.5))


if __name__ == "__main__":
    main(sys.argv[1])
