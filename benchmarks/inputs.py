"""Audio and models to time. Weights are random wherever they cannot affect the time."""

from pathlib import Path

import numpy as np
import soundfile
import torch

from wakeheads.backbones.architecture import Architecture
from wakeheads.backbones.modules import KwsModel
from wakeheads.bundled import DEMO_CORPUS, bundled
from wakeheads.data.audio import read_audio, source_of
from wakeheads.data.lists import SPLITS, Utterance, read_list, write_list
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings

RATE = 16_000
DEMO = bundled("checkpoints") / "demo"
MDTC, MFCC = Architecture("mdtc", 80, 64, 2, 4, 5, 4), FeatureSettings("mfcc", 80, 80)


def demo_as_wav(folder: Path) -> Path:
    """Lists of the demo's clips as WAV files, for when no recorded speech is given."""
    folder.mkdir(exist_ok=True)
    for split in SPLITS:
        data, rows = read_list(DEMO_CORPUS / f"{split}.list"), []
        for utterance in data.utterances:
            soundfile.write(wav := folder / f"{utterance.key}.wav", read_audio(source_of(data, utterance), RATE), RATE)
            rows.append(Utterance(utterance.key, utterance.txt, utterance.duration, str(wav)))
        write_list(folder / f"{split}.list", rows)
    return folder


def read_clips(list_path: Path) -> list[Utterance]:
    """With paths that hold in any other list."""
    data = read_list(list_path)
    return [Utterance(u.key, u.txt, u.duration, data.audio_path(u)) for u in data.utterances]


def joined_audio(list_path: Path, seconds: float) -> np.ndarray:
    """The list's clips end to end, as int16, repeated if there are too few."""
    data, clips, left = read_list(list_path), [], int(seconds * RATE)
    for utterance in data.utterances:
        if left > 0:
            clips.append((read_audio(source_of(data, utterance), RATE) * 32768).astype(np.int16))
            left -= len(clips[-1])
    return np.resize(np.concatenate(clips), int(seconds * RATE))


def random_checkpoint(
    path: Path, shape: Architecture, settings: FeatureSettings, list_path: Path, bias: float = 0
) -> Path:
    torch.manual_seed(0)
    features = torch.from_numpy(FrontEnd(settings)(joined_audio(list_path, 60)))
    state = KwsModel(shape).state_dict()
    state["global_cmvn.mean"] = features.mean(0)
    state["global_cmvn.istd"] = 1 / features.std(0)
    state["classifier.linear.bias"].fill_(bias)
    torch.save(state, path)
    return path
