"""Training the paper's heads on a pool of feature rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct, structs

from wakeheads.compiled import kernel
from wakeheads.compiled.vector import LANES, aligned_floats
from wakeheads.errors import InputError
from wakeheads.formats.pools import Pool
from wakeheads.heads.epoch import LOSSES, STATE_ROWS, WEIGHTS, run_epoch
from wakeheads.heads.features import column_span, variant_columns
from wakeheads.heads.head import Head, HeadStack

SD_OFFSET = 1e-8


class Training(Struct, frozen=True, forbid_unknown_fields=True):
    epochs: Annotated[int, Meta(ge=1)] = 300
    lr: Annotated[float, Meta(gt=0, le=1e3)] = 1e-3
    weight_decay: Annotated[float, Meta(ge=0, le=1e3)] = 1e-4
    batch_size: Annotated[int, Meta(ge=1, le=2**40)] = 1024
    select: Literal["last", "best"] = "last"
    standardize: bool = True


class HeadChoice(NamedTuple):
    variant: str
    loss: str
    seed: int


@dataclass(frozen=True)
class LabelledPool:
    pool: Pool
    is_positive: np.ndarray

    @classmethod
    def of(cls, pool: Pool, pos_label: int) -> "LabelledPool":
        is_positive = pool.row_labels() == pos_label
        if is_positive.all() or not is_positive.any():
            found = f"{is_positive.sum()} windows with label {pos_label} and {(~is_positive).sum()} others"
            raise InputError(f"{pool.source}: has {found}; a pool needs both classes, so check the keyword")
        return cls(pool, is_positive)


class Problem:
    """What all the heads of one keyword share. `dev_alarms` is the FA/h target times dev's hours."""

    def __init__(self, train: LabelledPool, dev: LabelledPool, dev_alarms: float, training: Training) -> None:
        self.train, self.dev, self.training = train, dev, training
        self.dev_rank = max(1, round(dev_alarms))
        row_order = train.pool.rows_by_name()
        self.entries = 2 * row_order + train.is_positive[row_order]
        share = train.is_positive.mean()
        self.class_weights = np.array([share, 1 - share], np.float32)
        width = train.pool.rows.shape[1]
        self.mu, self.sd = np.zeros(width, np.float32), np.ones(width, np.float32)
        if training.standardize:
            mean, std = mean_and_std(train.pool.rows, row_order)
            self.mu[:], self.sd[:] = mean, std + SD_OFFSET
        self.scaling = aligned_floats(2 * (width + LANES)).reshape(2, -1)
        self.scaling[:] = np.pad([self.mu, 1 / self.sd], ((0, 0), (0, LANES)), constant_values=1)

    def dev_figure(self, logits: np.ndarray) -> tuple[float, float]:
        """The share of dev positives under the k-th highest negative window, and that threshold."""
        negatives, k = logits[~self.dev.is_positive], self.dev_rank
        threshold = np.partition(negatives, -k)[-k] if len(negatives) > k else negatives.min() - 1
        return float((logits[self.dev.is_positive] < threshold).mean()), float(threshold)


def initial_parameters(seed: int, size: int) -> np.ndarray:
    """Weights and then the bias."""
    return np.random.default_rng([seed, 0]).uniform(-(size**-0.5), size**-0.5, size + 1).astype(np.float32)


def shuffle(seed: int, epoch: int, items: np.ndarray) -> np.ndarray:
    """A copy in an order that depends only on their number. NumPy's own would take a tenth of an epoch."""
    return _fisher_yates(items, np.random.default_rng([seed, epoch + 1]).random(len(items)))


@kernel
def _fisher_yates(items: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    out = np.empty_like(items)
    for i in range(len(items)):
        place = np.uint64(uniform[i] * (i + 1))
        out[i] = out[place]
        out[place] = items[i]
    return out


class SeedGroup:
    """Heads with one seed, so one shuffle. None affects another's result."""

    def __init__(self, problem: Problem, choices: Sequence[HeadChoice]) -> None:
        self.problem, self.choices, self.epoch, self.step = problem, choices, 0, 0
        self.index, self.width = problem.train.pool.index, len(problem.mu)
        variants = list(dict.fromkeys(choice.variant for choice in choices))
        self.columns = {variant: variant_columns(variant, self.index.hidden_dim) for variant in variants}
        self.spans = np.array([column_span(columns) for columns in self.columns.values()])
        shape = (len(variants), len(LOSSES), STATE_ROWS, self.width + LANES)
        self.states = aligned_floats(math.prod(shape)).reshape(shape)
        self.states[:] = 0
        for state, columns in zip(self.states, self.columns.values(), strict=True):
            state[:, WEIGHTS, np.append(columns, self.width)] = initial_parameters(choices[0].seed, len(columns))
        self.selected: list[Head] = []

    def advance(self) -> None:
        """One more epoch. After the last, `selected` holds the finished heads."""
        problem, training = self.problem, self.problem.training
        order = shuffle(self.choices[0].seed, self.epoch, problem.entries)
        data = (problem.train.pool.rows, order, problem.class_weights, problem.scaling)
        rates = (training.batch_size, training.lr, training.weight_decay)
        self.step, self.epoch = run_epoch(*data, self.spans, self.states, self.step, *rates), self.epoch + 1
        if training.select == "best" or self.epoch == training.epochs:
            self._select()

    def _select(self) -> None:
        if not np.isfinite(self.states).all():
            raise InputError(f"{self.problem.train.pool.source}: training diverged; lower the learning rate")
        heads = list(map(self.head, self.choices))
        for i, logits in enumerate(HeadStack(heads).logits(self.problem.dev.pool.rows)):
            frr, threshold = self.problem.dev_figure(logits)
            if i == len(self.selected) or frr < self.selected[i].record["dev_frr"]:
                record = {**heads[i].record, "dev_frr": frr, "dev_thr": threshold}
                self.selected[i : i + 1] = [replace(heads[i], record=record)]

    def head(self, choice: HeadChoice) -> Head:
        """As it is now, without a dev figure."""
        problem, columns = self.problem, self.columns[choice.variant]
        weights = self.states[list(self.columns).index(choice.variant), LOSSES.index(choice.loss), WEIGHTS]
        args = {**choice._asdict(), **structs.asdict(problem.training), "epoch": self.epoch}
        record = {"loss_type": choice.loss, "select": problem.training.select, "args": args}
        parameters = (weights[columns], float(weights[self.width]), problem.mu[columns], problem.sd[columns])
        return Head(choice.variant, self.index.context, self.index.hidden_dim, *parameters, self.index.origin, record)


@kernel
def mean_and_std(rows: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One pass in float64, about the first row, so that a constant column has a std of exactly 0."""
    count, width, first = len(order), rows.shape[1], rows[order[0]]
    mean, std = np.zeros(width), np.zeros(width)
    for row in order:
        for i in range(width):
            offset = np.float64(rows[row, i]) - first[i]
            mean[i] += offset
            std[i] += offset * offset
    for i in range(width):
        std[i] = np.sqrt(max(std[i] / count - (mean[i] / count) ** 2, 0))
        mean[i] = mean[i] / count + first[i]
    return mean, std
