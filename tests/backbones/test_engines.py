import shutil

import numpy as np
import pytest
import soundfile
import torch

from tests import kit
from wakeheads.backbones.clips import Clips
from wakeheads.backbones.engines.compiled import CompiledEngine
from wakeheads.backbones.engines.device import TorchEngine, TorchFrontEnd
from wakeheads.backbones.engines.fold import fold
from wakeheads.backbones.loader import load_backbone
from wakeheads.backbones.modules import CausalConv, Dropout
from wakeheads.frontend.settings import FeatureSettings

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
CLIPS = [kit.sound(np.random.default_rng(0), seconds) for seconds in (1.3, 0.01, 0.025, 2.2, 0.4)]


def streamed(engine, samples, pieces):
    stream = engine.stream()
    return [np.concatenate(parts) for parts in zip(*map(stream, np.array_split(samples, pieces)), strict=True)]


@kit.needs_golden
@pytest.mark.parametrize("with_config", [True, False])
@pytest.mark.parametrize("name", ["hey_snips", "five_words", "mdtc", "mdtc_small", "tcn", "gru"])
def test_agrees_with_wekws(name, with_config, tmp_path):
    folder = kit.GOLDEN / "models" / name
    engine = load_backbone(
        shutil.copy(folder / "model.pt", tmp_path) and tmp_path / "model.pt",
        folder / "config.yaml" if with_config else None,
    ).engine
    for entry, expected in np.load(folder / "expected.npz").items():
        kind, key = entry.split("/")
        posteriors, hidden, _ = engine.batch([soundfile.read(kit.GOLDEN / "audio" / f"{key}.wav", dtype="float32")[0]])
        found, tolerance = (posteriors, 1e-4) if kind == "posterior" else (hidden, 1e-3)
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", kit.SHAPES)
def test_compiled_and_torch_engines_agree(kind, device):
    model, settings = kit.random_model(kind), FeatureSettings()
    compiled = CompiledEngine(settings, fold(model))
    on_device = TorchEngine(model, TorchFrontEnd(settings, torch.device(device)))
    for ours, theirs in zip(compiled.batch(CLIPS), on_device.batch(CLIPS), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)
    for ours, theirs in zip(compiled.batch(CLIPS[:1]), streamed(on_device, CLIPS[0], 70), strict=False):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("kind", kit.SHAPES)
def test_batching_and_chunking_give_the_same_bits(kind):
    engine = CompiledEngine(FeatureSettings(), fold(kit.random_model(kind)))
    pieces = [streamed(engine, clip, 37) for clip in CLIPS]
    for together, apart in zip(engine.batch(CLIPS), zip(*pieces, strict=True), strict=False):
        np.testing.assert_array_equal(together, np.concatenate(apart))


def test_training_convolution_has_torchs_gradient():
    torch.manual_seed(0)
    conv, clips = CausalConv(32, 5, 4, per_channel=True), Clips(torch.tensor([40, 1, 7, 23]))
    x, weights, results = torch.randn(71, 32, requires_grad=True), torch.randn(71, 32), []
    for mode in (conv.train, conv.eval):
        y = mode()(x, clips)
        results.append((y, *torch.autograd.grad((y * weights).sum(), [x, conv.weight, conv.bias])))
    torch.testing.assert_close(*results)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    y = Dropout(0.1)(torch.ones(20_001, 7))
    assert (y == 0).float().mean(0).sub(0.1).abs().max() < 0.01
    assert y.mean() == pytest.approx(1, abs=0.005)
