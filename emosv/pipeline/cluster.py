"""Dask workers on Slurm, Grid Engine or PBS, through dask-jobqueue."""

import logging
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
import dask_jobqueue
from distributed import Client, KilledWorker, Status
from joblib._dask import DaskDistributedBackend

from emosv.errors import EmosvError
from emosv.options import Site
from emosv.pipeline.command import Command, parse_memory

CLUSTERS = {
    "slurm": dask_jobqueue.SLURMCluster,
    "sge": dask_jobqueue.SGECluster,
    "pbs": dask_jobqueue.PBSCluster,
}
STATUS_COMMANDS = {
    "slurm": ["squeue", "--noheader", "--format=job %i is %T in %P, reason %r", "--jobs"],
    "sge": ["qstat", "-j"],
    "pbs": ["qstat", "-s"],
}
PASSED_ON = ("PATH", "PYTHONPATH", "PYTHONUTF8", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_")
PATIENCE_S = 15
# Dask always binds an HTTP port. It gets no pages, and only the loopback address.
NO_HTTP = "127.0.0.1:0"
DASK_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.allowed-failures": 3,
    "distributed.deploy.lost-worker-timeout": "2s",
    "distributed.admin.large-graph-warning-threshold": "10GB",
    "distributed.worker.profile.enabled": False,
}

log = logging.getLogger(__name__)


class Backend(DaskDistributedBackend):
    """joblib's Dask backend, less two habits that do not suit a queue."""

    def effective_n_jobs(self, n_jobs: int) -> int:
        """joblib counts the workers that are up, and with one it would run every job here."""
        return max(2, n_jobs)

    def submit(self, func: Any, callback: Callable[[Any], None]) -> Future[Any]:
        """joblib would wait for ever on a job that Dask has given up."""

        def report(done: Future[Any]) -> None:
            if isinstance(error := done.exception(), KilledWorker):
                error = EmosvError(
                    "a job lost its worker four times, most likely for lack of memory or time. "
                    "See log/worker.*.log, then raise --mem, or the time in conf/cluster.yaml"
                )
            if error:
                callback(error)

        future: Future[Any] = super().submit(func, callback)
        future.add_done_callback(report)
        return future


def _scheduler_options(command: Command, site: Site, memory: int) -> dict[str, Any]:
    """What each scheduler names in its own way. Output goes to our log, set in the script."""
    directives = ["-o /dev/null", *site.directives]
    if command.scheduler == "slurm":
        return {"account": site.account, "job_extra_directives": directives}
    directives += [f"-l {resource}" for resource in command.resources]
    if command.scheduler == "pbs":
        return {"account": site.account, "job_extra_directives": ["-j oe", *directives]}
    # Grid Engine counts memory by the slot, ignores the shebang, and needs a parallel environment.
    slots = [f"-pe smp {command.threads}"] if command.threads > 1 else []
    return {
        "project": site.account,
        "resource_spec": f"mem_free={math.ceil(memory / command.threads / 2**20)}M",
        "job_extra_directives": ["-S /bin/bash", *slots, *directives],
    }


