"""Context-enriched heads for wake-word detection. docs/python.md shows these names at work."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wakeheads.backbones.backbone import Backbone as Backbone
    from wakeheads.backbones.loader import load_backbone as load_backbone
    from wakeheads.creation.adapt import adapt as adapt
    from wakeheads.creation.create import create as create
    from wakeheads.errors import InputError as InputError
    from wakeheads.heads import Head as Head
    from wakeheads.heads import add_classifier as add_classifier
    from wakeheads.heads import add_loss as add_loss
    from wakeheads.heads import add_statistic as add_statistic
    from wakeheads.heads import add_variant as add_variant
    from wakeheads.heads import find_candidates as find_candidates
    from wakeheads.heads import window_features as window_features
    from wakeheads.heads.files import load_head as load_head
    from wakeheads.heads.files import save_head as save_head
    from wakeheads.heads.trainer import train_head as train_head
    from wakeheads.metrics import OperatingPoint as OperatingPoint
    from wakeheads.metrics import Trials as Trials
    from wakeheads.metrics import frr_at_fa as frr_at_fa
    from wakeheads.metrics import frr_interval as frr_interval
    from wakeheads.metrics import paired_test as paired_test
    from wakeheads.metrics import pick_threshold as pick_threshold
    from wakeheads.stages.clips import read_clips as read_clips
    from wakeheads.stream.detector import Detection as Detection
    from wakeheads.stream.detector import Detector as Detector

_NAMES = {
    "backbones.backbone": ["Backbone"],
    "backbones.loader": ["load_backbone"],
    "creation.adapt": ["adapt"],
    "creation.create": ["create"],
    "errors": ["InputError"],
    "heads": [
        "Head",
        "add_classifier",
        "add_loss",
        "add_statistic",
        "add_variant",
        "find_candidates",
        "window_features",
    ],
    "heads.files": ["load_head", "save_head"],
    "heads.trainer": ["train_head"],
    "metrics": ["OperatingPoint", "Trials", "frr_at_fa", "frr_interval", "paired_test", "pick_threshold"],
    "stages.clips": ["read_clips"],
    "stream.detector": ["Detection", "Detector"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the command line starts at once."""
    if name not in _MODULES:
        raise AttributeError(f"module 'wakeheads' has no attribute {name!r}")
    return getattr(import_module(f"wakeheads.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
