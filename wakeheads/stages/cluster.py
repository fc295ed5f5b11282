"""The backbone pass on a Dask cluster whose workers have this package and see the same audio paths."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from wakeheads.errors import InputError, needs_extra
from wakeheads.parallel import in_order

CONNECT_SECONDS, WORKER_WAIT_SECONDS = 15, 600


def cluster_map(address: str, work: Callable[[Any, Any], Any], job: Any, tasks: Iterable[Any]) -> Iterator[Any]:
    """`work(job, task)` for each task, in order. Dask reruns the tasks of a worker that dies."""
    with needs_extra("dask"):
        import distributed

    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: cannot connect ({error}); check the address") from None
    with client:
        try:
            client.wait_for_workers(1, WORKER_WAIT_SECONDS)
            # As a task's result, the job is sent once and can be remade if its only holder dies.
            shared = client.submit(_Parcel(job).open, pure=False)
            ahead = max(4 * sum(client.nthreads().values()), 8)
            yield from in_order(lambda task: client.submit(work, shared, task, pure=False), tasks, ahead)
        except (distributed.KilledWorker, TimeoutError, distributed.client.FutureCancelledError) as error:
            raise InputError(f"--scheduler {address}: {str(error).splitlines()[0]}; check the cluster") from None


class _Parcel:
    """Keeps Dask from searching the job for tasks and futures."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def open(self) -> Any:
        return self.content
