"""A wekws checkpoint, and what its tensors say about the model and its front end."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from wakeheads.backbones.architecture import Architecture, count_outputs, infer_architecture
from wakeheads.backbones.config import Config
from wakeheads.backbones.engines.fold import fold_state
from wakeheads.backbones.engines.layers import MAX_HISTORY, Layer
from wakeheads.backbones.engines.text_keyword import TextKeywords, Trellis
from wakeheads.backbones.probe import digest_of
from wakeheads.errors import InputError, check_version
from wakeheads.formats.torch_files import read_torch_file
from wakeheads.frontend.settings import FeatureSettings

if TYPE_CHECKING:
    import torch

    from wakeheads.backbones.modules import KwsModel

Module = TypeVar("Module", bound="torch.nn.Module")

KEYWORDS, KEYWORDS_VERSION = "text_keywords.", 1
LOWEST_MEAN_LOG_MEL = -3.0  # Speech averages 8 to 16 at ±32768, and 20.8 less at ±1.
OWN_CONFIG = "use the config that the model was trained with"


class Checkpoint:
    """`state` holds NumPy arrays. Only `model` and `load_into` import torch."""

    def __init__(self, path: Path) -> None:
        content = read_torch_file(path)
        if not isinstance(content, dict) or not all(map(_is_tensor, content.values())):
            raise InputError(f"{path}: is not a plain state dict; name a checkpoint as wekws saves it")
        self.path = path
        self.state = {str(name).removeprefix("module."): tensor for name, tensor in content.items()}
        for name, tensor in self.state.items():
            if not np.isfinite(tensor).all():
                raise InputError(f"{path}: {name} holds NaN or infinity; use a checkpoint from before it diverged")
        self.has_cmvn = "global_cmvn.mean" in self.state
        self.outputs = count_outputs(self.state)

    @property
    def network_state(self) -> dict[str, np.ndarray]:
        return {name: tensor for name, tensor in self.state.items() if not name.startswith(KEYWORDS)}

    def digest(self) -> str:
        """Heads record this, so its recipe must not change. It ignores how the file was saved."""
        names = [name for name in sorted(self.state) if not name.endswith("num_batches_tracked")]
        return digest_of(*(name.encode() + self.state[name].astype(np.float32).tobytes() for name in names))

    def set_keywords(self, trellises: Sequence[Trellis]) -> None:
        """Turn a phoneme or token model into a backbone for typed keywords."""
        self.state = self.network_state
        for index, trellis in enumerate(trellises):
            self.state |= {f"{KEYWORDS}{index}.{name}": array for name, array in trellis._asdict().items()}
        self.state[f"{KEYWORDS}version"] = np.array(KEYWORDS_VERSION)

    def text_keywords(self) -> TextKeywords | None:
        if f"{KEYWORDS}version" not in self.state:
            return None
        check_version(self.path, self.state[f"{KEYWORDS}version"].item(), KEYWORDS_VERSION)
        trellises: list[Trellis] = []
        try:
            while f"{KEYWORDS}{len(trellises)}.labels" in self.state:
                trellis = Trellis(*(self.state[f"{KEYWORDS}{len(trellises)}.{name}"] for name in Trellis._fields))
                trellis.check(self.outputs)
                trellises.append(trellis)
        except (KeyError, ValueError):
            raise InputError(f"{self.path}: a keyword's graph is damaged; make the backbone again") from None
        return TextKeywords(trellises)

    def front_end(self, config: Config | None) -> FeatureSettings:
        """The config's front end if it fits the CMVN; without a config, the stock one that does."""
        mean = self.state.get("global_cmvn.mean", np.zeros(0)).astype(np.float32).ravel()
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
                raise InputError(f"{config.path}: {cause}; {OWN_CONFIG}")
        elif _repeats_itself(mean):
            raise InputError(f"{self.path}: its CMVN is for stacked frames, at an unknown rate; pass --config")
        elif is_mfcc and len(mean) != 80:
            raise InputError(f"{self.path}: its CMVN is for {found} from an unknown number of bins; pass --config")
        else:
            settings = FeatureSettings("mfcc", 80, 80) if is_mfcc else FeatureSettings("fbank", len(mean))
        mean_log_mel = mean[0] / np.sqrt(settings.num_mel_bins) if is_mfcc else np.median(mean)
        if mean_log_mel < LOWEST_MEAN_LOG_MEL:
            cause = "its CMVN does not fit wekws's front end: the means are those of samples in ±1, not ±32768"
            raise InputError(f"{self.path}: {cause}; use a model trained on Kaldi-scaled features")
        return settings

    def architecture(self, config: Config | None) -> Architecture:
        """What the tensors hold, which must be what the config describes."""
        shape = infer_architecture(self.state)
        if shape is None or shape.longest_history > MAX_HISTORY:
            raise InputError(f"{self.path}: is not a wekws DS-TCN, TCN, MDTC, GRU or FSMN; {_if_changed(config)}")
        if config and (described := config.architecture(shape.output_dim)) != shape:
            raise InputError(f"{config.path}: describes {described}, but {self.path} holds {shape}; {OWN_CONFIG}")
        if config and config.model.cmvn.cmvn_file and not self.has_cmvn:
            raise InputError(f"{config.path}: asks for CMVN, but {self.path} has none; {OWN_CONFIG}")
        return shape

    def layers(self, config: Config | None) -> list[Layer]:
        shape = self.architecture(config)
        try:
            return fold_state(self.network_state, shape, norm_var=config is None or config.model.cmvn.norm_var)
        except ValueError as error:
            raise InputError(f"{self.path}: does not fit the model ({error}); {_if_changed(config)}") from None

    def model(self, config: Config | None) -> "KwsModel":
        from wakeheads.backbones.modules import KwsModel

        shape = self.architecture(config)
        if shape.kind == "fsmn":
            raise InputError(f"{self.path}: is an FSMN, which is only run, and only on the CPU; use --gpu -1 to score")
        norm_var = (config is None or config.model.cmvn.norm_var) if self.has_cmvn else None
        return self.load_into(KwsModel(shape, norm_var), _if_changed(config))

    def load_into(self, model: Module, remedy: str) -> Module:
        import torch

        try:
            model.load_state_dict({name: torch.tensor(array) for name, array in self.network_state.items()})
        except RuntimeError as error:
            detail = " ".join(str(error).split("\n", 1)[-1].split())[:200]
            raise InputError(f"{self.path}: does not fit the model ({detail}); {remedy}") from None
        return model.eval()


def _is_tensor(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiub"


def _repeats_itself(mean: np.ndarray) -> bool:
    """Frames that are stacked side by side have much the same means."""
    periods = [size for size in range(13, len(mean) // 2 + 1) if len(mean) % size == 0]
    return any(np.abs(mean[size:] - mean[:-size]).max() < np.ptp(mean) / 10 for size in periods)


def _if_changed(config: Config | None) -> str:
    """Advice that holds: a checkout builds only max-pooling models, and needs their config."""
    if config is None:
        return "for a changed architecture pass --config and --wekws DIR"
    return config.advice_if_changed
