"""The detector that `listen` and `serve` use by default."""

import numpy as np
import pytest

from tests.stream import standins
from wakeheads import Detector
from wakeheads.bundled import bundled


def test_it_hears_the_demos_words_and_its_graph_runs_alone(speech):
    samples, expected = speech
    found = standins.in_chunks(Detector(), samples, 1280)
    assert len(found) >= 0.8 * len(expected) and {hit.keyword for hit in found} == {"<COMPUTER>"}
    standins.assert_graph_fires_with(Detector(), bundled("checkpoints") / "demo/detector.onnx", samples / 32768)


@pytest.mark.parametrize("level", [3, 10, 30, 100, 300])
def test_exact_zeros_before_hiss_or_inside_it_do_not_wake_it(level):
    detector, random = Detector(), np.random.default_rng(level)
    for _ in range(4):
        hiss = random.normal(0, level, 48_000).astype(np.int16)
        after_zeros = np.pad(hiss, (32_000, 0))
        with_dropout = np.insert(hiss, 24_000, np.zeros(3200, np.int16))
        assert not standins.in_chunks(detector, after_zeros, 16_000)
        assert not standins.in_chunks(detector, with_dropout, 16_000)
