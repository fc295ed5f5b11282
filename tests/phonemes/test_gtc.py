from itertools import chain, product

import numpy as np
import pytest
import torch
from rapidfuzz.distance import Levenshtein

from wakeheads.backbones.engines.text_keyword import TextKeywords
from wakeheads.phonemes import gtc_loss
from wakeheads.phonemes.graph import build_trellis
from wakeheads.phonemes.scoring import distance_to_graph

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def strings(words):
    return sorted({tuple(chain.from_iterable(choice)) for choice in product(*words)})


def random_words(random, symbols=3):
    """Few symbols, so that repeats, duplicates and shared prefixes are common."""
    return [
        [random.integers(1, symbols, random.integers(1, 4)).tolist() for _ in range(random.integers(1, 4))]
        for _ in range(random.integers(0, 5))
    ]


def sum_of_ctc(log_probs, words):
    targets = (
        torch.tensor(string, dtype=torch.long)
        for string in strings(words)
        if len(string) + (np.diff(string) == 0).sum() <= len(log_probs)
    )
    losses = [torch.nn.functional.ctc_loss(log_probs, y, [len(log_probs)], [len(y)], reduction="sum") for y in targets]
    return -torch.logsumexp(-torch.stack(losses), 0) if losses else log_probs.new_tensor(torch.inf)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(25))
def test_value_and_gradient_are_the_sum_of_ctc_over_distinct_strings(seed, device):
    random = np.random.default_rng(seed)
    graphs = [random_words(random, 3 + seed % 2) for _ in range(4)] + [[[[1], [1, 2]], [[2, 3], [3]]]]
    lengths = random.integers(3, 15, 5)
    logits = torch.tensor(random.normal(0, random.choice([1, 5, 150]), (5, 14, 4)), device=device, requires_grad=True)
    ours = gtc_loss(logits.log_softmax(2), lengths, graphs)
    theirs = torch.stack([sum_of_ctc(logits[b, : lengths[b]].log_softmax(1), graphs[b]) for b in range(5)])
    torch.testing.assert_close(ours, theirs)
    weights = torch.arange(1, 6, device=device)
    gradients = [torch.autograd.grad((losses * weights)[theirs.isfinite()].sum(), logits) for losses in (ours, theirs)]
    torch.testing.assert_close(*gradients)


def test_a_long_unlikely_utterance_does_not_underflow():
    torch.manual_seed(0)
    logits, target = torch.randn(1, 1500, 40).double(), torch.randint(1, 40, (400,))
    logits[:, :, 0] += 12
    log_probs = logits.requires_grad_().log_softmax(2)
    ours, theirs = gtc_loss(log_probs, [1500], [[[target.tolist()]]])[0], sum_of_ctc(log_probs[0], [[target.tolist()]])
    assert ours > 2000
    torch.testing.assert_close(
        *((loss, torch.autograd.grad(loss, logits, retain_graph=True)) for loss in (ours, theirs))
    )


def test_an_utterance_too_short_for_every_path_spoils_nothing():
    logits = torch.randn(3, 4, 3, requires_grad=True)
    losses = gtc_loss(logits.log_softmax(2), [2, 4, 0], [[[[1, 1]]]] * 3)
    losses.sum().backward()
    assert losses.isinf().tolist() == [True, False, True]
    assert logits.grad.isfinite().all() and logits.grad.abs().sum((1, 2)).bool().tolist() == [False, True, False]


def test_the_trellis_grows_with_the_graph_and_not_with_its_strings():
    def size(words):
        return len(build_trellis([[[1], [1, 2], [3, 2]], [[2, 4], [4], [4, 1]]] * words).sources)

    assert size(400) < 10.5 * size(40)


@pytest.mark.parametrize("words", [[[]], [[[]]], [[[0]]], [[[3]]]])
def test_bad_pronunciations_are_refused(words):
    with pytest.raises(ValueError, match="phoneme id"):
        gtc_loss(torch.zeros(1, 5, 3), [5], [words])


@pytest.mark.parametrize("seed", range(20))
def test_distance_to_the_nearest_string(seed):
    random = np.random.default_rng(seed)
    words = [[tuple(map(str, variant)) for variant in word] for word in random_words(random, 5)]
    heard = tuple(map(str, random.integers(1, 5, random.integers(9))))
    assert distance_to_graph(heard, words) == min(Levenshtein.distance(heard, string) for string in strings(words))


@pytest.mark.parametrize("seed", range(5))
def test_keyword_score_is_the_best_path_from_any_start(seed):
    random, words = np.random.default_rng(seed), [[[1, 1], [2, 1]], [[2]]]
    logits = random.normal(0, 2, (7, 3)).astype(np.float32)
    log_probs, expected = torch.tensor(logits).log_softmax(1).numpy(), np.zeros(7)
    for end in range(7):
        for start in range(end + 1):
            for path in product(range(3), repeat=end + 1 - start):
                spelled = tuple(s for s, before in zip(path, (0, *path), strict=False) if s and s != before)
                if path[-1] and spelled in strings(words):
                    expected[end] = max(expected[end], np.exp(log_probs[range(start, end + 1), path].sum() / 3))
    keywords = TextKeywords([build_trellis(words)])
    twice = keywords(np.concatenate([logits, logits]), np.array([7, 7]), keywords.new_state())
    np.testing.assert_allclose(twice[:, 0], np.tile(expected, 2), atol=1e-6)
