"""The front end and backbone in torch, batched on a GPU."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from wakeheads.backbones.clips import Clips
from wakeheads.backbones.engines.compiled import Readout, Sigmoid, reach_of
from wakeheads.backbones.engines.fold import fold
from wakeheads.backbones.engines.interface import NO_SAMPLES, FeatureEngine, Stream
from wakeheads.backbones.modules import KwsModel
from wakeheads.compiled.vector import pad_columns
from wakeheads.errors import InputError
from wakeheads.frontend import filters
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.frontend.stacking import StreamStacker, stacked_frames


def choose_device(gpu: int) -> torch.device:
    if gpu < 0:
        return torch.device("cpu")
    if gpu >= torch.cuda.device_count():
        raise InputError(f"--gpu {gpu}: torch sees {torch.cuda.device_count()} GPU(s); use --gpu -1 for the CPU")
    torch.backends.cudnn.allow_tf32 = False  # Its ten-bit mantissa would move posteriors by over 1e-4.
    return torch.device("cuda", gpu)


class TorchFrontEnd:
    def __init__(self, settings: FeatureSettings, device: torch.device, pin_memory: bool = False) -> None:
        self.settings = settings
        self.device = device
        self.pin_memory = pin_memory and device.type == "cuda"
        tables = (filters.window(settings), filters.mel_filters(settings), filters.cepstral_transform(settings))
        self.window, self.mel, self.cepstra = (torch.from_numpy(table).to(device) for table in tables)

    def __call__(self, clips: Sequence[np.ndarray]) -> tuple[Tensor, Clips]:
        features, layout = self.analysis_frames(clips)
        if not self.settings.is_stacked:
            return features, layout
        frames, counts = stacked_frames(self.settings, layout.counts.numpy())
        stacked = features[torch.from_numpy(frames).to(self.device)].flatten(1)
        return stacked, Clips(torch.from_numpy(counts), device=self.device)

    def analysis_frames(self, clips: Sequence[np.ndarray]) -> tuple[Tensor, Clips]:
        settings = self.settings
        sizes = np.array([len(clip) for clip in clips])
        layout = Clips(torch.from_numpy(settings.analysis_counts(sizes)), device=self.device)
        if not layout.counts.any():
            return torch.zeros(0, settings.frame_dim, device=self.device), layout
        samples = torch.from_numpy(np.concatenate(clips))
        if self.pin_memory:
            samples = samples.pin_memory()
        samples = samples.to(self.device) * filters.SAMPLE_SCALE
        clip_starts = torch.from_numpy(np.cumsum(sizes) - sizes).to(self.device)
        frame_starts = clip_starts[layout.clip_of_frame] + layout.time * settings.hop_samples
        frames = samples.unfold(0, settings.window_samples, 1)[frame_starts]
        frames = frames - frames.mean(dim=1, keepdim=True)
        frames = frames - filters.PREEMPHASIS * torch.cat([frames[:, :1], frames[:, :-1]], dim=1)
        power = torch.fft.rfft(frames * self.window, settings.fft_size)[:, :-1].abs().square()
        log_mel = (power @ self.mel.T).clamp(min=filters.LOG_FLOOR).log()
        return log_mel @ self.cepstra.T if settings.kind == "mfcc" else log_mel, layout


class TorchEngine(FeatureEngine):
    def __init__(self, model: KwsModel, front_end: TorchFrontEnd, readout: Readout | None = None) -> None:
        super().__init__(front_end.settings)
        self.model = model.to(front_end.device)
        self.front_end = front_end
        self.readout: Readout = readout or Sigmoid(model.shape.output_dim)
        self.hidden_dim = model.shape.hidden_dim
        self.outputs = self.readout.outputs
        self.reach = reach_of(fold(model), readout)

    def batch(self, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        features, layout = self.front_end(clips)
        posteriors, hidden = self._run(features, layout, self.readout.new_state())
        return posteriors, hidden, layout.counts.numpy()

    def from_features(self, features: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        layout = Clips(torch.from_numpy(counts), device=self.front_end.device)
        return self._run(torch.from_numpy(features).to(layout.device), layout, self.readout.new_state())

    def _run(self, features: Tensor, layout: Clips, state: object) -> tuple[np.ndarray, np.ndarray]:
        logits, hidden = torch.zeros(0, self.model.shape.output_dim), torch.zeros(0, self.hidden_dim)
        if len(features):
            with torch.inference_mode():
                logits, hidden = self.model(features, layout)
        return self.readout(logits.cpu().numpy(), layout.counts.numpy(), state), pad_columns(hidden.cpu().numpy())

    def stream(self) -> Stream:
        cache: dict = {}
        state = self.readout.new_state()
        unused = NO_SAMPLES
        stacker = StreamStacker(self.settings)

        def advance(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            nonlocal unused
            samples = np.concatenate((unused, samples))
            features, _ = self.front_end.analysis_frames([samples])
            unused = samples[len(features) * self.settings.hop_samples :]
            if self.settings.is_stacked:
                features = torch.from_numpy(stacker.push(features.cpu().numpy())).to(features.device)
            layout = Clips(torch.tensor([len(features)]), cache, features.device)
            return self._run(features, layout, state)

        return advance
