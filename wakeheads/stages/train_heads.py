"""Stage 2: heads from pools."""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import replace
from itertools import chain

import numpy as np

from wakeheads.data.audio import durations
from wakeheads.data.keywords import Keyword, canonical, positives
from wakeheads.data.lists import DataList
from wakeheads.errors import InputError
from wakeheads.formats.origin import describe_origin
from wakeheads.formats.pools import Pool, file_stem
from wakeheads.heads import CLASSIFIERS, Head, HeadChoice
from wakeheads.heads.problem import LabelledPool, Problem
from wakeheads.heads.trainer import Training
from wakeheads.parallel import progress, worker_count

log = logging.getLogger(__name__)


def pool_keyword(pool: Pool, pos_label: int | None, keyword_txt: str | None) -> Keyword:
    """The keyword that the pool records, which the arguments may only confirm; else the release's default."""
    origin, typed = pool.index.origin, canonical(keyword_txt) if keyword_txt else None
    name = typed if isinstance(typed, str) else None
    if isinstance(typed, int):
        if pos_label not in (None, typed):
            raise InputError(f"--keyword_txt {typed} and --pos_label {pos_label} differ; give the same keyword")
        pos_label = typed
    if origin is None:
        return Keyword(name or (None if keyword_txt else "<HEY_SNIPS>"), pos_label or 0)
    if pos_label not in (None, origin.column) or (name and origin.keyword not in (None, name)):
        cause = f"was extracted for {describe_origin(origin)}"
        raise InputError(f"{pool.source}: {cause}; correct --pos_label and --keyword_txt, or leave them out")
    return Keyword(origin.keyword or name, origin.column)


def pose_problem(
    train: Pool, dev: Pool, dev_list: DataList, keyword: Keyword, fa_target: float, training: Training
) -> Problem:
    ours, theirs = dev.index.origin, train.index.origin
    if dev.index.hidden_dim != train.index.hidden_dim or (ours and theirs and not ours.matches(theirs)):
        cause = f"is of {describe_origin(ours)}, but {train.source} is of {describe_origin(theirs)}"
        raise InputError(f"{dev.source}: {cause}; extract both with one backbone and keyword")
    assert keyword.column is not None
    problem = Problem(
        train=LabelledPool.of(train, keyword.column),
        dev=LabelledPool.of(dev, keyword.column),
        dev_seconds=_dev_seconds(dev, dev_list, keyword),
        fa_target=fa_target,
        training=training,
    )
    if not problem.dev_hours:
        raise InputError(f"{dev_list.path}: its negatives last 0 s in all; correct their `duration`")
    return problem


def _dev_seconds(dev: Pool, dev_list: DataList, keyword: Keyword) -> np.ndarray:
    """The length of each utterance that the pool holds, in its order."""
    labels = dict(zip(dev.index.names, dev.index.labels, strict=True))
    absent = [key for key in dev_list.keys if file_stem(key) not in labels]
    present = dev_list.without(absent)
    if len(present) != len(labels):
        raise InputError(f"{dev.source}: has utterances that {dev_list.path} lacks; name the list that it came from")
    # There is no dictionary here, but the pool's labels say which other names were keywords.
    names = {u.txt for u in present.utterances if u.txt is not None and labels[file_stem(u.key)] >= 0}
    known = frozenset(str(canonical(name)) for name in names)
    is_positive = positives(present, replace(keyword, known=keyword.known | known))
    in_pool = np.array([labels[file_stem(key)] == keyword.column for key in present.keys])
    if (in_pool != is_positive).any():
        utterance = present.utterances[int(np.argmax(in_pool != is_positive))]
        cause = f"{dev.source} disagrees on whether {utterance.key} is {keyword}"
        raise InputError(f"{dev_list.where(utterance)}: {cause}; correct the keyword, or extract again")
    if absent:
        log.warning("%s lacks %d utterance(s) of %s; their hours are left out", dev.source, len(absent), dev_list.path)
    seconds = dict(zip(map(file_stem, present.keys), durations(present), strict=True))
    return np.array([seconds[name] for name in dev.index.names])


def train_heads(wanted: Sequence[tuple[Problem, HeadChoice]], workers: int = 0) -> Iterator[tuple[int, Head]]:
    """Each head, with its place in `wanted`, as soon as it is done."""
    workers, stop = worker_count(workers), threading.Event()

    def train(places: list[int]) -> list[tuple[int, Head]]:
        def after_epochs(count: int) -> None:
            if stop.is_set():
                raise CancelledError
            bar.update(count * len(places))

        after_epochs(0)
        problem, _ = wanted[places[0]]
        heads = problem.train([wanted[place][1] for place in places], after_epochs)
        return list(zip(places, heads, strict=True))

    head_epochs = sum(problem.training.epochs for problem, _ in wanted)
    with progress("train heads", head_epochs, "epoch") as bar, ThreadPoolExecutor(workers) as pool:
        try:
            for done in as_completed([pool.submit(train, places) for places in _groups(wanted, workers)]):
                yield from done.result()
        finally:
            stop.set()


def _groups(wanted: Sequence[tuple[Problem, HeadChoice]], workers: int) -> list[list[int]]:
    """The places of heads to train together, because they share a shuffle. A classifier is fitted alone."""
    by_shuffle: dict[tuple[Problem, int], dict[str, list[int]]] = {}
    alone = []
    for place, (problem, choice) in enumerate(wanted):
        if choice.loss in CLASSIFIERS:
            alone.append([place])
        else:
            by_shuffle.setdefault((problem, choice.seed), {}).setdefault(choice.variant, []).append(place)
    splits = max(workers // max(len(by_shuffle), 1), 1)  # Spare cores take a share of a seed's variants.
    shares = (list(variants.values())[i::splits] for variants in by_shuffle.values() for i in range(splits))
    return [list(chain.from_iterable(share)) for share in shares if share] + alone
