"""Slurm, Grid Engine and PBS: how each is asked to start, list and cancel a job."""

import getpass
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from emosv.errors import EmosvError

ANSWER_TIMEOUT_S = 120
# "Submitted batch job 7", 'Your job 7 ("emosv") has been submitted', "7.server", or "7" alone.
# Where Slurm chose among clusters, " on cluster NAME" or ";NAME" follows.
_JOB_ID = re.compile(
    r"^(?:Submitted batch job |Your job |(?=\S+$))(\d+(?:\.[\w.-]+)?)(?:(?: on cluster |;)(\S+))?",
    re.M,
)
# The line of `qstat -f` or `qstat -j` that says why a job does not run.
_REASON = re.compile(r"^\s*(?:comment =|error reason +\d+:)\s*(.+)", re.M)


class JobId(NamedTuple):
    id: str
    cluster: str  # empty but for `sbatch -M`

    @property
    def number(self) -> str:
        """PBS adds its server's name to the number, and cuts that name short in lists."""
        return self.id.partition(".")[0]


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


class Refusal(EmosvError):
    """A scheduler's command failed. The message is what it said."""


def _ask(words: Sequence[str], folder: Path | None = None) -> str:
    try:
        # In a session of its own, so that Ctrl-C cannot lose the id of a job being submitted.
        answer = subprocess.run(
            words,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=ANSWER_TIMEOUT_S,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as cause:
        raise Refusal(str(cause)) from None
    if answer.returncode:
        said = (answer.stderr + answer.stdout).strip()
        raise Refusal(said or f"{words[0]} ended with status {answer.returncode}")
    return answer.stdout


@dataclass(frozen=True)
class Queue:
    config_file: str  # where Kaldi looks for the site's rules
    default_config: str  # the rules without that file
    name_option: str
    partition_option: str
    account_option: str
    export_all: str  # what Kaldi's -V asks for
    output_options: tuple[str, ...]  # where the scheduler's own messages go
    list_command: tuple[str, ...]  # followed by the user's name
    stuck: str  # a pattern for its lines on jobs that will never run unless someone steps in
    details_command: tuple[str, ...]  # followed by a job's id; none if the list gives the reason
    cancel_command: str

    def submit(self, command: Sequence[str], script: Path, log_file: Path, folder: Path) -> JobId:
        """Submit a script from `folder`, and return the job's id."""
        output = str(log_file).replace("%", "%%")  # Slurm expands % in file names
        ours = [option.format(log=output) for option in self.output_options]
        answer = _ask([*command, *ours, str(script)], folder)
        if not (ids := _JOB_ID.findall(answer)):
            raise Refusal(f"{command[0]} gave no job id, but said '{answer.strip()}'")
        return JobId(*ids[-1])

    def list_jobs(self, jobs: Sequence[JobId]) -> list[str]:
        """Return the scheduler's line on each of these jobs. It is empty for one that has left."""
        lines = {}
        for cluster in {job.cluster for job in jobs}:
            answer = _ask([*self.list_command, getpass.getuser(), *_on(cluster)])
            for fields in filter(None, map(str.split, answer.splitlines())):
                lines[JobId(fields[0], cluster).number, cluster] = " ".join(fields)
        return [lines.get((job.number, job.cluster), "") for job in jobs]

    def is_stuck(self, line: str) -> bool:
        return bool(re.fullmatch(self.stuck, line))

    def reasons(self, job: JobId) -> list[str]:
        """Return why a job does not run, where the list does not say."""
        with suppress(Refusal):
            details = _ask([*self.details_command, job.id]) if self.details_command else ""
            return _REASON.findall(details.replace("\n\t", ""))  # PBS folds long lines
        return []

    def cancel(self, jobs: Sequence[JobId]) -> None:
        for cluster in {job.cluster for job in jobs}:
            ids = [job.id for job in jobs if job.cluster == cluster]
            with suppress(Refusal):  # it fails for a job that has already left
                _ask([self.cancel_command, *_on(cluster), *ids])


# The default rules are Kaldi's, without its authors' own partition and machine type.
SLURM = Queue(
    config_file="conf/slurm.conf",
    default_config="""
        command sbatch --ntasks-per-node=1
        option mem=* --mem-per-cpu $0
        option mem=0
        option num_threads=* --cpus-per-task $0
        option time=* --time $0
        option partition=* -p $0
        option gpu=* --gres=gpu:$0
    """,
    name_option="-J",
    partition_option="-p",
    account_option="-A",
    export_all="--export=ALL",
    output_options=("--open-mode=append", "--output={log}"),
    list_command=("squeue", "--all", "--noheader", "--format=%i %T in %P, reason %r", "--user"),
    stuck=(
        r"\S+ (SPECIAL_EXIT|\w+_HOLD) .*|.*, reason (JobH[eo]ld\w+|.*[ _]held.*|BadConstraints"
        r"|DependencyNeverSatisfied|Invalid(Account|QOS)|PartitionTimeLimit|\w+Max\w+PerJob\w*)"
    ),
    details_command=(),
    cancel_command="scancel",
)
GRID_ENGINE = Queue(
    config_file="conf/queue.conf",
    default_config="""
        command qsub -v PATH -cwd -S /bin/bash
        option mem=* -l mem_free=$0,ram_free=$0
        option mem=0
        option num_threads=* -pe smp $0
        option num_threads=1
        option time=* -l h_rt=$0
        option gpu=* -l gpu=$0
        option partition=* -q $0
    """,
    name_option="-N",
    partition_option="-q",
    account_option="-P",
    export_all="-V",
    output_options=("-j", "y", "-o", "/dev/null"),
    list_command=("qstat", "-u"),
    stuck=r"(\S+ ){4}(E\w*|h\w*w\w*) .*",
    details_command=("qstat", "-j"),
    cancel_command="qdel",
)
PBS = Queue(
    config_file="conf/pbs.conf",
    default_config="""
        command qsub -V -S /bin/bash
        option mem=* -l mem=$0
        option mem=0
        option num_threads=* -l ncpus=$0
        option num_threads=1
        option time=* -l walltime=$0
        option gpu=* -l ngpus=$0
        option partition=* -q $0
    """,
    name_option="-N",
    partition_option="-q",
    account_option="-A",
    export_all="-V",
    output_options=("-j", "oe", "-o", "/dev/null"),
    list_command=("qstat", "-u"),
    stuck=r".* [CFH] \S+",
    details_command=("qstat", "-f"),
    cancel_command="qdel",
)
QUEUES = {"slurm.pl": SLURM, "queue.pl": GRID_ENGINE, "pbs.pl": PBS}
