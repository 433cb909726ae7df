"""What every command shares: option errors with a hint, and user errors with no traceback."""

import argparse
import errno
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from emosv.errors import EmosvError, nearest

RECIPE_MEMORY_CURE = "Lower --nj, ubm.components or extractor.rank"


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str | None, **options: Any) -> None:
        options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        super().__init__(description=description, allow_abbrev=False, **options)

    def parse(
        self, words: Sequence[str] | None = None, intermixed: bool = False
    ) -> argparse.Namespace:
        """With `intermixed`, options may stand between the items of a list of files."""
        parse = self.parse_known_intermixed_args if intermixed else self.parse_known_args
        arguments, unknown = parse(words)
        if options := [word.partition("=")[0] for word in unknown if word.startswith("-")]:
            known = re.findall(r"--[\w-]+", self.format_usage())
            self.error(f"unknown option '{options[0]}'; {nearest(options[0], ['--help', *known])}")
        if unknown:
            self.error(f"one argument too many: '{unknown[0]}'")
        return arguments


def at_least_one(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def channel_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a channel; they are counted from 0")
    return int(text)


def explain(error: BaseException, memory_cure: str = RECIPE_MEMORY_CURE) -> str | None:
    """Return what to tell the user, or None if the error is a bug and deserves its traceback."""
    if isinstance(error, EmosvError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"out of memory. {memory_cure}"
    if isinstance(error, OSError):
        cure = ". Free some space and run again" if error.errno == errno.ENOSPC else ""
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}{error.strerror or error}{cure}"
    return None


def run(main: Callable[[], int | None], memory_cure: str = RECIPE_MEMORY_CURE) -> NoReturn:
    """Run a command's main function and exit."""
    try:
        status = main()
    except KeyboardInterrupt:
        status = 130
    except Exception as error:
        if (message := explain(error, memory_cure)) is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        status = 1
    sys.exit(status)
