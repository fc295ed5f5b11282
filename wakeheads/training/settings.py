"""What a wekws config, and the command line beside it, say about training."""

import difflib
import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field, structs

from wakeheads.backbones.config import Config, DatasetConf
from wakeheads.data.augment import Augmentation
from wakeheads.errors import InputError
from wakeheads.formats.documents import convert
from wakeheads.frontend.warps import WarpFamily
from wakeheads.training.everyday import Everyday
from wakeheads.training.plan import Plan, Positive

log = logging.getLogger(__name__)

WEKWS_PLAN = {"max_epoch": 100, "grad_clip": 50.0}  # What wekws takes when a config is silent.
WEKWS_AUGMENTATION = {"spec_aug": True}
WEKWS_AVERAGE, WEKWS_EPOCHS = 30, 80
MAX_RAISED_EPOCHS = 50  # More passes over a tiny corpus would only take time.
OUR_AUGMENTATION = ("speed_range", "snr_db", "gain_db", "lead_in_prob")
SPELLING_LIKENESS = 0.88


@dataclass(frozen=True)
class RunOptions:
    """`noise` and `reverb` are lists or folders of recordings. `checkpoint` is a model to start from."""

    seed: int = 1
    max_epoch: int | None = None
    gpu: int = -1
    num_workers: int = 0
    skip_unreadable: bool = False
    noise: Path | None = None
    reverb: Path | None = None
    checkpoint: Path | None = None


class _Filter(Struct):
    max_length: Positive = 2048


class _Dataset(Struct):
    batch_conf: dict[str, Any] = {}
    filter_conf: _Filter = field(default_factory=_Filter)
    vtl_warp: WarpFamily | None = None
    everyday_conf: Everyday | None = None
    spec_sub: bool = False
    spec_trim: bool = False
    cycle: int = 1


class _OurTraining(Struct):
    min_steps: Annotated[int, Meta(ge=0)] = 0
    trained_layers: Positive | None = None


class _Sections(Struct):
    dataset_conf: _Dataset
    optim: str = "adam"
    optim_conf: dict[str, Any] = {}
    training_config: dict[str, Any] = {}


@dataclass(frozen=True)
class TrainingSettings:
    plan: Plan
    augmentation: Augmentation
    everyday: Everyday | None
    warps: WarpFamily | None
    longest_filler_seconds: float
    trained_layers: int | None  # Of a layer file, counting from its output.
    min_steps: int

    @classmethod
    def of(cls, config: Config, options: RunOptions) -> "TrainingSettings":
        sections = convert(config.raw, _Sections, config.path)
        dataset = sections.dataset_conf
        _refuse_misspelt(config, sections)
        ours = convert(sections.training_config, _OurTraining, config.path)
        if dataset.spec_sub or dataset.spec_trim or dataset.cycle != 1:
            raise InputError(f"{config.path}: spec_sub, spec_trim and cycle are not supported; remove them")
        if dataset.batch_conf.get("batch_type", "static") != "static":
            raise InputError(f"{config.path}: only a static batch_type is supported; give a batch_size")
        if dataset.everyday_conf and config.criterion != "max_pooling":
            raise InputError(f"{config.path}: everyday_conf is only for keywords; remove it")
        return cls(
            plan=_plan(config, sections, options),
            augmentation=_augmentation(config, options, is_everyday=dataset.everyday_conf is not None),
            everyday=dataset.everyday_conf,
            warps=dataset.vtl_warp,
            longest_filler_seconds=dataset.filter_conf.max_length * config.features.frame_shift / 1000,
            trained_layers=ours.trained_layers,
            min_steps=0 if options.max_epoch else ours.min_steps,
        )

    def for_corpus(self, clips: int) -> "TrainingSettings":
        """With more epochs, if those of so many clips would not make `min_steps`."""
        needed = math.ceil(self.min_steps / math.ceil(clips / self.plan.batch_size))
        epochs = max(self.plan.max_epoch, min(needed, MAX_RAISED_EPOCHS))
        return replace(self, plan=structs.replace(self.plan, max_epoch=epochs))


def _refuse_misspelt(config: Config, sections: _Sections) -> None:
    """wekws's configs have entries that we have no use for, so only one that is nearly ours can be called wrong."""
    readers: list[tuple[dict[str, Any], list[type[Struct]]]] = [
        (config.raw, [_Sections]),
        (config.raw["dataset_conf"], [_Dataset, DatasetConf, Augmentation]),
        (sections.dataset_conf.batch_conf, [Plan]),
        (sections.training_config, [Plan, _OurTraining]),
    ]
    for given, kinds in readers:
        known = [entry.name for kind in kinds for entry in structs.fields(kind)]
        for name in given.keys() - known:
            if near := difflib.get_close_matches(str(name).lower(), known, n=1, cutoff=SPELLING_LIKENESS):
                raise InputError(f"{config.path}: {name} would be ignored; write {near[0]}, or remove it")


def _plan(config: Config, sections: _Sections, options: RunOptions) -> Plan:
    given = sections.training_config | sections.dataset_conf.batch_conf
    entries = WEKWS_PLAN | {name: given[name] for name in Plan.__struct_fields__ if name in given}
    entries |= sections.optim_conf | {"optim": sections.optim, "seed": options.seed}
    if options.max_epoch:
        entries["max_epoch"] = options.max_epoch
    plan = convert({"num_average": WEKWS_AVERAGE} | entries, Plan, config.path)
    # wekws averages 30 of 80 epochs. That many of a shorter run would take in its untrained start.
    most = math.ceil(plan.max_epoch * WEKWS_AVERAGE / WEKWS_EPOCHS)
    return structs.replace(plan, num_average=min(plan.num_average, most))


def _augmentation(config: Config, options: RunOptions, is_everyday: bool) -> Augmentation:
    dataset = config.raw["dataset_conf"]
    augmentation = convert(WEKWS_AUGMENTATION | dataset, Augmentation, config.path)
    if is_everyday:
        masks_only = Augmentation(spec_aug=augmentation.spec_aug, spec_aug_conf=augmentation.spec_aug_conf)
        if augmentation != masks_only:
            cause = "everyday_conf takes the place of all other augmentation but spec_aug"
            raise InputError(f"{config.path}: {cause}; remove one or the other")
        return augmentation
    is_plain_wekws = not any(name in dataset for name in OUR_AUGMENTATION)
    for name, recordings in (("noise", options.noise), ("reverb", options.reverb)):
        share = getattr(augmentation, f"{name}_prob")
        if recordings and not share:
            raise InputError(f"{config.path}: has no {name}_prob, so --{name} would not be heard; add one")
        if share and is_plain_wekws and not recordings:
            log.info(
                "%s: as in wekws, %s_prob adds nothing without recordings; name some with --%s", config.path, name, name
            )
            augmentation = structs.replace(augmentation, **{f"{name}_prob": 0.0})
    return augmentation
