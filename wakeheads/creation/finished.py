"""Keywords' heads as a detector file, and back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wakeheads.backbones.backbone import Backbone
from wakeheads.creation.heads import REST_FRAMES, Heads, Learnt
from wakeheads.creation.networks import AlwaysOn
from wakeheads.data.keywords import canonical
from wakeheads.heads.verifier.excerpts import STEPS
from wakeheads.heads.verifier.steps_head import StepsHead
from wakeheads.metrics import Tail
from wakeheads.stream.contents import DetectorFile, KeywordHead, Peaks, VerifierHead, Veto

DECIMALS = 6


@dataclass(frozen=True)
class Finished:
    """One keyword. `keyword_means` are its mean windows: the proposer's, and the verifier's if it has one."""

    phrase: str
    heads: Heads
    threshold: float
    tail: Tail
    keyword_means: Sequence[np.ndarray]

    @classmethod
    def of(cls, phrase: str, learnt: Learnt, fa_target: float) -> "Finished":
        return cls(phrase, learnt.heads, learnt.tail.logit_at(fa_target), learnt.tail, learnt.keyword_means)


def as_detector(keywords: Sequence[Finished], encoder: AlwaysOn, verifier: bytes | None) -> DetectorFile:
    layers = encoder.with_heads([keyword.heads.proposer for keyword in keywords])
    engine = Backbone.from_layers(encoder.settings, layers).exportable()
    return DetectorFile(engine, tuple(map(_stored, keywords, range(len(keywords)))), verifier)


def keywords_of(file: DetectorFile, encoder: AlwaysOn) -> list[Finished] | None:
    """None unless `as_detector` made the file, with this encoder."""
    proposers = encoder.heads_of(file.engine.network.layers)
    if proposers is None:
        return None
    keywords = []
    for head in file.heads:
        if not (isinstance(head.proposer, Peaks) and head.tail and head.keyword_means):
            return None
        proposer, verifier, proposer_weight, vetoes = proposers[head.column], None, 1.0, []
        means = [np.array(head.keyword_means[0], np.float32).reshape(-1, proposer.weight.shape[1])]
        if head.verifier:
            means.append(np.array(head.keyword_means[1], np.float32).reshape(len(means[0]), -1))
            weights = np.array(head.verifier.weight, np.float32).reshape(-1, STEPS, means[1].shape[1])
            verifier = StepsHead(weights[0, -len(means[1]) :], head.verifier.bias, shifts=len(weights))
            proposer_weight = head.verifier.proposer_weight
            for veto in head.verifier.vetoes:
                weight = np.array(veto.weight, np.float32).reshape(verifier.weight.shape)
                vetoes.append(StepsHead(weight, veto.bias, verifier.shifts))
        proposer = StepsHead(proposer.weight[-len(means[0]) :], proposer.bias)
        heads = Heads(proposer, head.proposer.gate, verifier, proposer_weight, vetoes)
        keywords.append(Finished(head.name, heads, head.threshold, head.tail, means))
    return keywords


def _stored(keyword: Finished, column: int) -> KeywordHead:
    heads, verifier = keyword.heads, None
    if heads.verifier:
        weight = heads.verifier.shifted_weights(STEPS)
        vetoes = [Veto(_as_list(veto.weight), veto.bias, stride=veto.weight.shape[1]) for veto in heads.vetoes]
        verifier = VerifierHead(_as_list(weight), heads.verifier.bias, heads.proposer_weight, vetoes=vetoes)
    return KeywordHead(
        name=keyword.phrase,
        keyword=str(canonical(f"<{keyword.phrase}>")),
        column=column,
        proposer=heads.peaks,
        verifier=verifier,
        threshold=keyword.threshold,
        window_shift=REST_FRAMES,
        tail=keyword.tail,
        keyword_means=[_as_list(mean) for mean in keyword.keyword_means],
    )


def _as_list(values: np.ndarray) -> list[float]:
    """Rounded, as the file spells out every digit."""
    return values.astype(np.float64).round(DECIMALS).ravel().tolist()
