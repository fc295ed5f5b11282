"""Table 2's 48 heads on 180,000 windows a keyword, against a torch loop for each head."""

import tempfile
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import CORES, Bench, Row, measure, require
from wakeheads.formats.pools import Pool, PoolIndex, map_rows
from wakeheads.heads import Features, HeadChoice
from wakeheads.heads.pools import RowLayout, pool_columns, pool_statistics
from wakeheads.heads.problem import LabelledPool, Problem
from wakeheads.heads.trainer import Training, initial_parameters, shuffle
from wakeheads.stages.train_heads import train_heads

WINDOWS, WIDTH, EPOCHS, TIMED_EPOCHS, PEER_EPOCHS = 180_000, 64, 300, 30, 3
KINDS = list(product(["v1", "v2", "v2.5", "v3"], ["hinge", "ce"]))


def random_pool(size: int, seed: int) -> LabelledPool:
    random = np.random.default_rng(seed)
    labels, layout = np.where(random.random(size) < 0.12, 0, -1), RowLayout.of(pool_statistics(), 15, WIDTH)
    rows = random.random((size, layout.width), np.float32)
    rows += 0.1 * labels[:, None].astype(np.float32)
    with tempfile.TemporaryFile() as file:  # Mapped from the page cache, as a sweep's pools are.
        file.write(rows.data)
        file.flush()
        rows = map_rows(file, rows.nbytes, size)
    index = PoolIndex(
        [f"{i:06}" for i in range(size)], labels.tolist(), [1] * size, WIDTH, 15, None, dict(layout.probes)
    )
    return LabelledPool.of(Pool(Path("pool"), index, rows), 0)


def ours(windows: int, epochs: int) -> Callable:
    pools, training = [random_pool(windows, keyword) for keyword in (0, 1)], Training(epochs, weight_decay=1e-3)
    # The peer's set-up is not timed either.
    problems = [Problem(pool, random_pool(1000, 2), np.full(1000, 4.0), 1, training) for pool in pools]

    def run() -> dict:
        wanted = [(problem, HeadChoice(*kind, seed)) for problem in problems for seed in (1, 2, 3) for kind in KINDS]
        return {KINDS[place]: head.linear().weight for place, head in train_heads(wanted) if place < len(KINDS)}

    return run


def peer(windows: int, kinds: list[tuple[str, str]]) -> Callable:
    torch.set_num_threads(1)
    pool = random_pool(windows, 0)
    inputs = {
        variant: torch.tensor(pool.pool.rows[:, pool_columns(pool.pool, Features.of(variant))]).contiguous()
        for variant, _ in kinds
    }
    inputs = {variant: (x - x.mean(0)) / (x.std(0, correction=0) + 1e-8) for variant, x in inputs.items()}
    y, share = torch.tensor(pool.is_positive) * 2.0 - 1, pool.is_positive.mean()
    weights = torch.where(y > 0, 1 - share, share).float()

    def train(variant: str, loss: str) -> np.ndarray:
        x = inputs[variant]
        w, b = (torch.tensor(part, requires_grad=True) for part in np.split(initial_parameters(1, x.shape[1]), [-1]))
        adam = torch.optim.Adam([w, b], 1e-3, weight_decay=1e-3, fused=True)
        for epoch in range(PEER_EPOCHS):
            for batch in torch.from_numpy(shuffle(1, epoch, np.arange(windows))).split(1024):
                margin, own = y[batch] * torch.addmv(b, x.index_select(0, batch), w), weights[batch]
                losses = (1 - margin).clamp(min=0) if loss == "hinge" else torch.nn.functional.softplus(-margin)
                adam.zero_grad()
                (losses @ own / own.sum()).backward()
                adam.step()
        return w.detach().numpy()

    return lambda: {kind: train(*kind) for kind in kinds}


def rows(bench: Bench) -> Iterator[Row]:
    windows = bench.scaled(WINDOWS)
    theirs = measure(peer, [(windows, KINDS[core::CORES]) for core in range(min(CORES, len(KINDS)))], repeats=2)
    short = measure(ours, [(windows, PEER_EPOCHS)], repeats=1)  # It also compiles the kernels.
    mine = measure(ours, [(windows, TIMED_EPOCHS)], repeats=2)
    expected = {kind: weight for share in theirs.results for kind, weight in share.items()}
    gap = max(np.abs(short.results[0][kind] - weight).max() for kind, weight in expected.items())
    require(gap <= 1e-3, f"the heads' weights differ by {gap}")
    yield Row(
        f"48 heads, {windows:,} windows, {EPOCHS} epochs (scaled from {TIMED_EPOCHS})",
        f"a torch loop per head (scaled from {len(KINDS)} heads, {PEER_EPOCHS} epochs)",
        mine.times(EPOCHS / TIMED_EPOCHS),
        theirs.times(EPOCHS / PEER_EPOCHS * 48 / len(KINDS)),
        f"weights within {gap:.0e}",
    )
