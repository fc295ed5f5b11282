"""Training one of the four backbones from a wekws config, whatever it is to recognise."""

import copy
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from msgspec import Struct, field, structs

from wakeheads.backbones.config import Config
from wakeheads.backbones.modules import GlobalCmvn, KwsModel
from wakeheads.data.augment import Augmentation, Augmenter, Sounds
from wakeheads.data.lists import DataList
from wakeheads.data.recordings import Recordings, read_sounds
from wakeheads.errors import InputError
from wakeheads.formats.documents import convert
from wakeheads.frontend.warps import WarpFamily
from wakeheads.training.examples import Examples, front_ends
from wakeheads.training.loop import Loss, train_in_folder
from wakeheads.training.plan import Plan, Positive

log = logging.getLogger(__name__)

CONFIG, CMVN = "config.yaml", "global_cmvn"
WEKWS_AVERAGE, WEKWS_EPOCHS = 30, 80


@dataclass(frozen=True)
class RunOptions:
    """`noise` and `reverb` are lists or folders of recordings; without them both are synthesised."""

    seed: int = 1
    max_epoch: int | None = None
    gpu: int = -1
    num_workers: int = 0
    skip_unreadable: bool = False
    noise: Path | None = None
    reverb: Path | None = None


class _Filter(Struct):
    max_length: Positive = 2048


class _Data(Struct):
    batch_conf: dict[str, Any] = {}
    filter_conf: _Filter = field(default_factory=_Filter)
    vtl_warp: WarpFamily | None = None


class _Recipe(Struct):
    dataset_conf: _Data
    optim: str = "adam"
    optim_conf: dict[str, Any] = {}
    training_config: dict[str, Any] = {}


class Job:
    def __init__(self, config: Config, options: RunOptions) -> None:
        self.config, self.options = config, options
        recipe = convert(config.raw, _Recipe, config.path)
        self.augmentation = convert(config.raw["dataset_conf"], Augmentation, config.path)
        self.warps = recipe.dataset_conf.vtl_warp
        self.longest = recipe.dataset_conf.filter_conf.max_length * config.features.frame_shift / 1000
        given = recipe.training_config | recipe.dataset_conf.batch_conf
        entries = {name: given[name] for name in Plan.__struct_fields__ if name in given} | recipe.optim_conf
        entries |= {"optim": recipe.optim, "seed": options.seed} | (
            {"max_epoch": options.max_epoch} if options.max_epoch else {}
        )
        self.plan = convert(entries, Plan, config.path)
        # wekws averages 30 of 80 epochs. That many of a shorter run would take in its untrained start.
        most = -(-self.plan.max_epoch * WEKWS_AVERAGE // WEKWS_EPOCHS)
        average = min(self.plan.num_average if "num_average" in given else WEKWS_AVERAGE, most)
        self.plan = structs.replace(self.plan, num_average=average)

    def recordings(self, data: DataList, may_cut: np.ndarray | None = None) -> Recordings:
        options = self.options
        return Recordings(
            data, self.config.features.sample_rate, options.num_workers, options.skip_unreadable, may_cut, self.longest
        )

    def run(
        self,
        train: tuple[Recordings, Sequence[Any]],
        dev: tuple[Recordings, Sequence[Any]],
        outputs: int,
        loss: Loss,
        folder: Path,
        files: dict[str, str],
        identity: Any,
        others: Sounds | None = None,
    ) -> KwsModel:
        """Train on recordings and their targets. The folder gets `files`, the config, the CMVN and final.pt."""
        config, options, settings = self.config, self.options, self.config.features
        extras = [read_sounds(path, settings.sample_rate) if path else None for path in (options.noise, options.reverb)]
        augmenter = Augmenter(
            self.augmentation, settings.sample_rate, others, *(e.sounds() if e else None for e in extras)
        )
        train_set = Examples(*train, front_ends(settings, self.warps), augmenter, config.dither)
        dev_set = Examples(*dev, front_ends(settings, None))
        for examples in (train_set, dev_set):
            path = examples.recordings.data.path
            if not len(examples.usable):
                raise InputError(f"{path}: no clip is as long as one frame; check its audio")
            if too_short := len(examples.recordings) - len(examples.usable):
                log.warning("%s: %d clip(s) are shorter than one frame and teach nothing", path, too_short)

        torch.manual_seed(options.seed)
        model = KwsModel(config.architecture(outputs), config.model.cmvn.norm_var, config.model.backbone.dropout)
        assert model.global_cmvn
        files = {**files, CMVN: set_cmvn(model.global_cmvn, train_set), CONFIG: self._saved_config(folder, outputs)}
        settled = {name: config.raw[name] for name in ("dataset_conf", "model")}
        identity = (identity, settled, [extra and extra.fingerprint() for extra in extras])
        train_in_folder(
            model, loss, train_set, dev_set, self.plan, folder, files, identity, options.gpu, options.num_workers
        )
        return model.eval()

    def _saved_config(self, folder: Path, outputs: int) -> str:
        """What wekws's train.py would have saved, so that its score.py can load the model."""
        raw = copy.deepcopy(self.config.raw)
        cmvn = {"cmvn_file": str((folder / CMVN).resolve()), "norm_var": self.config.model.cmvn.norm_var}
        raw["model"] |= {"input_dim": self.config.features.dim, "output_dim": outputs, "cmvn": cmvn}
        raw.setdefault("training_config", {})["max_epoch"] = self.plan.max_epoch
        raw["model"].setdefault("preprocessing", {"type": "linear"})
        if (backbone := raw["model"]["backbone"])["type"] == "mdtc":
            raw["model"]["backbone"] = {"hidden_dim": self.config.model.hidden_dim, "causal": True, **backbone}
        return yaml.safe_dump(raw, allow_unicode=True, sort_keys=False)


def set_cmvn(cmvn: GlobalCmvn, examples: Examples) -> str:
    """Fill in the statistics of the examples, and return them as a global_cmvn file."""
    sums, squares, frames = examples.statistics()
    cmvn.mean.copy_(torch.from_numpy(sums / frames))
    cmvn.istd.copy_(torch.from_numpy((squares / frames - (sums / frames) ** 2).clip(min=1e-20) ** -0.5))
    return json.dumps({"mean_stat": sums.tolist(), "var_stat": squares.tolist(), "frame_num": frames})
