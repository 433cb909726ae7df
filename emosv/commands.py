"""What every command shares: option errors with a hint, and user errors with no traceback."""

import argparse
import errno
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from emosv.errors import EmosvError, nearest


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str | None, **options: Any) -> None:
        options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        super().__init__(description=description, allow_abbrev=False, **options)

    def parse(self, words: Sequence[str] | None = None) -> argparse.Namespace:
        arguments, unknown = self.parse_known_args(words)
        if unknown:
            word = unknown[0].partition("=")[0]
            parser = getattr(arguments, "subparser", self)
            parser.error(f"unknown option '{word}'; {nearest(word, parser._option_string_actions)}")
        return arguments


def at_least_one(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def explain(error: BaseException) -> str | None:
    """What to tell the user, or None if the error is a bug and deserves its traceback."""
    if isinstance(error, EmosvError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Lower --nj, ubm.components or extractor.rank"
    if isinstance(error, OSError):
        cure = ". Free some space and run again" if error.errno == errno.ENOSPC else ""
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}{error.strerror or error}{cure}"
    return None


def run(main: Callable[[], int | None]) -> NoReturn:
    """Run a command's main function and exit."""
    try:
        status = main()
    except KeyboardInterrupt:
        status = 130
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        status = 1
    sys.exit(status)
