"""From phrases to a detector file."""

import importlib.util
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wakeheads.backbones.layer_file import write_layer_file
from wakeheads.constants import DEFAULT_WHISPER
from wakeheads.creation.finished import Finished, as_detector
from wakeheads.creation.forecast import Forecast
from wakeheads.creation.maker import Maker
from wakeheads.creation.method import Method
from wakeheads.creation.pretrained import Pretrained
from wakeheads.creation.sources import Material, recordings_of, synthesise
from wakeheads.data.audio import durations
from wakeheads.data.folders import list_of_files
from wakeheads.data.recordings import Recordings
from wakeheads.errors import InputError
from wakeheads.heads.verifier.whisper import RATE
from wakeheads.stream.detector_file import write_detector
from wakeheads.synthesis.script import as_spoken
from wakeheads.synthesis.voices import CannotSay, load_voices

log = logging.getLogger(__name__)

MAX_PHRASES = 32
MAX_BACKGROUND_HOURS = 10

PathLike = str | Path


def create(
    phrases: str | Sequence[str],
    out_model: PathLike,
    *,
    recordings: PathLike | None = None,
    background: PathLike | None = None,
    fa_target: float = 1.0,
    verifier: bool = True,
    synthesis: bool = True,
    voices: Sequence[str] | None = None,
    whisper: PathLike = DEFAULT_WHISPER,
    encoder: PathLike | None = None,
    out_checkpoint: PathLike | None = None,
    seed: int = 1,
    workers: int = 0,
    method: Method | None = None,
) -> list[Forecast]:
    """Write a detector for the phrases to `out_model`, and return what to expect of each.

    `recordings` is a folder of takes, with a subfolder for each phrase if there are several. `background` is a
    folder of audio without them. `fa_target` is each phrase's false alarms an hour. `out_checkpoint` gets the
    encoder with its proposing heads, as a backbone for the stages.
    """
    phrases, method = as_spoken([phrases] if isinstance(phrases, str) else phrases), method or Method()
    if len(phrases) > MAX_PHRASES or not 0 <= fa_target < np.inf:
        raise InputError(f"give at most {MAX_PHRASES} phrases, and a rate of false alarms from 0 up")
    if out_checkpoint and Path(out_checkpoint).suffix != ".npz":
        raise InputError(f"{out_checkpoint}: a backbone made by `create` is a NumPy archive; end its name in .npz")
    own_audio = _read_background(Path(background), workers) if background else None
    materials = gather(phrases, Path(recordings) if recordings else None, synthesis, voices, method, seed, workers)
    pretrained = Pretrained.load(Path(encoder) if encoder else None, whisper if verifier else None, workers)
    maker = Maker.of(pretrained, own_audio, method, seed, workers)

    keywords, forecasts = [], []
    for material in materials:
        log.info("learning %s", material.phrase)
        learnt = maker.learn(material, among=materials)
        keywords.append(Finished.of(material.phrase, learnt, fa_target))
        forecasts.append(maker.forecast(material, learnt, fa_target))

    file = as_detector(keywords, pretrained.encoder, pretrained.verifier)
    write_detector(out_model, file)
    if out_checkpoint:
        write_layer_file(Path(out_checkpoint), file.engine.settings, file.engine.network.layers, phrases)
    return forecasts


def gather(
    phrases: Sequence[str],
    recordings: Path | None,
    synthesis: bool,
    voice_names: Sequence[str] | None,
    method: Method,
    seed: int,
    workers: int,
) -> list[Material]:
    """A phrase that has recordings needs no voice."""
    recorded = recordings_of(phrases, recordings) if recordings else [[] for _ in phrases]
    materials = [Material(phrase, recorded=takes) for phrase, takes in zip(phrases, recorded, strict=True)]
    for material in materials:
        if material.recorded:
            log.info("%s: found %d recorded take(s)", material.phrase, len(material.recorded))
        elif not synthesis:
            raise InputError(f"{material.phrase}: has no recordings, and may not be synthesised; pass --recordings")
    if all(recorded) and not (synthesis and (voice_names or importlib.util.find_spec("piper"))):
        log.info("learning from the recordings alone, without synthesis")
        return materials
    voices = load_voices(voice_names, seed)
    for material in materials if synthesis else ():
        try:
            synthesise(material, voices, method, seed, workers)
        except CannotSay as reason:
            if not material.recorded:
                raise InputError(f"{reason}, or --recordings") from None
            log.info("%s: the voices cannot say it, so it is learnt from the recordings alone", material.phrase)
    return materials


def _read_background(folder: Path, workers: int) -> Recordings:
    data = list_of_files(folder)
    if (hours := durations(data).sum() / 3600) > MAX_BACKGROUND_HOURS:
        raise InputError(f"{folder}: holds {hours:.0f} hours of audio; give at most {MAX_BACKGROUND_HOURS}")
    return Recordings(data, RATE, workers, may_cut=np.ones(len(data), bool))
