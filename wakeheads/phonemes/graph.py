"""Pronunciations as a CTC trellis in which each distinct phoneme string has exactly one set of alignments."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from wakeheads.backbones.engines.text_keyword import BLANK, Trellis

Words = Sequence[Sequence[Sequence[int]]]  # words[word][variant] is a list of phoneme ids.
Place = tuple[int, tuple[int, ...]]  # A word, and what is left to say of one of its variants.

MAX_NODES = 2**20


class Arc(NamedTuple):
    source: int
    target: int
    phoneme: int


def build_trellis(words: Words) -> Trellis:
    """A blank state for each node of the words' graph, and then a phoneme state for each arc."""
    if not all(len(word) and all(len(variant) and min(variant) > BLANK for variant in word) for word in words):
        raise ValueError("each word needs a pronunciation, each of at least one phoneme id over 0")
    arcs, is_final = _determinise(words)
    labels = [BLANK] * len(is_final) + [arc.phoneme for arc in arcs]
    arriving: list[list[int]] = [[] for _ in is_final]
    for state, arc in enumerate(arcs, len(is_final)):
        arriving[arc.target].append(state)
    # A phoneme follows its node's blank, or directly another phoneme. Equal neighbours need the blank between.
    before_arcs = [[arc.source, *(s for s in arriving[arc.source] if labels[s] != arc.phoneme)] for arc in arcs]
    sources = arriving + before_arcs
    return Trellis(
        labels=np.array(labels, np.int64),
        ends=np.array(is_final + [is_final[arc.target] for arc in arcs]),
        bounds=np.cumsum([0, *map(len, sources)], dtype=np.int64),
        sources=np.array(list(chain.from_iterable(sources)), np.int64),
    )


def _determinise(words: Words) -> tuple[list[Arc], list[bool]]:
    """The arcs, and which nodes may end a string, by the subset construction.

    A node is the set of places that the phonemes so far may have reached.
    """
    end: Place = (len(words), ())
    starts = [[(number, tuple(variant)) for variant in word] for number, word in enumerate(words)] + [[end]]
    nodes = [frozenset(starts[0])]
    numbers, arcs = {nodes[0]: 0}, []
    for source, places in enumerate(nodes):  # It grows as new nodes are found.
        reached: dict[int, set[Place]] = {}
        for word, rest in sorted(places):
            if rest:
                reached.setdefault(rest[0], set()).update([(word, rest[1:])] if len(rest) > 1 else starts[word + 1])
        for phoneme, following in reached.items():
            node = frozenset(following)
            if node not in numbers:
                numbers[node] = len(nodes)
                nodes.append(node)
            arcs.append(Arc(source, numbers[node], phoneme))
        if len(nodes) > MAX_NODES:
            raise ValueError("the pronunciations overlap in too many ways to determinise")
    return arcs, [end in places for places in nodes]
