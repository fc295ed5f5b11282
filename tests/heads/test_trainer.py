from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec import structs

import wakeheads as wh
from wakeheads.formats.pools import Pool, PoolIndex
from wakeheads.heads import LOSSES, PAPER_VARIANTS, Features, HeadChoice, extended
from wakeheads.heads.pools import RowLayout, pool_columns, pool_statistics
from wakeheads.heads.problem import LabelledPool, Problem
from wakeheads.heads.trainer import Descent, Training, initial_parameters, shuffle
from wakeheads.stages.train_heads import train_heads

WIDTH = 10
TRAINING = Training(epochs=6, lr=0.02, weight_decay=0.01, batch_size=37)
TORCH_LOSSES = {
    "hinge": lambda m, y: (1 - m).clamp(min=0),
    "ce": lambda m, y: torch.nn.functional.softplus(-m),
    "focal": lambda m, y: (0.5 + 0.25 * y) * torch.sigmoid(-m) ** 2 * torch.nn.functional.softplus(-m),
    "squared": lambda m, y: (1 - m).clamp(min=0) ** 2,
}


@pytest.fixture(autouse=True)
def more_losses():
    with extended([]):
        wh.add_loss("focal", lambda m, y: (0.5 + 0.25 * y) * np.log1p(np.exp(-m)) / (1 + np.exp(m)) ** 2)
        wh.add_loss("squared", lambda m: np.maximum(0, 1 - m) ** 2)
        yield


def random_pool(size, seed, variants=()):
    random, layout = np.random.default_rng(seed), RowLayout.of(pool_statistics(variants), 15, WIDTH)
    labels = np.where(random.random(size) < 0.3, 0, -1)
    rows = np.zeros((size, layout.width), np.float32)
    for place in layout.places.values():
        rows[:, place] = random.normal(2, 3, rows[:, place].shape) + labels[:, None]
    rows[:, layout.places["centre"].start + 3] = 0.7  # A dead channel.
    index = PoolIndex([f"{i:04}" for i in range(size)], labels.tolist(), [1] * size, WIDTH, 15, None, layout.probes)
    return LabelledPool.of(Pool(Path("pool"), index, rows), 0)


def problem(dev_alarms=3.4, variants=(), **changes):
    train, dev = random_pool(150, 0, variants), random_pool(80, 1, variants)
    an_hour_of_negatives = np.full(80, 3600 / (~dev.is_positive).sum())
    return Problem(train, dev, an_hour_of_negatives, dev_alarms, structs.replace(TRAINING, **changes))


def torch_epochs(task, choice):
    """The weights, bias and dev logits after each epoch of a plain torch loop."""
    columns, training = pool_columns(task.pool, Features.of(choice.variant)), task.training
    x, dev = (torch.tensor(pool.rows[:, columns]).double() for pool in (task.pool, task.dev.pool))
    if training.standardize:
        mu, sd = x.mean(0), x.std(0, correction=0) + 1e-8
        x, dev = (x - mu) / sd, (dev - mu) / sd
    is_positive = torch.tensor(task.examples.is_keyword)
    y, share = is_positive * 2 - 1, is_positive.double().mean()
    weights = torch.where(is_positive, 1 - share, share)
    parameters = torch.tensor(initial_parameters(choice.seed, len(columns))).double().requires_grad_()
    adam = torch.optim.Adam([parameters], training.lr, weight_decay=training.weight_decay)
    for epoch in range(training.epochs):
        for batch in torch.tensor(shuffle(choice.seed, epoch, np.arange(len(x)))).split(training.batch_size):
            losses = TORCH_LOSSES[choice.loss](y[batch] * (x[batch] @ parameters[:-1] + parameters[-1]), y[batch])
            adam.zero_grad()
            ((losses * weights[batch]).sum() / weights[batch].sum()).backward()
            adam.step()
        yield parameters.detach().numpy().copy(), (dev @ parameters[:-1] + parameters[-1]).detach().numpy()


