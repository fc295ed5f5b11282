"""Training on pools: the paper's dev figure, its choice of epoch, and each head's threshold for use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from wakeheads.constants import WINDOW_SHIFT
from wakeheads.errors import InputError
from wakeheads.formats.pools import Pool
from wakeheads.frontend.timing import to_frames
from wakeheads.heads.additions import HeadChoice, loss_or_classifier
from wakeheads.heads.candidates import DEFAULT_GATE
from wakeheads.heads.estimators import CLASSIFIERS, Estimator
from wakeheads.heads.features import Features
from wakeheads.heads.head import Head, Linear
from wakeheads.heads.pools import pool_columns, pool_peaks
from wakeheads.heads.trainer import Descent, Examples, Training
from wakeheads.metrics import Trials, negative_hours, pick_threshold

ROWS_AT_ONCE = 256  # They stay in cache.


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


class _Judged(NamedTuple):
    head: Head
    dev_logits: np.ndarray


def dev_figure(logits: np.ndarray, is_positive: np.ndarray, alarms: float) -> tuple[float, float]:
    """The paper's: the share of positives under the k-th highest negative window, and that threshold."""
    negatives, k = logits[~is_positive], max(1, round(alarms))
    threshold = np.partition(negatives, -k)[-k] if len(negatives) > k else negatives.min() - 1
    return float((logits[is_positive] < threshold).mean()), float(threshold)


class Problem:
    """What all the heads of one keyword share. `dev_seconds` has the length of each utterance of the dev pool."""

    def __init__(
        self, train: LabelledPool, dev: LabelledPool, dev_seconds: np.ndarray, fa_target: float, training: Training
    ) -> None:
        self.pool, self.dev, self.dev_seconds, self.fa_target = train.pool, dev, dev_seconds, fa_target
        self.training = training
        self.examples = Examples(train.pool.rows, train.is_positive, train.pool.rows_by_name(), training)
        self._dev_clips = dev.pool.row_clips()
        self._is_keyword_clip = np.isin(np.arange(len(dev_seconds)), self._dev_clips[dev.is_positive])
        self.dev_hours = negative_hours(dev_seconds, self._is_keyword_clip)

    def train(self, choices: Sequence[HeadChoice], after_epochs: Callable[[int], None] = lambda _: None) -> list[Head]:
        """Heads with one seed and a loss each, or one with a classifier. None affects another's result."""
        training, seed = self.training, choices[0].seed
        columns = [pool_columns(self.pool, self._features(choice)) for choice in choices]
        if choices[0].loss in CLASSIFIERS:
            [choice] = choices
            estimator = self.examples.fit_estimator(CLASSIFIERS[choice.loss], columns[0], seed)
            after_epochs(training.epochs)
            return [self._with_threshold(*self._judged(choice, estimator, training.epochs))]

        losses = [loss_or_classifier(choice.loss) for choice in choices]
        descent = Descent(self.examples, list(zip(columns, losses, strict=True)), seed)
        selected: dict[int, _Judged] = {}
        for epoch in range(1, training.epochs + 1):
            descent.advance()
            if training.select == "best" or epoch == training.epochs:
                for place, classifier in enumerate(descent.classifiers()):
                    judged = self._judged(choices[place], classifier, epoch)
                    if judged.head.record["dev_frr"] < selected.setdefault(place, judged).head.record["dev_frr"]:
                        selected[place] = judged
            after_epochs(1)
        return [self._with_threshold(*judged) for judged in selected.values()]

    def _features(self, choice: HeadChoice) -> Features:
        return Features.of(choice.variant, self.pool.index.context)

    def _dev_logits(self, head: Head) -> np.ndarray:
        rows, columns = self.dev.pool.rows, pool_columns(self.dev.pool, head.known_features())
        parts = np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)
        return np.concatenate([head.logits(part.take(columns, axis=1)) for part in parts])

    def _judged(self, choice: HeadChoice, classifier: Linear | Estimator, epoch: int) -> _Judged:
        args = {**choice._asdict(), **structs.asdict(self.training), "epoch": epoch}
        record = {"loss_type": choice.loss, "select": self.training.select, "args": args}
        index = self.pool.index
        head = Head(classifier, self._features(choice), index.hidden_dim, origin=index.origin, record=record)
        logits = self._dev_logits(head)
        return _Judged(self._with_figures_of(head, logits), logits)

    def with_dev_figures(self, head: Head) -> Head:
        """The head, recording the paper's dev figure at this problem's rate of false alarms."""
        return self._with_figures_of(head, self._dev_logits(head))

    def _with_figures_of(self, head: Head, dev_logits: np.ndarray) -> Head:
        frr, threshold = dev_figure(dev_logits, self.dev.is_positive, self.fa_target * self.dev_hours)
        args = head.record["args"] | {"target_fa": self.fa_target}
        return replace(head, record=head.record | {"dev_frr": frr, "dev_thr": threshold, "args": args})

    def _with_threshold(self, head: Head, dev_logits: np.ndarray) -> Head:
        """From the dev pool's peaks that pass its gate, which are what a detector with that gate would look at."""
        pool, origin = self.dev.pool, self.dev.pool.index.origin
        gate = origin.gate if origin else DEFAULT_GATE
        shift = to_frames(WINDOW_SHIFT, origin.frame_seconds) if origin else WINDOW_SHIFT
        # Where a pool has no times, each peak counts as an alarm of its own.
        times = np.array(pool.index.times) if pool.index.times else np.arange(len(pool.rows)) * shift
        passes = pool_peaks(pool) >= gate
        trials = Trials.from_candidates(
            self._dev_clips[passes],
            times[passes],
            dev_logits[passes],
            is_positive=self._is_keyword_clip,
            seconds=self.dev_seconds,
            window_shift=shift,
        )
        return replace(head, gate=gate).at(pick_threshold(trials, self.fa_target), shift)
