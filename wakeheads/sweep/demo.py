"""The demo's corpus: the bundled synthetic speech, made hard enough that the bundled backbone errs."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from wakeheads.bundled import DEMO_CORPUS
from wakeheads.data.conditions import Condition, Scene, Surroundings
from wakeheads.data.lists import SPLITS, Utterance, read_list, write_list
from wakeheads.formats.atomic import atomic_file
from wakeheads.formats.work_folder import WorkFolder, file_digest
from wakeheads.parallel import thread_map
from wakeheads.sweep.data import LISTS, Lists

RATE = 16_000
# Chosen by the backbone's misses alone, before any head was trained. Do not tune them to flatter the heads.
CONDITIONS = ("noise:5", "talker:10")
AUDIO = "demo_{}_conditions.wav"
PLAIN_SPEECH = "speech_"  # These keys are sentences, with neither a keyword nor a word like one.


def demo_lists(work: WorkFolder) -> Lists:
    """Every bundled clip once under each condition, in one WAV file for each split."""
    folder = work.path / LISTS
    names = [f"{LISTS}/{name}" for split in SPLITS for name in (f"{split}.list", AUDIO.format(split))]
    step = work.step(names, [file_digest(path) for path in sorted(DEMO_CORPUS.iterdir())])
    if not step.done:
        list(thread_map(partial(_write_split, folder), SPLITS))
        step.finish()
    return Lists(folder, steps=[step])


def _write_split(folder: Path, split: str) -> None:
    rows, written = [], 0
    with (
        atomic_file(folder / AUDIO.format(split)) as path,
        soundfile.SoundFile(path, "w", RATE, channels=1, format="WAV") as audio,
    ):
        for utterance, condition, samples in _hard_clips(split):
            audio.write(samples)
            start, written = written, written + len(samples)
            row = Utterance(
                key=f"{utterance.key}_{condition}",
                txt=utterance.txt,
                duration=len(samples) / RATE,
                wav=AUDIO.format(split),
                start=start / RATE,
                end=written / RATE,
                extra={"condition": condition},
            )
            rows.append(row)
    write_list(folder / f"{split}.list", rows)


def _hard_clips(split: str) -> Iterator[tuple[Utterance, str, np.ndarray]]:
    """Each utterance, the name of a condition, and its samples under that condition."""
    utterances = read_list(DEMO_CORPUS / f"{split}.list").utterances
    # Twice as fast as our general reader, which decodes Opus at 48 kHz and then resamples it.
    packed, _ = soundfile.read(DEMO_CORPUS / f"demo_{split}.opus", dtype="float32")
    clips = {u.key: packed[round((u.start or 0) * RATE) : round((u.end or 0) * RATE)] for u in utterances}
    talk = [clip for key, clip in clips.items() if key.startswith(PLAIN_SPEECH)]
    surroundings = Surroundings(RATE, speech=lambda random: talk[random.integers(len(talk))])
    random = np.random.default_rng(SPLITS.index(split))
    for condition in map(Condition.parse, CONDITIONS):
        for utterance in utterances:
            scene = condition(Scene.of(clips[utterance.key], RATE), surroundings, random)
            yield utterance, condition.name.partition(":")[0], scene.samples