@pytest.mark.parametrize("changes", [{}, {"standardize": False}, {"batch_size": 1024, "epochs": 25}], ids=str)
@pytest.mark.parametrize("loss", TORCH_LOSSES)
@pytest.mark.parametrize("variant", PAPER_VARIANTS)
def test_follows_torch_adam(variant, loss, changes):
    """With one batch an epoch, this compares every single step."""
    task, choice = problem(**changes), HeadChoice(variant, loss, 3)
    descent = Descent(task.examples, [(pool_columns(task.pool, Features.of(variant)), LOSSES[loss])], choice.seed)
    for expected, _ in torch_epochs(task, choice):
        descent.advance()
        [linear] = descent.classifiers()
        np.testing.assert_allclose([*linear.weight, linear.bias], expected, atol=2e-5)


@pytest.mark.parametrize("dev_alarms", [0.2, 3.4, 500])
@pytest.mark.parametrize("select", ["last", "best"])
def test_selection_and_dev_figure(select, dev_alarms):
    task, choice, epochs = problem(dev_alarms, select=select, lr=0.2), HeadChoice("v2", "ce", 1), []
    for parameters, logits in torch_epochs(task, choice):
        negatives, k = sorted(logits[~task.dev.is_positive], reverse=True), max(1, round(dev_alarms))
        threshold = negatives[k - 1] if len(negatives) > k else negatives[-1] - 1
        epochs.append(((logits[task.dev.is_positive] < threshold).mean(), threshold, parameters))
    frr, threshold, parameters = epochs[-1] if select == "last" else min(epochs, key=lambda epoch: epoch[0])
    [(_, head)] = train_heads([(task, choice)])
    assert (head.record["dev_frr"], head.record["dev_thr"]) == pytest.approx((frr, threshold), abs=1e-3)
    np.testing.assert_allclose([*head.linear().weight, head.linear().bias], parameters, atol=1e-4)


def parameters_of(head):
    linear = head.linear()
    return (*linear.weight, linear.bias, *linear.mu, *linear.sd)


def test_a_head_is_the_same_whatever_is_trained_beside_it_or_stored_in_its_pool():
    wh.add_statistic("min", lambda h, p: h.min(axis=1))
    wh.add_variant("mine", ["min", "mean"])
    plain, wider = problem(), problem(variants=["mine"])
    choices = [HeadChoice(v, loss, seed) for v in ("mine", *PAPER_VARIANTS) for loss in LOSSES for seed in (1, 2)]
    together = dict(train_heads([(wider, choice) for choice in choices], workers=5))
    for place, choice in enumerate(choices):
        [(_, alone)] = train_heads([(wider if choice.variant == "mine" else plain, choice)], workers=1)
        assert parameters_of(alone) == parameters_of(together[place])
    assert len({parameters_of(head) for head in together.values()}) == len(choices)


def test_training_on_arrays_is_the_stages_training():
    task = problem()
    [(_, expected)] = train_heads([(task, HeadChoice("v3", "ce", 2))])
    x = task.pool.rows[:, pool_columns(task.pool, expected.features)]
    head = wh.train_head(x, task.examples.is_keyword, "ce", seed=2, epochs=6, lr=0.02, weight_decay=0.01, batch_size=37)
    np.testing.assert_allclose(head(x), expected(x), atol=1e-5)


def test_the_trainer_follows_the_definition_of_a_loss(monkeypatch):
    """The compiled code holds no loss of its own, which an edit to losses.py would miss."""
    task = problem()
    [(_, squared)] = train_heads([(task, HeadChoice("v1", "squared", 1))])
    monkeypatch.setitem(LOSSES, "hinge", LOSSES["squared"])
    [(_, edited)] = train_heads([(task, HeadChoice("v1", "hinge", 1))])
    assert parameters_of(edited) == parameters_of(squared)
