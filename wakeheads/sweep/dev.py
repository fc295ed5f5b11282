"""Each system's false alarms on dev against its threshold, from which any budget's threshold is read.

Only negatives raise false alarms, and the dev pools hold a peak of each. So the second pass over dev takes only
those that reach a gate, and for the baseline the highest. The keyword clips are added only for a fitted head, whose
file records its dev FRR.
"""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from wakeheads.backbones.backbone import Backbone
from wakeheads.data.keywords import Keyword
from wakeheads.data.lists import DataList
from wakeheads.formats.pools import Pool
from wakeheads.formats.scores import ONE
from wakeheads.heads import Head
from wakeheads.heads.pools import highest_peaks
from wakeheads.metrics import Tail, estimate_tail, to_logits
from wakeheads.metrics.thresholds import DEEPEST_ALARMS
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.evaluate import Truth
from wakeheads.stages.score import ScoreFile, score_arrays


class OnDev(msgspec.Struct):
    """`keyword_logits` has the highest logit of each keyword clip, or None where it has no candidate."""

    tail: Tail
    keyword_logits: list[float | None] = []

    def frr(self, threshold: float) -> float:
        return sum(logit is None or logit < threshold for logit in self.keyword_logits) / len(self.keyword_logits)


def score_on_dev(
    backbone: Backbone,
    dev: DataList,
    pools: Mapping[Keyword, Pool],
    systems: Sequence[tuple[Keyword, Head | None]],
    window_shift: int,
    options: PassOptions,
    with_keywords: bool,
) -> list[OnDev]:
    """`dev` holds the pools' utterances, in their order. A system is a keyword and its head, if any."""
    truths = {keyword: Truth.of(dev, keyword) for keyword in pools}
    is_needed = np.zeros(len(dev), bool)
    for keyword, pool in pools.items():
        is_positive = truths[keyword].is_positive
        negatives = np.flatnonzero(~is_positive)
        peaks = highest_peaks(pool)[negatives]
        # Over its own gate, a pool holds inner peaks only, so a clip's highest frame may be higher than it says.
        assert pool.index.origin
        gate = min([pool.index.origin.gate, *(head.gate for own, head in systems if head and own == keyword)])
        is_needed[negatives[peaks >= np.float32(gate)]] = True
        is_needed[negatives[np.argsort(-peaks, kind="stable")[: DEEPEST_ALARMS + 1]]] = True
        if with_keywords:
            is_needed |= is_positive

    places = np.flatnonzero(is_needed)
    needed = DataList(dev.path, [dev.utterances[place] for place in places])
    found, _ = score_arrays(backbone, needed, [ScoreFile(None, keyword, head) for keyword, head in systems], options)
    results = []
    for (keyword, head), candidates in zip(systems, found, strict=True):
        truth, clips = truths[keyword], places[candidates.clips]
        # The baseline has no logits but those of its score file, as in `compare`.
        logits = candidates.logits if head else to_logits(candidates.millionths / ONE)
        tail = estimate_tail(truth.trials(clips, candidates.frames, logits, window_shift))
        highest = np.full(len(dev), -np.inf)  # JSON writes that as null.
        np.maximum.at(highest, clips, logits)
        results.append(OnDev(tail, highest[truth.is_positive].tolist() if with_keywords else []))
    return results
