"""A model built by the user's own wekws checkout, for architectures that they have changed."""

import copy
import importlib
import sys
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wakeheads.backbones.checkpoint import Checkpoint
from wakeheads.backbones.config import Config
from wakeheads.backbones.engines.device import choose_device
from wakeheads.backbones.engines.interface import UNBOUNDED_REACH, FeatureEngine
from wakeheads.compiled.vector import pad_columns
from wakeheads.errors import InputError
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings

PROBE_FRAMES = 100


def checkout_engine(folder: Path, checkpoint: Checkpoint, config: Config, gpu: int) -> "CheckoutEngine":
    settings = checkpoint.front_end(config)
    return CheckoutEngine(_build_model(folder, checkpoint, config, settings.dim), settings, choose_device(gpu), folder)


def _build_model(folder: Path, checkpoint: Checkpoint, config: Config, input_dim: int) -> Any:
    source = folder / "wekws" / "model" / "kws_model.py"
    if not source.is_file():
        raise InputError(f"{folder}: has no wekws/model/kws_model.py; name the root of a wekws checkout")
    conf = {"input_dim": input_dim, **copy.deepcopy(config.raw["model"]), "cmvn": {}}  # Its file may be gone.
    if checkpoint.outputs:
        conf.setdefault("output_dim", checkpoint.outputs)
    for name in [name for name in sys.modules if name.split(".")[0] == "wekws"]:
        del sys.modules[name]  # Another checkout's.
    sys.path.insert(0, str(folder.resolve()))
    try:
        module = importlib.import_module("wekws.model.kws_model")
        if not source.samefile(module.__file__ or ""):
            raise ImportError(f"the installed {module.__file__} takes its place")
        with redirect_stdout(sys.stderr):
            model = module.init_model(conf)
        if checkpoint.has_cmvn:
            model.global_cmvn = module.GlobalCMVN(
                torch.zeros(input_dim), torch.ones(input_dim), config.model.cmvn.norm_var
            )
    except (Exception, SystemExit) as error:
        raise InputError(f"{source}: cannot build the model of {config.path} ({error!r}); check both") from None
    finally:
        sys.path.pop(0)
    return checkpoint.load_into(model, "use the checkout and config that it was trained with")


class CheckoutEngine(FeatureEngine):
    """Runs each clip alone and whole, since a changed model may look ahead, into padding or past a chunk."""

    def __init__(self, model: Any, settings: FeatureSettings, device: torch.device, folder: Path) -> None:
        super().__init__(settings)
        self.model = model.to(device)
        self.device = device
        self.front_end = FrontEnd(settings)
        self._seen = threading.local()  # What the classifier was last given, on each thread.
        try:
            if not hasattr(model, "forward_with_features"):
                model.classifier.register_forward_pre_hook(lambda _, args: setattr(self._seen, "hidden", args[0]))
            posteriors, hidden = self._forward(np.zeros((PROBE_FRAMES, settings.dim), np.float32))
            if posteriors.shape[:-1] != (PROBE_FRAMES,) or hidden.shape[:-1] != (PROBE_FRAMES,):
                raise ValueError(f"{PROBE_FRAMES} frames gave posteriors {posteriors.shape}, hidden {hidden.shape}")
        except Exception as error:
            cause = f"its model gives no posterior and hidden state for each frame ({error!r})"
            raise InputError(f"{folder}: {cause}; see PATCH_wekws_feature_extraction.md") from None
        self.hidden_dim = hidden.shape[1]
        self.outputs = posteriors.shape[1]
        self.reach = UNBOUNDED_REACH

    def _forward(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = torch.from_numpy(features)[None].to(self.device)
        # torch's GRU rejects the empty tensor that wekws passes for "no cache".
        cache = None if isinstance(getattr(self.model, "backbone", None), torch.nn.RNNBase) else x.new_zeros(0, 0, 0)
        with torch.inference_mode():
            if hasattr(self.model, "forward_with_features"):
                posteriors, hidden, _ = self.model.forward_with_features(x, cache)
            else:
                posteriors = self.model(x, cache)[0]
                hidden = self._seen.hidden
        return posteriors[0].cpu().numpy(), hidden[0].cpu().numpy()

    def batch(self, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        features, counts = self.front_end.batch(clips)
        posteriors, hidden = self.from_features(features, counts)
        return posteriors, hidden, counts

    def from_features(self, features: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        posteriors = np.empty((len(features), self.outputs), np.float32)
        hidden = np.empty((len(features), self.hidden_dim), np.float32)
        for start, end in zip(np.cumsum(counts) - counts, np.cumsum(counts), strict=True):
            if end > start:
                posteriors[start:end], hidden[start:end] = self._forward(features[start:end])
        return posteriors, pad_columns(hidden)
