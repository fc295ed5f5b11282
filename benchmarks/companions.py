"""The GTC loss against torch's CTC, and 21 warps against one."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import torch

from benchmarks.harness import Bench, Row, measure, require
from benchmarks.inputs import joined_audio
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.frontend.warps import UNWARPED, warp_set
from wakeheads.phonemes import build_trellis, gtc_loss

SYMBOLS = 40


def loss_step(batch: int, frames: int, words: int, variants: int) -> Callable:
    """Forward and backward; with 0 variants, torch's. Each variant of a word is wholly different."""
    random = np.random.default_rng(0)
    graphs = [
        [random.integers(1, SYMBOLS, (3, random.integers(2, 7))).tolist()[: variants or 1] for _ in range(words)]
        for _ in range(batch)
    ]
    logits = torch.tensor(random.normal(size=(batch, frames, SYMBOLS)), dtype=torch.float32, requires_grad=True)
    strings = [list(chain.from_iterable(word[0] for word in graph)) for graph in graphs]
    lengths, targets = torch.full((batch,), frames), torch.tensor(list(chain(*strings)))
    sizes = torch.tensor(list(map(len, strings)))

    trellises = list(map(build_trellis, graphs))  # Made once, as training does and as torch's targets are.

    def run() -> np.ndarray:
        log_probs = logits.log_softmax(2)
        if variants:
            losses = gtc_loss(log_probs, lengths, trellises)
        else:
            losses = torch.nn.functional.ctc_loss(log_probs.transpose(0, 1), targets, lengths, sizes, reduction="none")
        torch.autograd.grad(losses.sum(), logits)
        return losses.detach().numpy()

    return run


def features(clips: np.ndarray, settings: FeatureSettings, warped: bool) -> Callable:
    front_end = FrontEnd(settings, warp_set("kaldi", settings) if warped else [None])
    return lambda: [front_end.batch(list(batch))[0][:99].copy() for batch in np.split(clips, len(clips) // 16)]


def rows(bench: Bench) -> Iterator[Row]:
    for shape in ((32, 500, 16), (4, 100, 4)):
        theirs, one, three = (measure(loss_step, [(*shape, variants)], bench.scaled(30, 2)) for variants in (0, 1, 3))
        gap = np.abs(one.results[0] / theirs.results[0] - 1).max()
        require(gap < 1e-5 and (three.results[0] < one.results[0]).all(), f"the losses differ by {gap}")
        size = "{} utterances of {} frames and {} words".format(*shape)
        yield Row(
            f"GTC on ready graphs, one pronunciation, {size}", "torch's CTC", one, theirs, f"within {gap:.0e}, relative"
        )
        yield Row("The same, three pronunciations", "torch's CTC with one", three, theirs, "a lower loss")
    clips = (joined_audio(bench.lists / "test.list", 480) / np.float32(32768)).reshape(160, -1)
    for settings in (FeatureSettings(), FeatureSettings("mfcc", 40, 40, frame_length=30)):
        one, all_warps = (
            measure(features, [(clips, settings, warped)], bench.scaled(5, 2)) for warped in (False, True)
        )
        require(
            np.array_equal(np.split(all_warps.results[0][0], 21, axis=1)[UNWARPED], one.results[0][0]), "warp 1 differs"
        )
        yield Row(
            f"21 warps of 40 {settings.kind}, one core", "our own, unwarped", all_warps, one, "the same at factor 1"
        )
