"""Ordered, bounded parallel maps and progress bars."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


def worker_count(requested: int = 0) -> int:
    """The requested number, or for 0 every core that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return requested or cores or 1


def in_order(submit: Callable[[Item], Any], items: Iterable[Item], ahead: int) -> Iterator[Any]:
    """Results of the futures that `submit` makes. At most `ahead` wait at once, which bounds memory."""
    waiting: deque[Any] = deque()
    try:
        for item in items:
            waiting.append(submit(item))
            if len(waiting) >= ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


def thread_map(work: Callable[[Item], Result], items: Iterable[Item], workers: int = 0) -> Iterator[Result]:
    """`map` on threads, which suffice because the kernels and the audio decoder release the GIL."""
    workers = worker_count(workers)
    with ThreadPoolExecutor(workers) as pool:
        yield from in_order(lambda item: pool.submit(work, item), items, 2 * workers)


def progress(title: str, total: int, unit: str, leave: bool = True) -> tqdm:
    """A bar on standard error that shows once a step has run for a second."""
    return tqdm(desc=title, total=total, unit=unit, leave=leave, delay=1, mininterval=0.5, dynamic_ncols=True)
