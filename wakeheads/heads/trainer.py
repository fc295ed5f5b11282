"""Training a head: standardise the features, weigh each class by the other's share, and follow Adam.

For each batch of each epoch's shuffle, with y = ±1:

    f = (x - mu) / sd @ w + b
    cost = sum(class_weight * loss(y * f)) / sum(class_weight)
    w, b = one step of Adam down the cost's gradient, to which weight_decay * (w, b) is added

`epoch.py` is those three lines compiled, and tests/heads/test_trainer.py holds it to the same in torch.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from wakeheads.compiled.vector import LANES, aligned_floats, pad_columns
from wakeheads.errors import InputError
from wakeheads.heads.additions import loss_or_classifier
from wakeheads.heads.epoch import STATE_ROWS, WEIGHTS, run_epoch
from wakeheads.heads.estimators import Estimator
from wakeheads.heads.features import DEFAULT_CONTEXT, Features
from wakeheads.heads.head import Head, Linear
from wakeheads.heads.losses import Loss
from wakeheads.heads.probes import hidden_dim_of
from wakeheads.heads.slopes import CELLS_PER_UNIT, slope_table

SD_OFFSET = 1e-8
ROWS_AT_ONCE = 512


class Training(Struct, frozen=True, forbid_unknown_fields=True):
    epochs: Annotated[int, Meta(ge=1)] = 300
    lr: Annotated[float, Meta(gt=0, le=1e3)] = 1e-3
    weight_decay: Annotated[float, Meta(ge=0, le=1e3)] = 1e-4
    batch_size: Annotated[int, Meta(ge=1, le=2**40)] = 1024
    select: Literal["last", "best"] = "last"
    standardize: bool = True


def train_head(
    x: np.ndarray,
    is_keyword: np.ndarray,
    loss: str | Loss | Any = "hinge",
    *,
    seed: int = 1,
    epochs: int = 300,
    lr: float = 1e-3,
    weight_decay: float = 1e-4,
    batch_size: int = 1024,
    standardize: bool = True,
    variant: str | None = None,
    context: int = DEFAULT_CONTEXT,
) -> Head:
    """A head for the (n, D) features `x`, of which the rows marked in `is_keyword` are the keyword.

    `loss` is a name in `LOSSES` or `CLASSIFIERS`, a function of the margin, or a scikit-learn-style classifier.
    To save the head for the stages, say which `variant` and `context` gave `x`.
    """
    x, labels = np.asarray(x, np.float32), np.asarray(is_keyword)
    if x.ndim != 2 or labels.shape != x.shape[:1]:
        raise ValueError(f"x and is_keyword must have shapes (n, D) and (n,), not {x.shape} and {labels.shape}")
    if set(np.unique(labels).tolist()) != {0, 1}:
        raise ValueError("is_keyword must hold both True and False, or both 1 and 0, and nothing else")
    if not np.isfinite(x).all():
        raise ValueError("x holds NaN or infinity")
    settings = {"epochs": int(epochs), "lr": float(lr), "weight_decay": float(weight_decay)}
    training = msgspec.convert(settings | {"batch_size": int(batch_size), "standardize": bool(standardize)}, Training)
    features = Features.of(variant, context) if variant else None
    hidden_dim = hidden_dim_of(features, x.shape[1]) if features else 0

    examples = Examples(pad_columns(x), labels.astype(bool), np.arange(len(x)), training)
    columns, method = np.arange(x.shape[1]), loss_or_classifier(loss) if isinstance(loss, str) else loss
    classifier: Linear | Estimator
    if hasattr(method, "fit"):
        classifier = examples.fit_estimator(method, columns, seed)
    else:
        descent = Descent(examples, [(columns, method)], seed)
        for _ in range(epochs):
            descent.advance()
        [classifier] = descent.classifiers()
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    record = {"loss_type": name, "select": "last", "args": {"seed": int(seed), **msgspec.structs.asdict(training)}}
    return Head(classifier, features, hidden_dim, record=record)


class Examples:
    """What all the heads of one keyword learn from. `rows` are whole vectors wide, and are read where they lie.

    `order` lists the rows in a sequence that does not depend on how they are stored.
    """

    def __init__(self, rows: np.ndarray, is_keyword: np.ndarray, order: np.ndarray, training: Training) -> None:
        self.rows, self.is_keyword, self.order, self.training = rows.view(), is_keyword, order, training
        self.rows.flags.writeable = False  # As a mapped pool is, so that one compiled version serves both.
        share = is_keyword.mean()
        self.class_weights = np.array([share, 1 - share], np.float32)  # Of a negative, and of a keyword.
        self.mu, self.sd = np.zeros(rows.shape[1], np.float32), np.ones(rows.shape[1], np.float32)
        if training.standardize:
            mean, std = mean_and_std(rows, order)
            self.mu[:], self.sd[:] = mean, std + SD_OFFSET

    def fit_estimator(self, unfitted: Any, columns: np.ndarray, seed: int) -> Estimator:
        x = self.rows[np.ix_(self.order, columns)]
        return Estimator.fitted(unfitted, x, self.is_keyword[self.order], self.mu[columns], self.sd[columns], seed)


def mean_and_std(rows: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In float64, and a few rows at a time, since a pool may be larger than memory."""
    parts = np.array_split(order, len(order) // ROWS_AT_ONCE + 1)
    mean = sum(rows[part].sum(axis=0, dtype=np.float64) for part in parts) / len(order)
    variance = sum(np.square(rows[part] - mean).sum(axis=0) for part in parts) / len(order)
    return np.asarray(mean), np.sqrt(variance)


def initial_parameters(seed: int, size: int) -> np.ndarray:
    """Weights and then the bias, uniform in ±1/√D."""
    return np.random.default_rng([seed, 0]).uniform(-(size**-0.5), size**-0.5, size + 1).astype(np.float32)


def shuffle(seed: int, epoch: int, items: np.ndarray) -> np.ndarray:
    return np.random.default_rng([seed, epoch + 1]).permutation(items)


class Descent:
    """Adam on several linear heads with one seed, so one shuffle. A head is its columns of the rows, and a loss."""

    def __init__(self, examples: Examples, heads: Sequence[tuple[np.ndarray, Loss]], seed: int) -> None:
        self.examples, self.seed, self.epoch, self._step = examples, seed, 0, 0
        self._columns = [columns for columns, _ in heads]
        # Tables that are alike are kept once, so that they stay in cache.
        tables = [table.tobytes() for _, loss in heads for table in slope_table(loss)]
        distinct = list(dict.fromkeys(tables))
        self._slopes = np.frombuffer(b"".join(distinct), np.float32).reshape(len(distinct), -1, 2)
        self._tables = np.array([distinct.index(table) for table in tables]).reshape(len(heads), 2)

        # The kernel works on whole vectors. The bias weighs one more of them, after the row's own.
        width = len(examples.mu)
        sources: list[int] = []
        bounds, self._places = [0], []
        for columns in self._columns:
            vectors, lanes = np.divmod(np.append(columns, width), LANES)
            is_new = np.append(True, np.diff(vectors) != 0)
            self._places.append((len(sources) + np.cumsum(is_new) - 1) * LANES + lanes)
            sources += vectors[is_new].tolist()
            bounds.append(len(sources))
        used, self._sources = np.unique(sources, return_inverse=True)
        self._used, self._bounds = used[:-1] * LANES, np.array(bounds)
        self._scale = np.isin(np.arange(width), np.concatenate(self._columns)) / examples.sd

        self._state = aligned_floats(STATE_ROWS * len(sources) * LANES).reshape(STATE_ROWS, -1)
        self._state[:] = 0
        for places in self._places:
            self._state[WEIGHTS, places] = initial_parameters(seed, len(places) - 1)

    def advance(self) -> None:
        """One more epoch."""
        examples, training = self.examples, self.examples.training
        order = shuffle(self.seed, self.epoch, examples.order)
        self._step = run_epoch(
            rows=examples.rows,
            order=order,
            labels=examples.is_keyword[order],
            class_weights=examples.class_weights,
            mu=examples.mu,
            scale=self._scale,
            used=self._used,
            sources=self._sources,
            bounds=self._bounds,
            slopes=self._slopes,
            tables=self._tables,
            cells_per_unit=CELLS_PER_UNIT,
            state=self._state,
            step=self._step,
            batch_size=training.batch_size,
            lr=training.lr,
            decay=training.weight_decay,
        )
        self.epoch += 1

    def classifiers(self) -> list[Linear]:
        """The heads as they are now."""
        if not np.isfinite(self._state).all():
            raise InputError("training diverged; lower the learning rate")
        weights, mu, sd = self._state[WEIGHTS], self.examples.mu, self.examples.sd
        return [
            Linear(weights[places[:-1]], float(weights[places[-1]]), mu[columns], sd[columns])
            for places, columns in zip(self._places, self._columns, strict=True)
        ]
