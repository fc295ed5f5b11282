"""A pool's rows: every statistic of a window side by side, from which each variant takes its columns."""

from collections.abc import Iterable, Mapping

import numpy as np

from wakeheads.compiled.vector import padded
from wakeheads.errors import InputError
from wakeheads.formats.pools import Pool
from wakeheads.heads.features import PAPER_STATISTICS, STATISTICS, Features
from wakeheads.heads.probes import Probe, probe, probes_of

FIRST_LAYOUT = ("mean", "peak", "centre", "max", "std", "early", "middle", "late")  # Of pools that name none.


def pool_statistics(variants: Iterable[str] = ()) -> tuple[str, ...]:
    """The paper's, so that one pool serves all its variants, and any others that these variants need."""
    wanted = {name for variant in variants for name in Features.of(variant).statistics}
    return (*PAPER_STATISTICS, *sorted(wanted - set(PAPER_STATISTICS)))


class RowLayout:
    """Each statistic starts on a whole vector, so that the trainer can read any choice of them in place."""

    def __init__(self, probes: Mapping[str, Probe]) -> None:
        self.probes, self.width = dict(probes), 0
        self.places: dict[str, slice] = {}
        for name, own in probes.items():
            self.places[name] = slice(self.width, self.width + own.size)
            self.width += padded(own.size)
        self._statistics = {name: STATISTICS[name] for name in probes if name in STATISTICS}

    @classmethod
    def of(cls, statistics: Iterable[str], context: int, hidden_dim: int) -> "RowLayout":
        return cls({name: probe(name, STATISTICS[name], context, hidden_dim) for name in statistics})

    @classmethod
    def of_pool(cls, pool: Pool) -> "RowLayout":
        index = pool.index
        if not index.statistics:
            return cls.of(FIRST_LAYOUT, index.context, index.hidden_dim)
        return cls({name: Probe(*stored) for name, stored in index.statistics.items()})

    def rows(self, windows: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """From some parts' `h` and `p`."""
        parts = [np.zeros((0, self.width), np.float32)]
        for h, p in windows:
            rows = np.zeros((len(h), self.width), np.float32)
            for name, place in self.places.items():
                rows[:, place] = self._statistics[name](h, p)
            if not np.isfinite(rows).all():
                name = next(name for name, place in self.places.items() if not np.isfinite(rows[:, place]).all())
                raise InputError(
                    f"the statistic {name} is NaN or infinite for a window; they may hold zeros, so mend it"
                )
            parts.append(rows)
        return np.concatenate(parts)


def pool_columns(pool: Pool, features: Features) -> np.ndarray:
    """Where in the pool's rows these features are, in their own order."""
    layout = RowLayout.of_pool(pool)
    for name, now in probes_of(features, pool.index.hidden_dim).items():
        if name not in layout.probes or not now.matches(layout.probes[name]):
            cause = f"does not hold the statistic {name} as it is now defined"
            raise InputError(f"{pool.source}: {cause}; name a folder of windows, which serves any variant")
    return np.concatenate([np.arange(layout.width)[layout.places[name]] for name in features.statistics])


def pool_peaks(pool: Pool) -> np.ndarray:
    """Each row's posterior."""
    return pool.rows[:, RowLayout.of_pool(pool).places["peak"].start]


def highest_peaks(pool: Pool) -> np.ndarray:
    """Each utterance's highest posterior among its rows."""
    highest = np.zeros(len(pool.index.counts), np.float32)
    np.maximum.at(highest, pool.row_clips(), pool_peaks(pool))
    return highest
