"""Pronunciations as a CTC trellis in which each distinct phoneme string has exactly one set of alignments."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from wakeheads.backbones.engines.text_keyword import BLANK, Trellis
from wakeheads.compiled import kernel

Words = Sequence[Sequence[Sequence[int]]]  # words[word][variant] is a list of phoneme ids.

MAX_CAPACITY = 2**24


class FlatWords(NamedTuple):
    phonemes: np.ndarray
    variant_sizes: np.ndarray
    word_sizes: np.ndarray


def flatten(words: Words) -> FlatWords:
    variants = list(chain.from_iterable(words))
    parts = (list(chain.from_iterable(variants)), list(map(len, variants)), list(map(len, words)))
    if not (all(parts[1]) and all(parts[2])) or min(parts[0], default=1) <= BLANK:
        raise ValueError("each word needs a pronunciation, each of at least one phoneme id over 0")
    return FlatWords(*(np.array(part, np.int64) for part in parts))


def build_trellis(words: FlatWords) -> Trellis:
    capacity = 4 * len(words.phonemes) + 4
    while capacity <= MAX_CAPACITY:
        arcs, is_final = _determinise(*words, capacity)
        if len(is_final):
            return Trellis(*_trellis(arcs, is_final))
        capacity *= 4
    raise ValueError("the pronunciations overlap in too many ways to determinise")


@kernel
def _determinise(
    phonemes: np.ndarray, variant_sizes: np.ndarray, word_sizes: np.ndarray, capacity: int
) -> tuple[np.ndarray, np.ndarray]:
    """Arcs (from, to, phoneme) and final nodes by the subset construction; none if `capacity` is too small.

    A node is the sorted set of places in `phonemes` that may come next, with their count for "the end".
    """
    end = len(phonemes)
    # After place i come the places following[spans[i, 0]:spans[i, 1]].
    following, spans = np.empty(end + len(variant_sizes) + 1, np.int64), np.empty((end, 2), np.int64)
    variant = place = 0
    for size in word_sizes:
        next_word = end + variant + size
        for own in range(variant, variant + size):
            following[end + own] = place
            for i in range(place, place + variant_sizes[own]):
                following[i], spans[i, 0], spans[i, 1] = i + 1, i, i + 1
            place += variant_sizes[own]
            spans[place - 1, 0] = next_word
        variant += size
    following[-1] = end
    group_end = np.empty(len(variant_sizes) + 1, np.int64)  # By the first variant of each word.
    group_end[-1], variant = len(following), 0
    for size in word_sizes:
        group_end[variant], variant = end + variant + size, variant + size
    for i in range(end):
        if spans[i, 0] >= end:
            spans[i, 1] = group_end[spans[i, 0] - end]

    members, bounds = np.empty(capacity + end + 1, np.int64), np.zeros(capacity + 2, np.int64)
    arcs, is_final = np.empty((capacity, 3), np.int64), np.zeros(capacity + 1, np.bool_)
    # Nodes with the same first member are chained, which makes finding a set again cheap.
    newest, older = np.zeros(end + 1, np.int64), np.zeros(capacity + 1, np.int64)
    for i in range(end, group_end[0]):
        members[i - end] = following[i]
    bounds[1], nodes, arc_count, node = group_end[0] - end, 1, 0, 0
    while node < nodes:
        for first in range(bounds[node], bounds[node + 1]):
            if members[first] == end:
                is_final[node] = True
                continue
            phoneme, seen = phonemes[members[first]], False
            for i in range(bounds[node], first):
                seen |= phonemes[members[i]] == phoneme
            if seen:
                continue
            if arc_count == capacity or bounds[nodes] > capacity:
                return arcs[:0], is_final[:0]
            low = high = bounds[nodes]
            for i in range(first, bounds[node + 1]):
                if members[i] < end and phonemes[members[i]] == phoneme:
                    for j in range(spans[members[i], 0], spans[members[i], 1]):
                        at = high
                        while at > low and members[at - 1] > following[j]:
                            at -= 1
                        if at == low or members[at - 1] != following[j]:
                            for k in range(high, at, -1):
                                members[k] = members[k - 1]
                            members[at], high = following[j], high + 1
            target = newest[members[low]]  # No arc leads to node 0, so 0 ends a chain.
            while target:
                same = bounds[target + 1] - bounds[target] == high - low
                for k in range((high - low) * same):
                    same &= members[bounds[target] + k] == members[low + k]
                if same:
                    break
                target = older[target]
            if not target:
                target, nodes = nodes, nodes + 1
                bounds[nodes], older[target], newest[members[low]] = high, newest[members[low]], target
            arcs[arc_count, 0], arcs[arc_count, 1], arcs[arc_count, 2] = node, target, phoneme
            arc_count += 1
        node += 1
    return arcs[:arc_count], is_final[:nodes]


@kernel
def _trellis(arcs: np.ndarray, is_final: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A blank state for each node, shared by all its branches, and then a phoneme state for each arc."""
    nodes, states = len(is_final), len(is_final) + len(arcs)
    newest = np.zeros(nodes, np.int64)
    older = np.zeros(states, np.int64)
    arriving = np.zeros(nodes, np.int64)
    for state in range(nodes, states):
        target = arcs[state - nodes, 1]
        older[state], newest[target] = newest[target], state
        arriving[target] += 1
    size = 2 * len(arcs)
    for arc in arcs:
        size += arriving[arc[0]]
    labels = np.zeros(states, np.int64)
    ends = np.zeros(states, np.bool_)
    bounds = np.zeros(states + 1, np.int64)
    sources, count = np.empty(size, np.int64), 0
    for state in range(states):
        node = state
        if state < nodes:
            ends[state] = is_final[state]
        else:
            node = arcs[state - nodes, 0]
            target = arcs[state - nodes, 1]
            labels[state] = arcs[state - nodes, 2]
            ends[state], sources[count], count = is_final[target], node, count + 1
        before = newest[node]
        while before:
            if arcs[before - nodes, 2] != labels[state]:  # Equal neighbours need the blank between them.
                sources[count], count = before, count + 1
            before = older[before]
        bounds[state + 1] = count
    return labels, ends, bounds, sources[:count]
