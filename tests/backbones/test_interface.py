import itertools

import numpy as np
import pytest
import torch

from tests import kit
from wakeheads.backbones.backbone import Backbone
from wakeheads.backbones.layer_file import write_layer_file
from wakeheads.backbones.loader import load_backbone
from wakeheads.errors import InputError

CLIP = kit.sound(np.random.default_rng(0), 1)


def bands(samples, gain=1.0):
    """Five band energies every 30 ms at 8 kHz."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, 320)[::240]
    hidden = np.log1p(gain * np.abs(np.fft.rfft(frames))[:, 1:].reshape(-1, 5, 32).mean(axis=2))
    return np.tanh(hidden[:, 2]), hidden


def test_a_loaded_backbone_takes_int16_or_floats_and_pads_nothing(checkpoint):
    backbone = load_backbone(str(checkpoint))
    posteriors, hidden = backbone(CLIP)
    assert (posteriors.shape, hidden.shape) == ((98, 2), (98, 24))
    assert (backbone.keywords, backbone.sample_rate, backbone.frame_seconds) == (kit.KEYWORDS, 16_000, 0.01)
    for same in ((CLIP * 32768).astype(np.int16), CLIP.astype(np.float64), CLIP.tolist()):
        np.testing.assert_array_equal(backbone(same)[1], hidden)
    assert backbone(CLIP[:100])[1].shape == (0, 24)
    for wrong in (CLIP * 32768, np.stack([CLIP, CLIP]), np.full(800, np.nan), (CLIP * 2**31).astype(np.int32)):
        with pytest.raises(ValueError, match="samples must be"):
            backbone(wrong)


def test_a_function_is_a_backbone_at_any_width_and_rate():
    backbone = Backbone.from_callable(bands, 8000, 0.03, keywords=["hey you"])
    posteriors, hidden = backbone(CLIP)
    np.testing.assert_allclose(np.column_stack([posteriors, hidden]), np.column_stack(bands(CLIP)), rtol=1e-6)
    assert (backbone.keywords, backbone.hidden_dim, backbone.frames(15)) == (["<HEY_YOU>"], 5, 5)
    assert backbone.engine.batch([CLIP[:0], CLIP[:319], CLIP])[2].tolist() == [0, 0, 66]
    with pytest.raises(InputError, match="Python code"):
        backbone.exportable()


def test_a_function_is_known_by_what_it_gives():
    def made(gain):
        return Backbone.from_callable(lambda samples: map_to_tensors(bands(samples, gain)), 8000, 0.03)

    def map_to_tensors(arrays):
        return [torch.tensor(array, requires_grad=True) for array in arrays]

    first, rounded_otherwise, retrained = made(1.0), made(1.000001), made(1.5)
    assert first.digest == rounded_otherwise.digest != retrained.digest
    assert first.fingerprint == made(1.0).fingerprint != rounded_otherwise.fingerprint


CALLS = itertools.count(1)


@pytest.mark.parametrize(
    ("function", "settings", "cause"),
    [
        (bands, {"frame_seconds": 0.01}, "33.* frames a second, not 100"),
        (bands, {"frame_seconds": 30}, "hertz and seconds"),
        (bands, {"keywords": ["a", "b"]}, "1 output"),
        (lambda x: bands(x)[0], {}, "pair"),
        (lambda x: (bands(x)[0] - 1, bands(x)[1]), {}, "sigmoid"),
        (lambda x: (bands(x)[0], bands(x)[1].T), {}, "shapes"),
        (lambda x: (bands(x)[0], bands(x)[1] * np.inf), {}, "NaN or infinity"),
        (lambda x: bands(x, next(CALLS)), {}, r"eval\(\)"),
    ],
)
def test_a_function_that_would_give_wrong_results_is_refused(function, settings, cause):
    with pytest.raises(InputError, match=cause):
        Backbone.from_callable(function, **{"sample_rate": 8000, "frame_seconds": 0.03, **settings})


def test_a_python_file_is_a_checkpoint(tmp_path):
    source = f"from {__name__} import Backbone, bands\nbackbone = Backbone.from_callable(bands, 8000, 0.03)"
    (path := tmp_path / "mine.py").write_text(source)
    before = load_backbone(path)
    path.write_text(source + "\nunused = 1")
    after = load_backbone(path)
    assert before.digest == after.digest and before.fingerprint != after.fingerprint
    path.write_text("model = 1")
    with pytest.raises(InputError, match=r"mine\.py: defines no backbone"):
        load_backbone(path)


def test_a_layer_file_is_the_same_backbone(checkpoint, tmp_path):
    original, path = load_backbone(checkpoint), tmp_path / "layers.npz"
    engine = original.exportable()
    write_layer_file(path, engine.settings, engine.network.layers, original.keywords)
    backbone = load_backbone(path)
    assert backbone.keywords == kit.KEYWORDS
    np.testing.assert_array_equal(np.hstack(backbone(CLIP)), np.hstack(original(CLIP)))
    np.savez(path, **{**np.load(path), "weight3": np.zeros((1, 2, 2), np.float32)})
    with pytest.raises(InputError, match="layer 3 does not fit"):
        load_backbone(path)
