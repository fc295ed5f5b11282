from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec import structs
from scipy import stats

from wakeheads.formats.pools import Pool, PoolIndex
from wakeheads.heads.features import VARIANTS, row_width, variant_columns
from wakeheads.heads.trainer import HeadChoice, LabelledPool, Problem, SeedGroup, Training, initial_parameters, shuffle
from wakeheads.stages.train_heads import train_heads

WIDTH = 10
TRAINING = Training(epochs=6, lr=0.02, weight_decay=0.01, batch_size=37)


def random_pool(size, seed):
    random = np.random.default_rng(seed)
    labels = np.where(random.random(size) < 0.3, 0, -1)
    rows = np.zeros((size, row_width(WIDTH)), np.float32)
    used = np.union1d(variant_columns("v3", WIDTH), variant_columns("v1", WIDTH))
    rows[:, used] = random.normal(2, 3, (size, len(used))) + labels[:, None]
    rows[:, variant_columns("anchor", WIDTH)[3]] = 0.7  # A dead channel.
    rows.flags.writeable = False
    index = PoolIndex([f"{i:04}" for i in range(size)], labels.tolist(), [1] * size, WIDTH, 15, None)
    return LabelledPool.of(Pool(Path("pool"), index, rows), 0)


def problem(dev_alarms=3.4, size=150, **changes):
    return Problem(random_pool(size, 0), random_pool(80, 1), dev_alarms, structs.replace(TRAINING, **changes))


def torch_epochs(task, choice):
    """The weights, bias and dev logits after each epoch of a plain torch loop."""
    columns, training = variant_columns(choice.variant, WIDTH), task.training
    x, dev = (torch.tensor(pool.pool.rows[:, columns]).double() for pool in (task.train, task.dev))
    if training.standardize:
        mu, sd = x.mean(0), x.std(0, correction=0) + 1e-8
        x, dev = (x - mu) / sd, (dev - mu) / sd
    is_positive = torch.tensor(task.train.is_positive)
    y, share = is_positive * 2 - 1, is_positive.double().mean()
    weights = torch.where(is_positive, 1 - share, share)
    parameters = torch.tensor(initial_parameters(choice.seed, len(columns))).double().requires_grad_()
    adam = torch.optim.Adam([parameters], training.lr, weight_decay=training.weight_decay)
    for epoch in range(training.epochs):
        for batch in torch.tensor(shuffle(choice.seed, epoch, np.arange(len(x)))).split(training.batch_size):
            margin = y[batch] * (x[batch] @ parameters[:-1] + parameters[-1])
            losses = (1 - margin).clamp(min=0) if choice.loss == "hinge" else torch.nn.functional.softplus(-margin)
            adam.zero_grad()
            ((losses * weights[batch]).sum() / weights[batch].sum()).backward()
            adam.step()
        yield parameters.detach().numpy().copy(), (dev @ parameters[:-1] + parameters[-1]).detach().numpy()


@pytest.mark.parametrize("changes", [{}, {"standardize": False}, {"batch_size": 1024, "epochs": 25}], ids=str)
@pytest.mark.parametrize("loss", ["hinge", "ce"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_follows_torch_adam(variant, loss, changes):
    """With one batch an epoch, this compares every single step."""
    task, choice = problem(**changes), HeadChoice(variant, loss, 3)
    group = SeedGroup(task, [choice])
    for expected, _ in torch_epochs(task, choice):
        group.advance()
        head = group.head(choice)
        np.testing.assert_allclose([*head.weight, head.bias], expected, atol=2e-5)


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
    np.testing.assert_allclose([*head.weight, head.bias], parameters, atol=1e-4)


def test_a_head_is_the_same_whatever_is_trained_beside_it():
    task = problem()
    wanted = [(task, HeadChoice(v, loss, seed)) for v in VARIANTS for loss in ("hinge", "ce") for seed in (1, 2)]
    together = dict(train_heads(wanted, workers=5))
    for place, pair in enumerate(wanted):
        [(_, alone)] = train_heads([pair], workers=1)
        assert (alone.weight.tobytes(), alone.bias) == (together[place].weight.tobytes(), together[place].bias)
    assert len({head.weight.tobytes() for head in together.values()}) == len(wanted)


def test_every_order_is_as_likely():
    orders, counts = np.unique([shuffle(1, epoch, np.arange(4)) for epoch in range(4800)], axis=0, return_counts=True)
    assert (np.sort(orders) == np.arange(4)).all() and len(orders) == 24
    assert stats.chisquare(counts).pvalue > 0.01
