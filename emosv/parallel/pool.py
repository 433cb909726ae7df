"""Worker processes on this machine, which can be killed at any moment."""

import multiprocessing
import pickle
import secrets
import signal
import sys
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from emosv.io.files import PARTIAL
from emosv.parallel.lifetime import end_with_parent


def _start_worker() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # so that it ends with no traceback
    end_with_parent()


def _save_result(work: Callable[[], Any], path: Path) -> None:
    result = work()
    with path.open("wb") as file:
        pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)


def _load_result(path: Path, outcome: Future[Any], saved: Future[None]) -> None:
    try:
        saved.result()
        with path.open("rb") as file:
            result = pickle.load(file)
        path.unlink()
    except BaseException as error:
        outcome.set_exception(error)
    else:
        outcome.set_result(result)


class LocalPool(Executor):
    """Workers are forked where that is safe, and so start with everything imported.

    Results come back as files in `folder`. Through the pool's own pipe, a worker that was killed
    halfway through sending one would leave the pool waiting for the rest for ever.
    """

    def __init__(self, workers: int, folder: Path) -> None:
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._other_children = set(multiprocessing.active_children())
        self._pool = ProcessPoolExecutor(workers, context, _start_worker)
        self._folder, self._prefix, self._numbers = folder, f".{secrets.token_hex(8)}", count()

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        path = self._folder / f"{self._prefix}.{next(self._numbers)}{PARTIAL}"
        outcome: Future[Any] = Future()
        saved = self._pool.submit(_save_result, partial(work, *args, **kwargs), path)
        saved.add_done_callback(partial(_load_result, path, outcome))
        return outcome

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop at once: a job that still runs belongs to a map that failed."""
        for worker in set(multiprocessing.active_children()) - self._other_children:
            worker.kill()
        self._pool.shutdown()
        for path in self._folder.glob(f"{self._prefix}.*"):
            path.unlink()
