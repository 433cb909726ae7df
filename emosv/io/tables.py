"""Kaldi's tables: `key rest-of-line`, with unique keys."""

import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from emosv.errors import EmosvError
from emosv.io.files import reading, write_lines


class Table(dict[str, str]):
    """A table that remembers each key's line, for error messages."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.lines: dict[str, int] = {}

    def where(self, key: str) -> str:
        return f"{self.path}:{self.lines[key]}"

    def fields(self, key: str, form: str) -> list[str]:
        """Return the words after the key, as many as those of `form`.

        One in brackets may be left out.
        """
        words = self[key].split()
        if not 0 <= len(form.split()) - len(words) <= form.count("["):
            raise EmosvError(f"{self.where(key)}: '{key}' must be followed by: {form}")
        return words

    def require_keys_in(self, other: Table) -> None:
        for key in self:
            if key not in other:
                raise EmosvError(f"{self.where(key)}: '{key}' is not in {other.path}")


def composed(name: str) -> str:
    """Return one spelling for an accented name, which macOS and Linux store differently."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    with reading(path) as file:
        yield from enumerate(file, 1)


def read_table(path: Path, keep_first: bool = False) -> Table:
    """Read in any order. A repeated key is an error, unless `keep_first`."""
    table = Table(path)
    for number, line in numbered_lines(path):
        if not (words := line.split(maxsplit=1)):
            continue
        key = composed(words[0])
        if key not in table:
            table[key], table.lines[key] = "".join(words[1:]).strip(), number
        elif not keep_first:
            raise EmosvError(f"{path}:{number}: '{key}' is already on line {table.lines[key]}")
    return table


def write_table(path: Path, table: Mapping[str, object]) -> None:
    """Write in the byte order that Kaldi asks for, which for UTF-8 is code point order."""
    write_lines(path, (f"{key} {table[key]}".rstrip() for key in sorted(table)))


def read_numbers(path: Path) -> dict[str, float]:
    return {key: float(value) for key, value in read_table(path).items()}
