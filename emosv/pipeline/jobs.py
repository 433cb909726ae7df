"""Maps over shards, on this machine or a cluster. The one module that calls joblib."""

import math
import multiprocessing
import operator
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial, reduce
from pathlib import Path
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from emosv.errors import EmosvError, missing_extra
from emosv.pipeline.command import Command
from emosv.pipeline.config import load_site
from emosv.pipeline.lifetime import end_with_parent
from emosv.pipeline.resources import jobs_that_fit

Item = TypeVar("Item")
Result = TypeVar("Result")


def shards(items: Sequence[Item], size: float) -> list[Sequence[Item]]:
    """Even runs of at most `size`. They follow from the data alone, so --nj changes no result."""
    count = math.ceil(len(items) / size)
    count = min(len(items), count + count % 2 if count > 1 else count)  # most CPUs come in pairs
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]


def add_up(results: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """The sums of the shards' tuples, taken as they arrive."""
    return reduce(lambda total, more: tuple(map(operator.add, total, more)), results)


def _start_worker() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # so that it ends with no traceback
    end_with_parent()


class _LocalBackend(joblib.ParallelBackendBase):
    """Worker processes that are forked where that is safe, and so start with everything imported.

    joblib's own start afresh, which costs each step most of a second.
    """

    supports_retrieve_callback = True

    def effective_n_jobs(self, n_jobs: int) -> int:
        return n_jobs

    def configure(self, n_jobs: int, parallel: joblib.Parallel, **_: Any) -> int:
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.parallel, self._pool = parallel, ProcessPoolExecutor(n_jobs, context, _start_worker)
        return n_jobs

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Future[Any]:
        future = self._pool.submit(func)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for worker in multiprocessing.active_children():
            worker.kill()
        # The pool would wait for ever for the rest of a result that a worker was sending.
        if results := self._pool._result_queue:
            results._writer.close()  # type: ignore[attr-defined]

    def terminate(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _local_jobs(threads: int) -> int:
    granted = os.environ.get("NSLOTS", "")  # Grid Engine's share, which joblib does not know
    return max(1, (int(granted) if granted.isdecimal() else joblib.cpu_count()) // threads)


def _run_job(work: Callable[[], Result], log_file: Path, threads: int) -> Result:
    started = time.perf_counter()
    with log_file.open("a", encoding="utf-8") as file, threadpool_limits(threads):
        print(f"{time.ctime()}: started on {socket.gethostname()}", file=file, flush=True)
        try:
            result = work()
        except Exception:
            traceback.print_exc(file=file)
            raise
        print(f"finished in {time.perf_counter() - started:.2f} s", file=file)
    return result


class Jobs:
    """Workers that start at the first map and stay up until `close`."""

    def __init__(self, count: int | None, command: Command, log_dir: Path, site: Path) -> None:
        self.command, self.log_dir, self._site = command, log_dir, site
        self.job_bytes = 0  # a step that needs much memory says so before its first map
        self._count, self._stack = count, ExitStack()
        self._parallel: joblib.Parallel | None = None
        self._logs: set[Path] = set()

    def close(self) -> None:
        self._stack.close()

    def _start(self) -> joblib.Parallel:
        command, enter = self.command, self._stack.enter_context
        count = self._count or (_local_jobs(command.threads) if command.is_local else 4)
        count = min(count, command.max_jobs or count)
        if command.is_local:
            count = min(count, jobs_that_fit(self.job_bytes))
            enter(joblib.parallel_config(_LocalBackend()))
        else:
            try:
                from emosv.pipeline.cluster import connect
            except ModuleNotFoundError:
                raise missing_extra("cluster") from None

            backend = enter(connect(command, count, load_site(self._site), self.log_dir))
            enter(joblib.parallel_config(backend))
        return enter(joblib.Parallel(count, return_as="generator", batch_size=1))

    def map(
        self, name: str, work: Callable[[int, Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """work(number, item) for each item, in order. Each logs to log/<name>.<number>.log."""
        jobs = []
        for number, item in enumerate(items, 1):
            if (log_file := self.log_dir / f"{name}.{number}.log") not in self._logs:
                log_file.unlink(missing_ok=True)
                self._logs.add(log_file)
            # With no arguments, Dask scatters nothing that a lost worker could take with it.
            jobs.append(
                partial(_run_job, partial(work, number, item), log_file, self.command.threads)
            )
        if len(jobs) <= 1 and self.command.is_local:
            yield from (job() for job in jobs)  # not worth a worker's start
            return
        self._parallel = self._parallel or self._start()
        try:
            results = self._parallel(joblib.delayed(job)() for job in jobs)
            if sys.stderr.isatty():
                from tqdm import tqdm

                results = tqdm(results, name, len(jobs), leave=False, delay=2)
            yield from results
        except BrokenExecutor:
            raise EmosvError(self._obituary()) from None

    def _obituary(self) -> str:
        tails = {path: path.read_text().splitlines()[-1:] for path in self._logs if path.exists()}
        unfinished = [
            f"{p}: {tail[0]}" for p, tail in tails.items() if tail and "started" in tail[0]
        ]
        return "\n".join(
            [
                "a worker died, most likely for lack of memory. Lower --nj, ubm.components or "
                "extractor.rank and run again; finished stages are kept. Unfinished logs end:",
                *sorted(unfinished),
            ]
        )
