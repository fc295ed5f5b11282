"""Pack a synthesised corpus into one Opus file for each split, as the demo ships it.

Usage: python scripts/pack_demo_corpus.py SYNTH_DIR wakeheads/demo_corpus
"""

import sys
from pathlib import Path

import numpy as np
import soundfile

from wakeheads.data.audio import read_audio, source_of
from wakeheads.data.lists import SPLITS, Utterance, find_list, format_list, read_list
from wakeheads.synthesis.voices import RATE

STEP = RATE // 8  # Eighths of a second are exact in binary, so segments start on the intended sample.
COMPRESSION = 0.96  # About 16 kbit/s.


def main(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for split in SPLITS:
        data, clips, rows, start = read_list(find_list(source, split)), [], [], 0.0
        for utterance in data.utterances:
            samples = read_audio(source_of(data, utterance), RATE)
            clips.append(samples[: len(samples) // STEP * STEP])
            seconds = len(clips[-1]) / RATE
            rows.append(Utterance(utterance.key, utterance.txt, seconds, f"demo_{split}.opus", start, start + seconds))
            start += seconds
        with soundfile.SoundFile(
            target / f"demo_{split}.opus", "w", RATE, 1, "OPUS", format="OGG", compression_level=COMPRESSION
        ) as file:
            for clip in clips:
                file.write(np.asarray(clip))
        (target / f"{split}.list").write_text(format_list(rows), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
