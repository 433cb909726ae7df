"""The file that a user names for a command's result. Only an earlier result is ever replaced."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from emosv.errors import EmosvError

STDOUT = 1


def _is_stdout(path: Path) -> bool:
    return str(path) == "-" or (path.exists() and os.path.samestat(path.stat(), os.fstat(STDOUT)))


def _require_replaceable(path: Path, kind: str, is_kind: Callable[[Path], bool]) -> None:
    (folder := path.resolve().parent).mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(folder, os.W_OK):
        raise EmosvError(f"{path} cannot be written; name a file in a folder of yours")
    if path.exists() and path.stat().st_size and not is_kind(path):
        raise EmosvError(f"{path} exists and is not {kind}, so it is kept; name a new file")


@contextmanager
def _streamed(target: Path | int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield (result := Path(folder, "result"))
        with result.open("rb") as source, open(target, "wb", closefd=target != STDOUT) as stream:
            shutil.copyfileobj(source, stream)


@contextmanager
def output_file(path: Path, kind: str, is_kind: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield a regular file's path, at which to write the result. Enter it before the long work.

    A link is followed. A pipe, a device or `-` gets the result when the block ends.
    """
    if _is_stdout(path):
        with _streamed(STDOUT) as result:
            yield result
    elif path.is_fifo() or path.is_char_device():
        with _streamed(path) as result:
            yield result
    else:
        _require_replaceable(path, kind, is_kind)
        yield path.resolve()


def announce(path: Path, contents: str) -> None:
    """Say what the output holds, without mixing that into it."""
    print(f"{path} has {contents}", file=sys.stderr if _is_stdout(path) else sys.stdout)
