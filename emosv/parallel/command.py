"""Where jobs run: the lines of cmd.sh that Kaldi users type, with Kaldi's meaning."""

from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

from emosv.errors import EmosvError, nearest
from emosv.io.files import read_text
from emosv.parallel.queue_config import QueueConfig, parse_queue_config, spelled, split_words
from emosv.parallel.queues import QUEUES, Queue
from emosv.parallel.submission import Submission, plan_submission


@dataclass(frozen=True)
class Command:
    """With neither a submission nor an address, jobs run on this machine."""

    submission: Submission | None = None
    address: str | None = None  # of a running Dask scheduler
    threads: int = 1
    max_jobs: int | None = None
    tries: int = 1
    ignored: str = ""  # options that mean nothing without a queue

    @property
    def is_local(self) -> bool:
        return not (self.submission or self.address)


@dataclass
class _Line:
    """What follows the program. Kaldi looks --options up, and passes other words on."""

    options: dict[str, str] = field(default_factory=dict)
    passed: list[str] = field(default_factory=list)
    job_limits: list[int] = field(default_factory=list)
    slots: int = 1  # of Grid Engine's -pe


def _take(words: list[str], option: str) -> str:
    if not words or words[0].startswith("--"):
        raise EmosvError(f"--cmd: {option} needs a value")
    return words.pop(0)


def _count(option: str, text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise EmosvError(f"--cmd: {option} takes a whole number of 1 or more, not '{text}'")
    return int(text)


def _parse_line(words: list[str]) -> _Line:
    line, previous = _Line(), ""
    while words:
        word = words.pop(0)
        if word.startswith("--") and "=" in word:
            word, value = word.split("=", 1)
            words.insert(0, value)
        if word in ("--max-jobs-run", "-tc"):  # -tc is for array jobs, which workers are not
            line.job_limits.append(_count(word, _take(words, word)))
        elif word.startswith("--"):
            line.options[word[2:].replace("-", "_")] = _take(words, word)
        elif word == "-sync":  # a step always waits for its jobs
            _take(words, word)
        elif word == "-pe":
            environment, slots = _take(words, word), _take(words, word)
            line.slots = _count(word, slots.partition("-")[0] or "1")  # the least of a range
            line.passed += [word, environment, slots]
        elif word.startswith("-") or previous.startswith("-"):
            line.passed.append(word)
        else:
            raise EmosvError(f"--cmd: '{word}' follows no option")
        previous = word if line.passed[-1:] == [word] else ""
    return line


def _site_rules(queue: Queue, named: str | None, recipe: Path) -> QueueConfig | None:
    """Return the Kaldi config that --config names, or the one where Kaldi looks, if it is there."""
    path = recipe / Path(named or queue.config_file).expanduser()
    if named and not path.is_file():
        raise EmosvError(f"--cmd: there is no {path}")
    return parse_queue_config(read_text(path), str(path)) if path.is_file() else None


def _queued(queue: Queue, line: _Line, recipe: Path) -> Command:
    rules = _site_rules(queue, line.options.pop("config", None), recipe)
    options = (rules.defaults if rules else {}) | line.options
    default_limit = options.pop("max_jobs_run", None)
    limits = line.job_limits or ([_count("max_jobs_run", default_limit)] if default_limit else [])
    threads = _count("--num-threads", options.get("num_threads", str(line.slots)))
    submission = plan_submission(queue, rules, options, line.passed, threads, recipe)
    return Command(submission, threads=threads, max_jobs=min(limits, default=None))


def _unqueued(address: str | None, line: _Line) -> Command:
    threads = _count("--num-threads", line.options.pop("num_threads", "1"))
    line.options.pop("gpu", None)
    ignored = [f"{spelled(name)} {value}" for name, value in line.options.items()] + line.passed
    max_jobs = min(line.job_limits, default=None)
    return Command(address=address, threads=threads, max_jobs=max_jobs, ignored=" ".join(ignored))


def parse_command(text: str, recipe: Path, uses_gpu: bool = False) -> Command:
    """Parse a --cmd line, with the recipe's conf/cluster.yaml and any Kaldi config of the queue."""
    words, tries = split_words(text) or ["run.pl"], 1
    if PurePath(words[0]).name == "retry.pl":
        words, tries = words[1:], 2
        if words[:1] == ["--num-tries"]:
            option = words.pop(0)
            tries = _count(option, _take(words, option))
        if not words:
            raise EmosvError("--cmd: retry.pl goes in front of another, as in 'retry.pl queue.pl'")
    first, program = words[0], PurePath(words[0]).name
    if "://" not in first and program not in (programs := ["run.pl", *QUEUES]):
        raise EmosvError(f"--cmd: unknown program '{first}'; {nearest(program, programs)}")
    line = _parse_line(words[1:])
    if not uses_gpu:  # It would stand idle.
        line.options.pop("gpu", None)
    if program in QUEUES:
        command = _queued(QUEUES[program], line, recipe)
    else:
        command = _unqueued(first if "://" in first else None, line)
    return replace(command, tries=tries)
