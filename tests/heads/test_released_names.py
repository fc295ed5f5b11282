"""The Python that the docs of 0.1.0 show."""

import numpy as np
import torch

from tests import kit


def test_the_detector():
    from wakeheads import Detector

    detector = Detector(str(kit.ROOT / "checkpoints/demo/detector.onnx"))
    silence = np.zeros(detector.sample_rate, np.int16)
    assert detector.process(silence) == detector.process(silence.tobytes()) == detector.flush() == []


def test_warped_features():
    from wakeheads.frontend.features import FrontEnd
    from wakeheads.frontend.settings import FeatureSettings
    from wakeheads.frontend.warps import warp_set

    settings, samples = FeatureSettings(), kit.sound(np.random.default_rng(0), 1)
    for kind in ("kaldi", "htk"):
        assert FrontEnd(settings, warp_set(kind, settings))(samples).shape == (98, 21 * 40)


def test_a_command_classifier():
    from wakeheads.commands import build_classifier

    assert isinstance(build_classifier("tc-resnet8", 12), torch.nn.Module)


def test_the_gtc_loss():
    from wakeheads.phonemes import gtc_loss

    log_probs = torch.full((1, 1, 4), 0.25).log()
    losses = gtc_loss(log_probs, torch.tensor([1]), [[[[1], [2]]]])  # One word, said as either of two phonemes.
    torch.testing.assert_close(losses, -torch.tensor([0.5]).log())
