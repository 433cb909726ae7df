"""Jobs on Dask workers: those of a running scheduler, or ones that we keep in a queue."""

import logging
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask
from distributed import Client, KilledWorker, Scheduler, Security, SpecCluster

from emosv.errors import EmosvError
from emosv.parallel.command import Command
from emosv.parallel.workers import TRIES, Workers

TICK_S = 0.5
PATIENCE_S = 15.0
# Dask always binds an HTTP port. It gets no pages, and only the loopback address.
NO_HTTP = "127.0.0.1:0"
DASK_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.allowed-failures": TRIES - 1,
    "distributed.admin.large-graph-warning-threshold": "10GB",
    "distributed.worker.profile.enabled": False,
}

log = logging.getLogger(__name__)


class _Cluster(Executor):
    """Hands jobs to Dask, while a thread watches the workers and fails the jobs if none is left."""

    def __init__(self, client: Client, workers: Workers | None, count: int) -> None:
        self._client, self._workers, self._count = client, workers, count
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._pending: dict[Future[Any], Any] = {}  # Dask drops a job whose future nobody holds
        self._most_pending = self._finished = 0
        self._failure: Exception | None = None
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        outcome: Future[Any] = Future()
        with self._lock:
            if self._failure:
                outcome.set_exception(self._failure)
                return outcome
            task = self._client.submit(partial(work, *args, **kwargs), pure=False)
            self._pending[outcome] = task
            self._most_pending = max(self._most_pending, len(self._pending))
        task.add_done_callback(partial(self._collect, outcome))
        return outcome

    def _result(self, task: Any) -> Any:
        try:
            return task.result()
        except KilledWorker:
            time.sleep(2 * TICK_S)  # for the watcher to see which worker it was
            raise EmosvError(
                f"a job lost its worker {TRIES} times, most likely for lack of memory or time. "
                f"Raise --mem or --time. {self._workers.last_words() if self._workers else ''}"
            ) from None
        except CancelledError:
            raise EmosvError("the connection to the Dask scheduler was lost") from None

    def _collect(self, outcome: Future[Any], task: Any) -> None:
        try:
            settle = partial(outcome.set_result, self._result(task))
            self._finished += 1
        except Exception as error:
            settle = partial(outcome.set_exception, error)
        with self._lock:
            is_awaited = self._pending.pop(outcome, None) is not None
        if is_awaited:
            settle()

    def _fail(self, error: Exception) -> None:
        with self._lock:
            self._failure, pending, self._pending = error, self._pending, {}
        for outcome in pending:
            outcome.set_exception(error)

    def _tend(self) -> bool:
        """Look after the workers once, and say whether any is connected."""
        if not (workers := self._workers):
            return bool(self._client.nthreads())
        names = {worker["name"] for worker in self._client.scheduler_info(-1)["workers"].values()}
        # A step with few shards takes no more of the queue than it can use.
        workers.tend(min(self._count, self._most_pending), names, self._finished)
        while not self._closing.is_set() and workers.submit_next(self._finished):
            pass
        return bool(names)

    def _watch(self) -> None:
        """While there is no worker, say what we wait for, less and less often."""
        pause, since = PATIENCE_S, time.monotonic()
        try:
            while not self._closing.wait(TICK_S):
                if self._tend():
                    pause, since = PATIENCE_S, time.monotonic()
                elif time.monotonic() - since >= pause:
                    why = self._workers.queue_says if self._workers else "the scheduler has none"
                    log.warning("waiting for a worker: %s", why)
                    pause, since = min(2 * pause, 600), time.monotonic()
        except Exception as error:
            self._fail(error)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closing.set()
        self._watcher.join()
        self._fail(EmosvError("the workers were stopped"))
        if self._workers:
            self._workers.cancel()


def _start_scheduler(security: Security, interface: str | None) -> Any:
    options = {"protocol": "tls", "security": security, "interface": interface, "port": 0}
    no_pages = {"dashboard": False, "dashboard_address": NO_HTTP}
    try:
        return SpecCluster(
            scheduler={"cls": Scheduler, "options": options | no_pages}, security=security
        )
    except RuntimeError as error:
        raise EmosvError(f"conf/cluster.yaml: {error.__cause__ or error}") from None


def _worker_arguments(
    address: str, interface: str | None, security: Security, keys: Path
) -> list[str]:
    """Return a worker's arguments: one job at a time, with all the cores for BLAS.

    The queue enforces the memory.
    """
    arguments = ["-m", "distributed.cli.dask_worker", address, "--protocol", "tls"]
    arguments += ["--nthreads", "1", "--memory-limit", "0", "--no-nanny", "--death-timeout", "60"]
    arguments += ["--no-dashboard", "--dashboard-address", NO_HTTP]
    arguments += ["--interface", interface] if interface else []
    texts = security.get_tls_config_for_role("worker")
    for name in ("ca_file", "cert", "key"):
        (keys / name).touch(mode=0o600)
        (keys / name).write_text(texts[name])
        arguments += [f"--tls-{name.replace('_', '-')}", str(keys / name)]
    return arguments


@contextmanager
def connect(command: Command, count: int, log_dir: Path) -> Iterator[Executor]:
    """Connect to the workers.

    Leaving cancels those that were submitted, and deletes their TLS keys.
    """
    with ExitStack() as stack:
        enter = stack.enter_context
        enter(dask.config.set(DASK_SETTINGS))
        for name in ("distributed", "tornado.application", "asyncio"):
            logging.getLogger(name).handlers = [logging.FileHandler(log_dir / "dask.log")]
            logging.getLogger(name).propagate = False
        if submission := command.submission:
            security, interface = Security.temporary(), submission.interface
            scheduler = enter(_start_scheduler(security, interface))
            keys = Path(enter(tempfile.TemporaryDirectory(prefix=".keys", dir=log_dir)))
            arguments = _worker_arguments(scheduler.scheduler_address, interface, security, keys)
            workers = Workers(submission, arguments, command.threads, log_dir)
            yield enter(_Cluster(enter(Client(scheduler)), workers, count))
        else:
            yield enter(_Cluster(enter(Client(command.address)), None, count))
