"""The config.yaml of a trained folder, with every entry that wekws's score.py and wenet look up."""

import copy
from pathlib import Path
from typing import Any

import yaml

from wakeheads.backbones.config import Config
from wakeheads.training.settings import TrainingSettings


def saved_config(config: Config, settings: TrainingSettings, outputs: int, cmvn_file: Path) -> str:
    raw = copy.deepcopy(config.raw)
    _complete_dataset(raw["dataset_conf"], config, settings)
    plan = settings.plan
    raw["training_config"] = raw.get("training_config", {}) | {"max_epoch": plan.max_epoch, "grad_clip": plan.grad_clip}
    raw["training_config"].pop("min_steps", None)  # It is settled in max_epoch.
    model = raw["model"]
    model["input_dim"], model["output_dim"] = config.features.dim, outputs
    model["cmvn"] = {"cmvn_file": str(cmvn_file.resolve()), "norm_var": config.model.cmvn.norm_var}
    model.setdefault("preprocessing", {"type": "linear"})
    if model["backbone"]["type"] == "mdtc":
        described = {"hidden_dim": config.model.hidden_dim, "kernel_size": config.model.backbone.kernel_size}
        model["backbone"] = described | {"causal": True} | model["backbone"]
    return yaml.safe_dump(raw, allow_unicode=True, sort_keys=False)


def _complete_dataset(dataset: dict[str, Any], config: Config, settings: TrainingSettings) -> None:
    features = config.features
    options: dict[str, Any] = {
        "num_mel_bins": features.num_mel_bins,
        "frame_length": features.frame_length,
        "frame_shift": features.frame_shift,
        "dither": config.dither,
    }
    if features.kind == "mfcc":
        options["num_ceps"] = features.num_ceps
    if features.window_type != "povey":
        options["window_type"] = features.window_type
    dataset["feats_type"] = features.kind  # Today's wekws reads only this dialect.
    dataset[f"{features.kind}_conf"] = options
    dataset["spec_aug"] = settings.augmentation.spec_aug
    dataset["batch_conf"] = dataset.get("batch_conf", {}) | {"batch_size": settings.plan.batch_size}
    dataset.setdefault("filter_conf", {})
    # wenet sorts and shuffles unless told not to, and has no default size for either buffer.
    dataset.setdefault("shuffle_conf", {"shuffle_size": 1500})
    if "sort_conf" not in dataset:
        dataset["sort"] = False
