"""Where jobs run: the --cmd strings that Kaldi users type."""

import re
import shlex
from dataclasses import dataclass
from pathlib import PurePath
from typing import NoReturn

from emosv.commands import Parser, at_least_one
from emosv.errors import EmosvError, nearest

SCHEDULERS = {"run.pl": "local", "slurm.pl": "slurm", "queue.pl": "sge", "pbs.pl": "pbs"}
_UNITS = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


@dataclass(frozen=True)
class Command:
    scheduler: str  # a value of SCHEDULERS, or the address of a Dask scheduler
    memory: int | None = None  # bytes for a job
    threads: int = 1
    max_jobs: int | None = None
    queue: str | None = None
    resources: tuple[str, ...] = ()

    @property
    def is_local(self) -> bool:
        return self.scheduler == "local"


class _Options(Parser):
    def error(self, message: str) -> NoReturn:
        raise EmosvError(f"--cmd: {message}")


def parse_memory(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT])I?B?", text.upper())):
        raise EmosvError(f"'{text}' is not an amount of memory such as 4G or 500M")
    return int(float(match[1]) * _UNITS[match[2]])


def parse_command(text: str) -> Command:
    try:
        program, *words = shlex.split(text) or ["run.pl"]
    except ValueError as cause:
        raise EmosvError(f"--cmd: {cause}") from None
    scheduler = program if "://" in program else SCHEDULERS.get(PurePath(program).name)
    if scheduler is None:
        raise EmosvError(f"--cmd: unknown program '{program}'; {nearest(program, SCHEDULERS)}")
    if "--config" in words:
        raise EmosvError("--cmd: in place of --config, put the site's options in conf/cluster.yaml")
    parser = _Options(None, add_help=False)
    parser.add_argument("--mem", type=parse_memory)
    parser.add_argument("--num-threads", type=at_least_one, default=1)
    parser.add_argument("--max-jobs-run", type=at_least_one)
    parser.add_argument("-q", "-p", "--partition", dest="queue")
    parser.add_argument("-l", action="append", default=[], dest="resources")
    parser.add_argument("--gpu", choices=["0"])
    got = parser.parse(words)
    resources = tuple(got.resources)
    return Command(scheduler, got.mem, got.num_threads, got.max_jobs_run, got.queue, resources)
