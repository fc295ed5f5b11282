"""Testing a classifier that wekws trained."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from wakeheads.backbones.checkpoint import OWN_CONFIG, Checkpoint
from wakeheads.backbones.config import find_config
from wakeheads.commands.dataset import SpeechCommands
from wakeheads.commands.mdtc import PooledClassifier
from wakeheads.commands.runs import TEST_BATCH, Outcome
from wakeheads.data.keywords import read_dictionary
from wakeheads.data.labels import canonical
from wakeheads.data.recordings import Recordings
from wakeheads.errors import InputError
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.warps import warp_set
from wakeheads.parallel import progress

UNKNOWN = "unknown"
EXAMPLE_CLASSES = (UNKNOWN, "yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go")


class WekwsClassifier:
    """Without `dictionary`, its classes are the eleven of wekws's example."""

    def __init__(self, checkpoint: Path, config: Path | None = None, dictionary: Path | None = None) -> None:
        weights, conf = Checkpoint(checkpoint), find_config(config, checkpoint)
        if conf is None:
            raise InputError(f"{checkpoint}: has no config.yaml beside it to say how it pools; pass --config")
        pooling = conf.model.classifier.type if conf.model.classifier else None
        if pooling not in ("global", "last"):
            raise InputError(f"{conf.path}: has no classifier of type global or last; {OWN_CONFIG}")
        self.settings = weights.front_end(conf)
        norm_var = conf.model.cmvn.norm_var if weights.has_cmvn else None
        model = PooledClassifier(weights.architecture(conf), norm_var, last_frame=pooling == "last")
        self.model = weights.load_into(model, OWN_CONFIG)
        self.classes = {str(canonical(word)): number for number, word in enumerate(EXAMPLE_CLASSES)}
        if dictionary:
            self.classes = read_dictionary(dictionary).columns
        if sorted(self.classes.values()) != list(range(weights.outputs)):
            remedy = "name each in a file of lines such as `yes 1`, with --dict"
            raise InputError(f"{checkpoint}: has {weights.outputs} classes, not {len(self.classes)}; {remedy}")

    def class_of(self, word: str) -> int:
        number = self.classes.get(str(canonical(word)), self.classes.get(str(canonical(UNKNOWN))))
        if number is None:
            raise InputError(f"the classifier has no class for {word}, and none named {UNKNOWN}; correct --dict")
        return number

    def logits(self, clips: list[np.ndarray], front_end: FrontEnd) -> torch.Tensor:
        """Of clips that are equally long."""
        features = torch.from_numpy(front_end.batch(clips)[0]).to(next(self.model.parameters()).device)
        with torch.inference_mode():
            return self.model(features.unflatten(0, (len(clips), -1))).cpu()

    def evaluate(self, data: SpeechCommands, device: torch.device, split: str = "test") -> Outcome:
        """No clip is padded, so its result does not depend on the others in its batch, as it does in wekws."""
        self.model.to(device)
        listed = data.lists[split]
        recordings = Recordings(listed, self.settings.sample_rate, data.workers, data.skip_unreadable)
        labels = np.array([self.class_of(str(utterance.txt)) for utterance in listed.utterances])[recordings.rows]
        front_ends = [FrontEnd(self.settings, [warp]) for warp in warp_set("kaldi", self.settings)]
        by_frames = defaultdict(list)
        for clip, frames in enumerate(self.settings.frame_counts(recordings.sizes)):
            by_frames[frames].append(clip)
        by_frames.pop(0, None)  # These keep no score, and so count as wrong.
        scores = np.zeros((len(front_ends), len(labels), len(self.classes)), np.float32)
        with progress("test", len(labels), "clip", leave=False) as bar:
            for clips in by_frames.values():
                for start in range(0, len(clips), TEST_BATCH):
                    batch = clips[start : start + TEST_BATCH]
                    waves = [recordings[clip] for clip in batch]
                    for warp, front_end in enumerate(front_ends):
                        scores[warp, batch] = self.logits(waves, front_end).softmax(dim=1).numpy()
                    bar.update(len(batch))
        return Outcome.of(scores, labels)
