"""A wekws checkpoint, and what its tensors say about the model and its front end."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from wakeheads.backbones.architecture import infer_architecture
from wakeheads.backbones.config import Config
from wakeheads.backbones.engines.layers import MAX_HISTORY
from wakeheads.backbones.engines.text_keyword import TextKeywords, Trellis
from wakeheads.backbones.modules import KwsModel
from wakeheads.errors import InputError, check_version
from wakeheads.formats.torch_files import load_torch_file
from wakeheads.frontend.settings import FeatureSettings

Module = TypeVar("Module", bound=torch.nn.Module)

KEYWORDS, KEYWORDS_VERSION = "text_keywords.", 1
LOWEST_MEAN_LOG_MEL = -3.0  # Speech averages 8 to 16 at ±32768, and 20.8 less at ±1.


def keyword_tensors(trellises: Sequence[Trellis]) -> dict[str, torch.Tensor]:
    """What turns a phoneme model's checkpoint into a backbone for typed keywords."""
    arrays = {f"{i}.{name}": array for i, trellis in enumerate(trellises) for name, array in trellis._asdict().items()}
    return {KEYWORDS + name: torch.tensor(value) for name, value in {**arrays, "version": KEYWORDS_VERSION}.items()}


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path, content = path, load_torch_file(path)
        if not isinstance(content, dict) or not all(isinstance(v, torch.Tensor) for v in content.values()):
            raise InputError(f"{path}: is not a plain state dict; name a checkpoint as wekws saves it")
        self.state = {str(name).removeprefix("module."): tensor for name, tensor in content.items()}
        for name, tensor in self.state.items():
            if not tensor.isfinite().all():
                raise InputError(f"{path}: {name} holds NaN or infinity; use a checkpoint from before it diverged")
        self.has_cmvn = "global_cmvn.mean" in self.state

    def digest(self) -> str:
        """Heads record this, so its recipe must not change. It ignores how the file was saved."""
        digest = hashlib.sha256()
        for name in sorted(self.state):
            if not name.endswith("num_batches_tracked"):
                digest.update(name.encode() + self.state[name].detach().float().numpy().tobytes())
        return digest.hexdigest()[:16]

    def text_keywords(self) -> TextKeywords | None:
        if f"{KEYWORDS}version" not in self.state:
            return None
        check_version(self.path, self.state[f"{KEYWORDS}version"].item(), KEYWORDS_VERSION)
        trellises: list[Trellis] = []
        try:
            while f"{KEYWORDS}{len(trellises)}.labels" in self.state:
                trellises.append(
                    Trellis(*(self.state[f"{KEYWORDS}{len(trellises)}.{name}"].numpy() for name in Trellis._fields))
                )
                trellises[-1].check(len(self.state["classifier.linear.weight"]))
        except (KeyError, ValueError):
            raise InputError(f"{self.path}: a keyword's graph is damaged; make the backbone again") from None
        return TextKeywords(trellises)

    def front_end(self, config: Config | None) -> FeatureSettings:
        """The config's front end if it fits the CMVN; without a config, the stock one that does."""
        mean = self.state["global_cmvn.mean"].float().numpy() if self.has_cmvn else np.zeros(0)
        if not mean.any():
            if config is None:
                raise InputError(f"{self.path}: has no CMVN to tell its front end by; pass --config")
            return config.features
        if config and len(mean) == config.features.dim:
            mean = mean[: config.features.frame_dim]
        # Log-mel means are all of one size. The DCT moves nearly all of that into the first cepstrum.
        is_mfcc = abs(np.median(mean[1:])) < abs(mean[0]) / 4 and (mean[1:] * mean[0] < 0).any()
        found = f"{len(mean)} {'MFCC' if is_mfcc else 'fbank'}"
        if config:
            settings = config.features
            if (settings.frame_dim, settings.kind == "mfcc") != (len(mean), is_mfcc):
                cause = f"its front end ({settings}) does not fit the CMVN of {self.path}, which is for {found}"
                raise InputError(f"{config.path}: {cause}; use the config that the model was trained with")
        elif is_mfcc and len(mean) != 80:
            raise InputError(f"{self.path}: its CMVN is for {found} from an unknown number of bins; pass --config")
        else:
            settings = FeatureSettings("mfcc", 80, 80) if is_mfcc else FeatureSettings("fbank", len(mean))
        if (mean[0] / np.sqrt(settings.num_mel_bins) if is_mfcc else np.median(mean)) < LOWEST_MEAN_LOG_MEL:
            cause = "its CMVN does not fit wekws's front end: the means are those of samples in ±1, not ±32768"
            raise InputError(f"{self.path}: {cause}; use a model trained on Kaldi-scaled features")
        return settings

    def model(self, config: Config | None) -> KwsModel:
        remedy = "for a changed architecture pass --wekws DIR"
        shape = infer_architecture(self.state)
        if shape is None or (shape.kernel_size - 1) * 2 ** (shape.depth - 1) > MAX_HISTORY:
            raise InputError(f"{self.path}: is not a wekws DS-TCN, TCN, MDTC or GRU; {remedy}")
        if config and (described := config.architecture(shape.output_dim)) != shape:
            cause = f"describes {described}, but {self.path} holds {shape}"
            raise InputError(f"{config.path}: {cause}; use the config that the model was trained with")
        if config and config.model.cmvn.cmvn_file and not self.has_cmvn:
            raise InputError(f"{config.path}: asks for CMVN, but {self.path} has none; use the model's own config")
        norm_var = (config is None or config.model.cmvn.norm_var) if self.has_cmvn else None
        return self.load_into(KwsModel(shape, norm_var), remedy)

    def load_into(self, model: Module, remedy: str) -> Module:
        try:
            model.load_state_dict(
                {name: tensor for name, tensor in self.state.items() if not name.startswith(KEYWORDS)}
            )
        except RuntimeError as error:
            detail = " ".join(str(error).split("\n", 1)[-1].split())[:200]
            raise InputError(f"{self.path}: does not fit the model ({detail}); {remedy}") from None
        return model.eval()
