"""The demo's corpus: the bundled synthetic speech, made hard enough that the bundled backbone errs."""

from collections.abc import Sequence

import numpy as np
import soundfile

from wakeheads.bundled import DEMO_CORPUS
from wakeheads.data.audio import Source, read_audio
from wakeheads.data.lists import SPLITS, Utterance, read_list, write_list
from wakeheads.formats.atomic import atomic_file
from wakeheads.formats.work_folder import WorkFolder, file_digest
from wakeheads.sweep.data import LISTS, Lists

RATE = 16_000
# Chosen by the backbone's misses alone, before any head was trained. Do not tune them to flatter the heads.
CONDITIONS = ("noise:5", "talker:10")
AUDIO = "demo_{}_conditions.wav"
PLAIN_SPEECH = "speech_"  # These keys are sentences, with neither a keyword nor a word like one.


def demo_lists(work: WorkFolder) -> Lists:
    """Every bundled clip once under each condition, in one WAV file for each split."""
    names = [f"{LISTS}/{name}" for split in SPLITS for name in (f"{split}.list", AUDIO.format(split))]
    step = work.step(names, [file_digest(path) for path in sorted(DEMO_CORPUS.iterdir())])
    if not step.done:
        for seed, split in enumerate(SPLITS):
            with (
                atomic_file(work.path / LISTS / AUDIO.format(split)) as partial,
                soundfile.SoundFile(partial, "w", RATE, channels=1, format="WAV") as audio,
            ):
                rows = _write_conditions(split, audio, np.random.default_rng(seed))
            write_list(work.path / LISTS / f"{split}.list", rows)
        step.finish()
    return Lists(work.path / LISTS, steps=[step])


def _write_conditions(split: str, audio: soundfile.SoundFile, random: np.random.Generator) -> Sequence[Utterance]:
    from wakeheads.data.conditions import Condition, Scene, Surroundings  # A rerun needs none of it.

    utterances = read_list(DEMO_CORPUS / f"{split}.list").utterances
    packed = read_audio(Source(str(DEMO_CORPUS / f"demo_{split}.opus")), RATE)
    clips = {u.key: packed[round((u.start or 0) * RATE) : round((u.end or 0) * RATE)] for u in utterances}
    talk = [clip for key, clip in clips.items() if key.startswith(PLAIN_SPEECH)]
    surroundings = Surroundings(RATE, speech=lambda random: talk[random.integers(len(talk))])
    rows = []
    for condition in map(Condition.parse, CONDITIONS):
        name = condition.name.partition(":")[0]
        for utterance in utterances:
            start = audio.tell() / RATE
            audio.write(condition(Scene.of(clips[utterance.key], RATE), surroundings, random).samples)
            end = audio.tell() / RATE
            key, extra = f"{utterance.key}_{name}", {"condition": name}
            rows.append(Utterance(key, utterance.txt, end - start, AUDIO.format(split), start, end, extra=extra))
    return rows
