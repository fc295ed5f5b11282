"""What the training loop asks of its data."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from wakeheads.training.processes import Processes

# A batch of long clips is split, so that memory follows the batch size and not the clips' length.
SECONDS_PER_EXAMPLE, ALWAYS_FITS_SECONDS = 5, 120


@dataclass(frozen=True)
class Epoch:
    """One pass over a source. The dev pass is always number 0, so that it hears the same each time.

    `map` runs a function over the parts of a batch, on several threads if there are cores for them.
    """

    number: int
    is_last: bool
    is_training: bool
    seed: int
    batch_size: int
    processes: Processes
    map: Callable[[Callable, Iterable], Iterator] = map

    def shares(self, examples: int | np.ndarray, seconds: np.ndarray | None = None) -> list[np.ndarray]:
        """This process's part of each batch of the examples: their numbers, or how many there are.

        `seconds` has their lengths, by number. In training they are shuffled, and every process gets
        some of every batch.
        """
        order = np.arange(examples) if isinstance(examples, int) else examples
        if self.is_training:
            order = np.random.default_rng([self.seed, self.number]).permutation(order)
        size = self.processes.size
        batches = self._split(order, len(order) / (self.batch_size * size))
        if seconds is not None:
            most = max(self.batch_size * SECONDS_PER_EXAMPLE, ALWAYS_FITS_SECONDS) * size
            batches = [part for batch in batches for part in self._split(batch, seconds[batch].sum() / most)]
        shares = (batch[self.processes.rank :: size] for batch in batches)
        return [share for share in shares if len(share)]

    def _split(self, examples: np.ndarray, parts: float) -> list[np.ndarray]:
        most = len(examples) // self.processes.size
        return np.array_split(examples, max(min(math.ceil(parts), most), 1))


class BatchSource(Protocol):
    """A batch may be of any type; only the loss looks inside it."""

    @property
    def seconds(self) -> float:
        """The audio in one epoch, for reporting speed."""

    @property
    def last_epoch_differs(self) -> bool:
        """If so, a finished training cannot be given more epochs."""

    def fingerprint(self) -> str:
        """Changes with the data. A folder resumes only with the same."""

    def batches(self, epoch: Epoch) -> Sequence[Callable[[], Any]]:
        """For each of this process's batches, a function that makes it, perhaps ahead of time on another thread.

        For an exact resume, its randomness must follow from the epoch and the batch's place alone.
        """
