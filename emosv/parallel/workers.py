"""Keeps a step's workers in a queue: submits them, notices those that die, and replaces them."""

import logging
import os
import shlex
import sys
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from emosv.errors import EmosvError
from emosv.io.files import write_text
from emosv.parallel.queues import JobId, Refusal
from emosv.parallel.submission import Submission

TRIES = 4  # for a worker to start, and for a shard to find a worker that survives it
RESUBMIT_AFTER_S = 1.0  # doubles with each failure
LIST_EVERY_S = 10.0  # a busy scheduler must not be asked often
ENDED = "# ended with status"

log = logging.getLogger(__name__)


@dataclass
class _Job:
    name: str  # of its Dask worker, its script and its log
    in_queue: JobId
    progress: int  # the shards that were finished when it was submitted
    has_connected: bool = False
    times_lost: int = 0  # the lists in a row that lacked it, or showed it as stuck
    stuck_line: str = ""  # of the latest list, if that showed it as stuck


@dataclass
class _Slot:
    """One of the --nj places, which a job after another may fill."""

    job: _Job | None = None
    failures: int = 0  # in a row
    retry_at: float = 0.0


class Workers:
    def __init__(
        self, submission: Submission, arguments: Sequence[str], threads: int, log_dir: Path
    ) -> None:
        """`arguments` are Python's, and start a Dask worker."""
        self._submission, self._arguments = submission, arguments
        self._threads, self._log_dir = threads, log_dir
        self._slots: list[_Slot] = []
        self._submitted, self._listed_at = 0, time.monotonic()
        self._last_loss: _Job | Refusal | None = None
        self.queue_says = "the queue has not listed its jobs yet"

    def _file(self, name: str, suffix: str) -> Path:
        return self._log_dir / f"worker.{name}.{suffix}"

    def _script(self, name: str) -> str:
        """Like Kaldi's jobs, it sources path.sh in the recipe's folder."""
        kept = (variable for variable in ("PATH", "PYTHONPATH") if variable in os.environ)
        lines = [
            "#!/bin/bash",
            f"# Submitted with: {shlex.join(self._submission.words)!r}",
            f"exec >>{shlex.quote(str(self._file(name, 'log')))} 2>&1",
            'echo "# started on $HOSTNAME at $(date)"',
            f"trap 'echo \"{ENDED} $?\"; kill $(jobs -p) 2>/dev/null' EXIT",
            "trap 'exit 143' TERM",
            *(f"export {variable}={shlex.quote(os.environ[variable])}" for variable in kept),
            f"cd {shlex.quote(str(self._submission.recipe))} || exit",
            ". ./path.sh",
            f"cd {shlex.quote(os.getcwd())} || exit",
            f"export OMP_NUM_THREADS={self._threads} OPENBLAS_NUM_THREADS={self._threads}",
            "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'",
            shlex.join([sys.executable, *self._arguments, "--name", name]) + " &",
            "wait $!",
        ]
        return "\n".join(lines)

    def _log_tail(self, job: _Job) -> list[str]:
        try:
            return self._file(job.name, "log").read_text(errors="replace").splitlines()[-12:]
        except FileNotFoundError:
            return []

    def last_words(self) -> str:
        """Return why the latest job was lost, as far as its log or the queue tells."""
        if not isinstance(job := self._last_loss, _Job):
            return f"The queue refused a job: {job}" if job else "See log/worker.*.log"
        said = [f"The scheduler will not run job {job.stuck_line}"] if job.stuck_line else []
        if tail := self._log_tail(job):
            said.append("\n  ".join([f"{self._file(job.name, 'log')} ends:", *tail]))
        return "\n".join(said) or (
            f"Job {job.in_queue.id} wrote no log. Either the queue could not start it, "
            f"or its node cannot write to {self._log_dir}"
        )

    def _lose(self, slot: _Slot, loss: _Job | Refusal) -> None:
        slot.job, self._last_loss = None, loss
        slot.retry_at = time.monotonic() + RESUBMIT_AFTER_S * 2**slot.failures
        slot.failures += 1
        if slot.failures < TRIES:
            return
        if all(other.failures == TRIES for other in self._slots):
            raise EmosvError(
                f"every worker died {TRIES} times before it finished a shard. Check path.sh, "
                f"--mem, and conf/cluster.yaml's interface. {self.last_words()}"
            )
        if any(other.job and other.job.has_connected for other in self._slots):
            log.warning("going on with one worker fewer. %s", self.last_words())

    def _submit(self, slot: _Slot, progress: int) -> None:
        submission, name = self._submission, f"{os.getpid()}-{self._submitted + 1}"
        script, log_file = self._file(name, "sh"), self._file(name, "log")
        write_text(script, self._script(name))
        log_file.unlink(missing_ok=True)
        try:
            job_id = submission.queue.submit(submission.words, script, log_file, submission.recipe)
        except Refusal as refusal:
            if not self._submitted:
                raise EmosvError(
                    f"the queue refused a job: {refusal}\n"
                    f"It was submitted with: {shlex.join(submission.words)}\n"
                    "See --cmd, cmd.sh and conf/cluster.yaml"
                ) from None
            self._lose(slot, refusal)
        else:
            log.info("submitted job %s, which logs to %s", job_id.id, log_file.name)
            slot.job = _Job(name, job_id, progress)
            self._submitted += 1

    def _look_in_queue(self, jobs: Sequence[_Job]) -> None:
        self._listed_at = time.monotonic()
        queue = self._submission.queue
        try:
            lines = queue.list_jobs([job.in_queue for job in jobs])
        except Refusal as refusal:  # a scheduler that is down has not lost its jobs
            self.queue_says = str(refusal)
            return
        for job, line in zip(jobs, lines, strict=True):
            is_stuck = queue.is_stuck(line)
            job.stuck_line = "; ".join([line, *queue.reasons(job.in_queue)]) if is_stuck else ""
            job.times_lost = job.times_lost + 1 if is_stuck or not line else 0
        self.queue_says = next(filter(None, lines), "the jobs have left the queue")

    def _has_died(self, job: _Job) -> bool:
        """Return whether a job that is not connected has died.

        A Dask worker never connects a second time.
        """
        has_ended = any(ENDED in line for line in self._log_tail(job))
        return job.has_connected or has_ended or job.times_lost >= 2  # a list may lag

    def tend(self, wanted: int, connected: Collection[str], progress: int) -> None:
        """Keep `wanted` places, and empty those whose jobs have died.

        `progress` counts the finished shards. Raises when no worker can be had.
        """
        self._slots += [_Slot() for _ in range(wanted - len(self._slots))]
        absent = [s.job for s in self._slots if s.job and s.job.name not in connected]
        if absent and time.monotonic() - self._listed_at >= LIST_EVERY_S:
            self._look_in_queue(absent)
        for slot in self._slots:
            if (job := slot.job) and job.name in connected:
                job.has_connected = True
                if progress > job.progress:
                    slot.failures = 0
            elif job and self._has_died(job):
                self._cancel([job])
                self._lose(slot, job)

    def submit_next(self, progress: int) -> bool:
        """Fill one empty place, if there is one whose time has come."""
        for slot in self._slots:
            if not slot.job and slot.failures < TRIES and time.monotonic() >= slot.retry_at:
                self._submit(slot, progress)
                return True
        return False

    def _cancel(self, jobs: Sequence[_Job]) -> None:
        self._submission.queue.cancel([job.in_queue for job in jobs])

    def cancel(self) -> None:
        self._cancel([slot.job for slot in self._slots if slot.job])
