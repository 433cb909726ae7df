"""What every script in steps/ shares: options, a log that starts with its command, and jobs."""

import argparse
import logging
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, get_args, get_origin

from emosv import commands
from emosv.config.loading import load_config
from emosv.options import Config
from emosv.parallel.command import parse_command
from emosv.runner import stages
from emosv.runner.stamps import EVERYTHING, outdate
from emosv.runner.watch import WatchedConfig, settings_read

if TYPE_CHECKING:
    from emosv.parallel.jobs import Jobs

log = logging.getLogger("emosv")


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", type=Path, metavar="YAML", help="differences from conf/default.yaml")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override one setting")
    add("--nj", type=commands.at_least_one, help="parallel jobs (default: the cores; 4 in a queue)")
    add("--cmd", help='where jobs run: run.pl, "slurm.pl --mem 4G", queue.pl, pbs.pl, an address')


def _unnumbered[Item, Result](work: Callable[[Item], Result], _job: int, item: Item) -> Result:
    return work(item)


class Step:
    def __init__(self, recipe: Path, arguments: argparse.Namespace, output: Path) -> None:
        config = load_config(recipe / "conf/default.yaml", arguments.config, "", arguments.set)
        self.config: Config = WatchedConfig.of(config)
        self._recipe, self._arguments, self._output = recipe, arguments, output
        self._started: list[Jobs] = []

    def _jobs(self, uses_gpu: bool) -> Jobs:
        from emosv.runner.watched_jobs import WatchedJobs  # only a step that maps needs joblib

        command = parse_command(self._arguments.cmd or "", self._recipe, uses_gpu)
        jobs = WatchedJobs(1 if uses_gpu else self._arguments.nj, command, self._output / "log")
        self._started.append(jobs)
        return jobs

    @cached_property
    def jobs(self) -> Jobs:
        return self._jobs(uses_gpu=False)

    @cached_property
    def gpu_jobs(self) -> Jobs:
        """One worker, which alone asks the queue for the GPUs of `--cmd "... --gpu 1"`."""
        return self._jobs(uses_gpu=True)

    def map[Item, Result](
        self, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Like the built-in `map`, on the step's jobs. The logs are named after the function."""
        name = (work.func if isinstance(work, partial) else work).__name__
        return self.jobs.map(name, partial(_unnumbered, work), items)

    def parts_to_make(self, parts: Iterable[str]) -> list[str]:
        """Return all of the parts, unless only enroll or test has changed.

        The step's other files then stay.
        """
        if not (stage := stages.running):
            return list(parts)
        stage.by_part = True
        return [part for part in parts if stage.parts & {part, EVERYTHING}]

    def close(self) -> None:
        for jobs in self._started:
            jobs.close()


def _start_log(path: Path, command: Sequence[str]) -> None:
    """Everything goes to the file; warnings go to the screen too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"# {shlex.join(command)}\n# started {time.ctime()}\n", encoding="utf-8")
    screen = logging.StreamHandler()
    screen.setLevel(logging.WARNING)
    screen.setFormatter(logging.Formatter("  %(message)s"))
    log.handlers = [screen, logging.FileHandler(path, encoding="utf-8")]
    log.setLevel(logging.INFO)


def _absolute(text: str) -> Path:
    return Path(os.path.abspath(text))


def _parse(main: Callable[..., None], words: Sequence[str]) -> tuple[argparse.Namespace, list[Any]]:
    """Return the options, and a value for each of main's parameters.

    The stamp learns what is read.
    """
    parameters = list(signature(main, eval_str=True).parameters.values())[1:]
    parser = commands.Parser(sys.modules["__main__"].__doc__)
    add_shared_options(parser)
    kinds: list[tuple[bool, list[str]]] = []
    for parameter in parameters:
        is_list = get_origin(parameter.annotation) is list
        kind = get_args(parameter.annotation)[0] if is_list else parameter.annotation
        kinds.append((is_list, list(get_args(kind)[1:])))
        convert = str if kind is str else _absolute
        parser.add_argument(parameter.name, type=convert, nargs="*" if is_list else None)
    arguments = parser.parse(words)
    values = [getattr(arguments, parameter.name) for parameter in parameters]
    if stages.running:
        for (is_list, patterns), value in zip(kinds[:-1], values[:-1], strict=True):
            for path in value if is_list else [value]:
                stages.running.note_input(str(path), patterns or [EVERYTHING])
    return arguments, values


def run_step(main: Callable[..., None]) -> NoReturn:
    """Run main(step, ...). Its parameters are the script's arguments, the output folder last.

    Each is a Path, unless it is annotated as a str. One may be a list. pipeline/arguments.py has
    kinds of Path of which a step reads only a part.
    """
    script, stage = Path(sys.argv[0]).absolute(), stages.running
    options = ["--config", str(stage.plan.config), *stage.plan.job_options] if stage else []
    arguments, values = _parse(main, words := [*options, *sys.argv[1:]])
    output: Path = values[-1]

    def logged() -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that jobs are cancelled
        started = time.perf_counter()
        step = Step(script.parent.parent, arguments, output)
        if stage:
            stage.settings_read = settings_read
        else:
            outdate(output, script.stem)
        _start_log(output / "log" / f"{script.stem}.log", [sys.argv[0], *words])
        try:
            main(step, *values)
        except Exception as error:
            log.info("# failed: %s", commands.explain(error) or repr(error))
            raise
        finally:
            step.close()
        log.info("# finished in %.2f s", time.perf_counter() - started)

    commands.run(logged)
