"""Training one classifier by one method, and testing it at every warp."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import torch
from msgspec import Meta, Struct, field, structs
from torch import Tensor, nn

from wakeheads.backbones.modules import GlobalCmvn
from wakeheads.commands.classifiers import build_classifier
from wakeheads.commands.dataset import FEATURES, SpeechCommands, one_second
from wakeheads.data.augment import Augmentation, Augmenter, SpecAugment
from wakeheads.errors import InputError, check_version
from wakeheads.formats.documents import read_json
from wakeheads.formats.torch_files import load_torch_file
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.warps import ALPHAS, UNWARPED, warp_set
from wakeheads.parallel import progress
from wakeheads.training.examples import Examples, FeatureBatch, front_ends, set_cmvn
from wakeheads.training.loop import FINAL, RESUME, train_in_folder
from wakeheads.training.plan import Plan
from wakeheads.training.resume import refuse_finished_by_other_code, version_1_plan

FORMAT_VERSION = 1
DESCRIPTION = "classifier.json"
TEST_BATCH = 128
DITHER = 1.0  # Padding is digital silence, whose log would swamp the cepstra.

Method = Literal["baseline", "warped", "concatenated", "control"]


class Settings(Struct, forbid_unknown_fields=True):
    plan: Plan = field(default_factory=lambda: Plan(optim="adamw", schedule="cosine"))
    label_smoothing: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    warp: Literal["htk", "kaldi"] = "htk"
    augmentation: Augmentation = Augmentation(
        speed_perturb=True,
        speed_range=(0.85, 1.15),
        noise_prob=0.8,
        snr_db=(10, 30),
        spec_aug=True,
        spec_aug_conf=SpecAugment(2, 2, 10, 4),
    )


class ClassifierFile(Struct):
    classifier: str
    training: Method
    warp: Literal["htk", "kaldi"]
    words: list[str]
    version: int = FORMAT_VERSION

    def front_ends(self) -> list[FrontEnd]:
        """One for each warp, or for the concatenated method one with them all."""
        if self.training == "concatenated":
            return [FrontEnd(FEATURES, warp_set(self.warp, FEATURES))]
        return front_ends(FEATURES, "control" if self.training == "control" else self.warp)


class Classifier(nn.Module):
    def __init__(self, description: ClassifierFile) -> None:
        super().__init__()
        dim = FEATURES.dim * (len(ALPHAS) if description.training == "concatenated" else 1)
        self.cmvn = GlobalCmvn(dim, norm_var=True)
        self.network = build_classifier(description.classifier, len(description.words), dim)

    def forward(self, features: Tensor, count: int) -> Tensor:
        return self.network(self.cmvn(features).unflatten(0, (count, -1)))


class Outcome(Struct):
    """Correct test clips of each word: `plain` without a warp, `fused` over all, and at each warp."""

    totals: list[int]
    plain: list[int]
    fused: list[int] = []
    by_warp: list[list[int]] = []

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray) -> "Outcome":
        """From (warps, clips, words) probabilities. A clip that has none is wrong."""
        words = scores.shape[2]

        def correct(by_clip: np.ndarray) -> list[int]:
            is_right = (by_clip.argmax(axis=1) == labels) & by_clip.any(axis=1)
            return np.bincount(labels[is_right], minlength=words).tolist()

        totals = np.bincount(labels, minlength=words).tolist()
        if len(scores) == 1:
            return cls(totals, plain=correct(scores[0]))
        by_warp = [correct(at_one_warp) for at_one_warp in scores]
        return cls(totals, plain=by_warp[UNWARPED], fused=correct(scores.mean(axis=0)), by_warp=by_warp)

    def percent(self, correct: list[int]) -> float:
        return 100 * sum(correct) / sum(self.totals)


@dataclass
class _NoisyExamples(Examples):
    """A training is not resumed, or taken as finished, once the background noise has changed."""

    noise_identity: str = ""

    def fingerprint(self) -> str:
        return super().fingerprint() + self.noise_identity


def train_classifier(
    data: SpeechCommands, classifier: str, training: Method, settings: Settings, folder: Path, gpu: int = -1
) -> None:
    refuse_finished_by_other_code(folder / RESUME, folder / FINAL, settings.plan.max_epoch)
    description = ClassifierFile(classifier, training, settings.warp, data.words)
    torch.manual_seed(settings.plan.seed)
    model = Classifier(description)
    all_warps = description.front_ends()
    unwarped = all_warps if training == "concatenated" else [all_warps[UNWARPED]]
    augmenter = Augmenter(settings.augmentation, FEATURES.sample_rate, noises=data.noises)
    train = _NoisyExamples(
        *data.labelled("train"),
        front_ends=unwarped if training == "baseline" else all_warps,
        augmenter=augmenter,
        dither=DITHER,
        frame=one_second,
        noise_identity=data.noise_identity,
    )
    dev = Examples(*data.labelled("dev"), front_ends=unwarped, dither=DITHER, frame=one_second)
    set_cmvn(model.cmvn, train)

    def loss(network: nn.Module, batch: FeatureBatch) -> Tensor:
        logits = network(batch.features, len(batch.targets))
        labels = torch.tensor(batch.targets, device=logits.device)
        return nn.functional.cross_entropy(logits, labels, reduction="none", label_smoothing=settings.label_smoothing)

    files = {DESCRIPTION: msgspec.json.encode(description).decode()}
    # The loop compares the whole plan itself. In this form, version 1's trainings resume.
    identity = (description, structs.asdict(settings) | {"plan": version_1_plan(settings.plan)})
    train_in_folder(model, loss, train, dev, settings.plan, folder, files, identity, gpu, data.workers)


def read_description(folder: Path) -> ClassifierFile:
    description = read_json(folder / DESCRIPTION, ClassifierFile)
    check_version(folder / DESCRIPTION, description.version, FORMAT_VERSION)
    return description


def evaluate_classifier(data: SpeechCommands, folder: Path, device: torch.device, split: str = "test") -> Outcome:
    description = read_description(folder)
    model = Classifier(description)
    try:
        model.load_state_dict(load_torch_file(folder / FINAL))
    except (RuntimeError, TypeError):
        raise InputError(
            f"{folder / FINAL}: is not the classifier that {DESCRIPTION} describes; train it again"
        ) from None
    model.to(device).eval()
    warps = description.front_ends()
    recordings, targets = data.labelled(split)
    examples = Examples(recordings, targets, warps, None, DITHER, one_second)
    labels = np.array(targets)[recordings.rows]
    scores = np.empty((len(warps), len(labels), len(data.words)), np.float32)
    with torch.inference_mode(), progress("test", scores[..., 0].size, "clip", leave=False) as bar:
        for start in range(0, len(labels), TEST_BATCH):
            clips = examples.usable[start : start + TEST_BATCH]
            for warp, front_end in enumerate(warps):
                batch = examples.load(clips, front_end, [start], device)
                scores[warp, clips] = model(batch.features, len(clips)).softmax(dim=1).cpu().numpy()
                bar.update(len(clips))
    return Outcome.of(scores, labels)
