"""Kaldi's conf/slurm.conf, queue.conf and pbs.conf, which turn options into a scheduler's words."""

import os
import re
import shlex
from dataclasses import dataclass

from emosv.errors import EmosvError, nearest


@dataclass(frozen=True)
class QueueConfig:
    source: str  # its name in messages
    command: list[str]  # `command sbatch --export=PATH`
    rules: dict[tuple[str, str], list[str]]  # `option mem=* --mem-per-cpu $0`, by name and value
    defaults: dict[str, str]  # `default gpu=0`

    def translate(self, name: str, value: str) -> list[str]:
        """Return the scheduler's words for `--name value`.

        A rule for that very value beats one for *.
        """
        words = self.rules.get((name, value), self.rules.get((name, "*")))
        if words is None:
            option = spelled(name)
            known = {spelled(described) for described, _ in self.rules}
            hint = "" if option in known else f"; {nearest(option, known)}"
            raise EmosvError(f"--cmd: {self.source} has no rule for '{option} {value}'{hint}")
        return [word.replace("$0", value) for word in words]


def spelled(name: str) -> str:
    """Return an option as it is typed: num_threads is --num-threads."""
    return "--" + name.replace("_", "-")


def split_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as cause:
        raise EmosvError(f"cannot read '{text}': {cause}") from None


def _words(text: str) -> list[str]:
    """Kaldi hands these lines to a shell, so they may hold quotes and $VARIABLES."""
    return [os.path.expandvars(word) for word in split_words(text)]


def parse_queue_config(text: str, source: str) -> QueueConfig:
    command: list[str] = []
    rules: dict[tuple[str, str], list[str]] = {("gpu", "0"): []}  # no GPU needs no words
    defaults = {}
    for number, whole in enumerate(text.splitlines(), 1):
        line = whole.partition("#")[0].strip()
        try:
            if match := re.fullmatch(r"command\s+(.+)", line):
                command = _words(match[1])
            elif match := re.fullmatch(r"option\s+([^=\s]+)=(\S+)(.*)", line):
                rules[match[1], match[2]] = _words(match[3])
            elif match := re.fullmatch(r"default\s+([^=\s]+)=(\S+)", line):
                defaults[match[1]] = match[2]
            elif line:
                raise EmosvError("expected 'command ...', 'option NAME=VALUE ...' or 'default ...'")
        except EmosvError as cause:
            raise EmosvError(f"{source}, line {number}: {cause}") from None
    if not command:
        raise EmosvError(f"{source} needs a line that says how to submit, such as 'command sbatch'")
    return QueueConfig(source, command, rules, defaults)
