"""Text in, and whole files out."""

import hashlib
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from emosv.errors import EmosvError

PARTIAL = ".emosv-part"


@contextmanager
def reading(path: Path) -> Iterator[TextIO]:
    """A UTF-8 text file, with or without a byte order mark, under any line ending."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise EmosvError(f"{path} is not UTF-8 text; save it with the encoding UTF-8") from None


def read_text(path: Path) -> str:
    with reading(path) as file:
        return file.read()


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_lines(path, [text.removesuffix("\n")])


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with replacing(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)


def visible_files(folder: Path, enters: Callable[[str, str], bool]) -> Iterator[tuple[str, str]]:
    """Yield the parent and the name of each file at any depth, in order, with hidden ones left out.

    Links are followed, to each folder once. `enters(parent, name)` says which folders to go into.
    """
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and enters(parent, name))
        yield from ((parent, name) for name in sorted(files) if name[0] != ".")


def digest(*parts: object) -> str:
    """Return a short fingerprint of plain values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def signature(path: str | Path) -> tuple[int, int] | None:
    """Size and time of last change: enough to notice a new file under an old name."""
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    # Unlike mtime, ctime also moves when `cp -p` or an unpacked archive restores an old date.
    return status.st_size, status.st_ctime_ns
