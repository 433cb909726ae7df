"""The sbatch or qsub line for a worker, from a --cmd line, Kaldi's rules and conf/cluster.yaml."""

import math
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from emosv.config.loading import load_site
from emosv.errors import EmosvError
from emosv.options import Site
from emosv.parallel.queue_config import QueueConfig, parse_queue_config, split_words
from emosv.parallel.queues import GRID_ENGINE, PBS, SLURM, Queue

_UNITS = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
# The schedulers' own ways to ask for time and for memory.
_ASKS_TIME = re.compile(r"^-t$|^--time(=|$)|\b(h_rt|walltime)=")
_ASKS_MEMORY = re.compile(r"^--mem(-per-cpu)?(=|$)|\b(mem|mem_free)=")


@dataclass(frozen=True)
class Submission:
    """How to get one worker from a queue."""

    queue: Queue
    words: tuple[str, ...]  # sbatch or qsub with its options
    memory: int | None  # the bytes that a job may use, where that is known
    recipe: Path  # the folder of path.sh
    interface: str | None


def _bytes(text: str, queue: Queue) -> int:
    if text.isdecimal():
        return int(text) * (2**20 if queue is SLURM else 1)
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT])I?B?", text.upper())):
        raise EmosvError(f"'{text}' is not an amount of memory such as 4G or 500M")
    return int(float(match[1]) * _UNITS[match[2]])


def _megabytes(size: float) -> str:
    return f"{math.ceil(size / 2**20)}M"


def _clock_time(text: str) -> str:
    """Any of Slurm's forms as hours:minutes:seconds. To Slurm, a lone number is minutes."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?", text)):
        return text
    days, hours, minutes, seconds = (int(number or 0) for number in match.groups())
    if not (match[1] or match[4]):
        hours, minutes, seconds = 0, hours, minutes
    return f"{24 * days + hours + minutes // 60:02}:{minutes % 60:02}:{seconds:02}"


def _in_queue_terms(name: str, value: str, queue: Queue, by_site_rules: bool = False) -> str:
    """Return a value as typed, unless this scheduler could not read it, or would read it otherwise.

    A site's own rules get a time as they do in Kaldi, but for days, which only Slurm reads.
    """
    if name == "mem" and not re.fullmatch(r"\d+[KMGT]?", value.upper()):
        return _megabytes(_bytes(value, queue))
    if name == "time" and queue is not SLURM and ("-" in value or not by_site_rules):
        return _clock_time(value)
    return value


def _detach_resources(words: list[str]) -> list[str]:
    """qsub reads `-lselect=1` as `-l select=1`."""
    return [
        part
        for word in words
        for part in (["-l", word[2:]] if re.match(r"-l\w+=", word) else [word])
    ]


def _into_select(words: list[str]) -> list[str]:
    """PBS Pro refuses `mem=` and `ncpus=` beside `select=` or `place=`, so they move into the
    first chunk of `select=`, where the worker runs."""
    lists = {n: word.split(",") for n, word in enumerate(words) if n and words[n - 1] == "-l"}
    resources = [resource for listed in lists.values() for resource in listed]
    moved = [resource for resource in resources if resource.startswith(("mem=", "ncpus="))]
    if not (moved and any(resource.startswith(("select=", "place=")) for resource in resources)):
        return words
    if not (selects := [resource for resource in resources if resource.startswith("select=")]):
        return _into_select([*words, "-l", "select=1"])
    chunk, plus, rest = selects[-1].partition("+")
    for resource in moved:
        if re.search(f"[:=]{resource.partition('=')[0]}=", chunk):
            raise EmosvError(f"--cmd: both {chunk} and {resource} are asked for; keep one")
    changed = {selects[-1]: ":".join([chunk, *moved]) + plus + rest}
    kept: list[str] = []
    for position, word in enumerate(words):
        if position not in lists:
            kept.append(word)
        elif left := [changed.get(each, each) for each in lists[position] if each not in moved]:
            kept.append(",".join(left))
        else:
            kept.pop()  # its -l
    return kept


def _site_memory(size: int, queue: Queue, threads: int) -> list[str]:
    """conf/cluster.yaml's memory is for a whole job. Grid Engine counts it by the slot."""
    if queue is SLURM:
        return ["--mem", _megabytes(size)]
    if queue is GRID_ENGINE:
        return ["-l", f"mem_free={_megabytes(size / threads)}"]
    return ["-l", f"mem={_megabytes(size)}"]


def _site_words(site: Site, queue: Queue, given: list[str]) -> list[str]:
    """Return the site's partition and account, unless the given words name others."""
    choices = {queue.partition_option: site.partition, queue.account_option: site.account}
    open_choices = {option: name for option, name in choices.items() if option not in given}
    return [word for option, name in open_choices.items() if name for word in (option, name)]


def plan_submission(
    queue: Queue,
    site_rules: QueueConfig | None,
    options: dict[str, str],
    passed: list[str],
    threads: int,
    recipe: Path,
) -> Submission:
    """`options` go through the rules, and `passed` words go to the scheduler as they are.

    conf/cluster.yaml fills in what they leave open. A site with rules of its own gets no time
    or memory from there, so that its lines ask for what they do in Kaldi.
    """
    site = load_site(recipe / "conf/cluster.yaml")
    rules = site_rules or parse_queue_config(queue.default_config, "the default queue config")
    asked = [word for directive in site.directives for word in split_words(directive)]
    asked += [queue.export_all if word == "-V" else word for word in passed]
    for name, value in options.items():
        asked += rules.translate(name, _in_queue_terms(name, value, queue, bool(site_rules)))
    program, *fixed = rules.command
    if queue is not SLURM:
        asked, fixed = _detach_resources(asked), _detach_resources(fixed)
    memory = _bytes(options.get("mem", "0"), queue) * (1 if queue is PBS else threads)

    filled = _site_words(site, queue, rules.command + asked)
    if not site_rules and not any(map(_ASKS_TIME.search, asked)):
        filled += rules.translate("time", _in_queue_terms("time", site.time, queue))
    if not site_rules and "mem" not in options and not any(map(_ASKS_MEMORY.search, asked)):
        memory = _bytes(site.memory, queue)
        filled += _site_memory(memory, queue, threads) if memory else []

    words = [program, queue.name_option, "emosv", *fixed, *filled, *asked]
    if not (shutil.which(program) or shutil.which(recipe / program)):
        raise EmosvError(f"{program} is not on PATH; --cmd run.pl runs on this machine")
    words = _into_select(words) if queue is PBS else words
    return Submission(queue, tuple(words), memory or None, recipe, site.interface)