def make_cluster(command: Command, site: Site, log_dir: Path) -> Any:
    """A cluster with no job yet. Its TLS keys lie in `log_dir`, with mode 600, while it lives."""
    kind, memory = CLUSTERS[command.scheduler], command.memory or parse_memory(site.memory)

    class Job(kind.job_cls):  # type: ignore[name-defined]
        refusal = ""

        def job_script(self) -> str:
            """dask-jobqueue does not quote paths."""
            folder = str(log_dir)
            return super().job_script().replace(f" {folder}/", f" {shlex.quote(folder)}/")

        async def start(self) -> None:
            """Dask would only log a refusal, and wait for the worker all the same."""
            try:
                await super().start()
            except RuntimeError as error:
                self.refusal, self.status = str(error).rpartition("stderr:")[2], Status.running

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed

    threads = command.threads
    return kind(
        job_cls=Job,
        job_name="emosv",
        queue=command.queue or site.partition,
        walltime=site.time,
        cores=threads,
        processes=1,
        memory=memory,
        interface=site.interface,
        security=True,
        shared_temp_directory=str(log_dir),
        scheduler_options={"dashboard": False, "dashboard_address": NO_HTTP},
        python=f"exec {shlex.quote(sys.executable)}",  # so that a cancellation reaches it
        job_script_prologue=[
            f"exec >{shlex.quote(str(log_dir))}/worker.$HOSTNAME.$$.log 2>&1",
            f"cd {shlex.quote(os.getcwd())}",
            *(f"export {k}={shlex.quote(os.environ[k])}" for k in PASSED_ON if k in os.environ),
            f"export OMP_NUM_THREADS={threads} OPENBLAS_NUM_THREADS={threads}",
            "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'",
        ],
        # One job at a time, with all the cores for BLAS. The scheduler enforces the memory.
        nanny=False,
        worker_extra_args=[
            *("--nthreads", "1", "--memory-limit", "0"),
            *("--no-dashboard", "--dashboard-address", NO_HTTP),
        ],
        **_scheduler_options(command, site, memory),
    )


def _queue_status(cluster: Any, scheduler: str) -> str:
    ids = [job.job_id for job in list(cluster.workers.values()) if job.job_id]
    if not ids:
        return "no job is in the queue"
    listed = ids if scheduler == "pbs" else [",".join(ids)]
    answer = subprocess.run([*STATUS_COMMANDS[scheduler], *listed], capture_output=True, text=True)
    return answer.stdout.strip()[-1000:] or "the jobs have left the queue; see log/worker.*.log"


@contextmanager
def _reporting_waits(client: Client, status: Callable[[], str]) -> Iterator[None]:
    """Say what we wait for while there is no worker, less and less often."""
    finished = threading.Event()

    def report() -> None:
        pause = PATIENCE_S
        while not finished.wait(pause):
            if waiting := not client.nthreads():
                log.warning("waiting for a worker: %s", status())
            pause = min(2 * pause, 600) if waiting else PATIENCE_S

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _submit(cluster: Any, count: int) -> None:
    """Ask for the workers, now and whenever one is lost. Leaving the cluster cancels them."""
    cluster.scale(count)
    cluster.sync(cluster._correct_state)
    for job in cluster.workers.values():
        if job.refusal:
            raise EmosvError(
                f"the queue refused a job: {job.refusal.strip()}. See conf/cluster.yaml"
            )
    cluster.adapt(minimum=count, maximum=count)


@contextmanager
def connect(command: Command, count: int, site: Site, log_dir: Path) -> Iterator[Backend]:
    # Importing dask_jobqueue makes Ctrl-C exit with status 0, which would pass for success.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(DASK_SETTINGS))
        for name in ("distributed", "dask_jobqueue", "tornado.application", "asyncio"):
            logging.getLogger(name).handlers = [logging.FileHandler(log_dir / "dask.log")]
            logging.getLogger(name).propagate = False
        if command.scheduler not in CLUSTERS:
            client = stack.enter_context(Client(command.scheduler))
            stack.enter_context(_reporting_waits(client, lambda: f"{command.scheduler} has none"))
        else:
            if not shutil.which(program := CLUSTERS[command.scheduler].job_cls.submit_command):
                raise EmosvError(f"{program} is not on PATH; --cmd run.pl runs on this machine")
            try:
                cluster = stack.enter_context(make_cluster(command, site, log_dir))
            except ValueError as cause:
                raise EmosvError(f"conf/cluster.yaml: {cause}") from None
            client = stack.enter_context(Client(cluster))
            _submit(cluster, count)
            stack.enter_context(
                _reporting_waits(client, lambda: _queue_status(cluster, command.scheduler))
            )
        yield Backend(client=client)
