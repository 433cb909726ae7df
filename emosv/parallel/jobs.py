"""Maps over shards, on this machine or a cluster. The one module that calls joblib."""

import os
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

from emosv.errors import EmosvError, missing_extra
from emosv.parallel.command import Command
from emosv.parallel.pool import LocalPool
from emosv.parallel.resources import jobs_that_fit

QUEUE_JOBS = 4  # without --nj


def _local_cores() -> int:
    granted = os.environ.get("NSLOTS", "")  # Grid Engine's share, which joblib does not know
    return int(granted) if granted.isdecimal() else joblib.cpu_count()


class _Backend(joblib.ParallelBackendBase):
    """joblib on any executor.

    Its own process pool starts afresh, which costs each step most of a second. Its own Dask
    backend counts only the workers that are up, and waits for ever on a job that is given up.
    """

    supports_retrieve_callback = True

    def __init__(self, executor: Executor) -> None:
        super().__init__(nesting_level=0)
        self._executor = executor

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(2, n_jobs)  # with one, joblib would run every job in this process

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Future[Any]:
        try:
            future = self._executor.submit(func)
        except RuntimeError as error:  # the pool broke; raised in a callback, this would be lost
            future = Future()
            future.set_exception(error)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()


def _run_job[Result](
    work: Callable[[], Result], log_file: Path, threads: int, tries: int
) -> Result:
    started = time.perf_counter()
    with log_file.open("a", encoding="utf-8") as file, threadpool_limits(threads):
        while True:
            print(f"{time.ctime()}: started on {socket.gethostname()}", file=file, flush=True)
            try:
                result = work()
            except Exception:
                traceback.print_exc(file=file)
                tries -= 1
                if not tries:
                    raise
            else:
                print(f"finished in {time.perf_counter() - started:.2f} s", file=file)
                return result


class Jobs:
    """Workers that start at the first map and stay up until `close`, or until a map fails."""

    def __init__(self, count: int | None, command: Command, log_dir: Path) -> None:
        self.command, self.log_dir = command, log_dir
        self.job_bytes = 0  # a step that needs much memory says so before its first map
        self._count, self._stack = count, ExitStack()
        self._parallel: joblib.Parallel | None = None
        self._logs: set[Path] = set()

    def close(self) -> None:
        self._parallel = None
        self._stack.close()

    def _workers(self) -> int:
        """Return how many jobs run at once."""
        command = self.command
        if command.is_local:
            count = self._count or max(1, _local_cores() // command.threads)
            count = min(count, jobs_that_fit(self.job_bytes))
        else:
            count = self._count or QUEUE_JOBS
        return min(count, command.max_jobs or count)

    def _start(self) -> joblib.Parallel:
        count, enter = self._workers(), self._stack.enter_context
        executor: Executor
        if self.command.is_local:
            executor = enter(LocalPool(count, self.log_dir))
        else:
            try:
                from emosv.parallel.cluster import connect
            except ModuleNotFoundError:
                raise missing_extra("cluster") from None

            executor = enter(connect(self.command, count, self.log_dir))
        # Our workers get a job in reserve. Someone else's scheduler gets no more than may run.
        handed_out = count if self.command.address else 2 * count
        return joblib.Parallel(
            count, _Backend(executor), return_as="generator", batch_size=1, pre_dispatch=handed_out
        )

    def map[Item, Result](
        self, name: str, work: Callable[[int, Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """work(number, item) for each item, in order. Each logs to log/<name>.<number>.log."""
        jobs, command = [], self.command
        for number, item in enumerate(items, 1):
            if (log_file := self.log_dir / f"{name}.{number}.log") not in self._logs:
                log_file.unlink(missing_ok=True)
                self._logs.add(log_file)
            job = partial(work, number, item)
            jobs.append(partial(_run_job, job, log_file, command.threads, command.tries))
        results: Iterable[Result]
        if not jobs or (command.is_local and min(len(jobs), self._workers()) == 1):
            results = (job() for job in jobs)  # not worth a worker's start
        else:
            results = self._on_workers(jobs)
        if sys.stderr.isatty():
            from tqdm import tqdm

            results = tqdm(results, name, len(jobs), leave=False, delay=2)
        yield from results

    def _on_workers[Result](self, jobs: Sequence[Callable[[], Result]]) -> Iterator[Result]:
        self._parallel = self._parallel or self._start()
        try:
            yield from self._parallel(joblib.delayed(job)() for job in jobs)
        except Exception as error:
            self.close()
            if isinstance(error, BrokenExecutor):
                raise EmosvError(self._obituary()) from None
            raise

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
