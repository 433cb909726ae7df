"""Kaldi's ark and scp files. The one module that calls kaldiio.

kaldiio's own loaders unpickle records, run commands and return truncated vectors, so files are
opened here and only its matrix reader and writer are used.
"""

import itertools
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from kaldiio import matio

from emosv.errors import EmosvError
from emosv.io.files import replacing
from emosv.io.tables import composed, read_table, write_table
from emosv.types import Array

RANGE_OVERSHOOT = 3  # rows that Kaldi forgives a range past the end


class Record(NamedTuple):
    """Where one array lies."""

    ark: str
    offset: int


Index = dict[str, Record]


@contextmanager
def ark_writer(path: Path, index: Index) -> Iterator[Callable[[str, Array], None]]:
    """write(key, array), which notes in `index` where the array lies. No array, no file."""
    ark, files = str(path.absolute()), list[BinaryIO]()

    def write(key: str, array: Array) -> None:
        if not files:
            files.append(stack.enter_context(replacing(path)))
        files[0].write(f"{key} ".encode())
        index[key] = Record(ark, files[0].tell())
        matio.write_array(files[0], np.asarray(array, np.float32))

    with ExitStack() as stack:
        yield write


def write_ark(path: Path, arrays: Iterable[tuple[str, Array]]) -> Index:
    index: Index = {}
    with ark_writer(path, index) as write:
        for key, array in arrays:
            write(key, array)
    return index


def write_scp(path: Path, index: Mapping[str, Record]) -> None:
    write_table(path, {key: f"{ark}:{offset}" for key, (ark, offset) in index.items()})


def _parse_scp(path: Path) -> Index:
    table, index = read_table(path), {}
    for key, value in table.items():
        ark, _, offset = value.rpartition(":")
        if not (ark and offset.isdecimal()):
            raise EmosvError(f"{table.where(key)}: '{value}' is not ARK:OFFSET")
        index[key] = Record(ark, int(offset))
    return index


def read_scp(path: Path) -> Index:
    """Read an index that a step wrote. Its arks lie beside it, also after the folder was copied."""
    folder = str(path.absolute().parent)
    return {
        key: Record(os.path.join(folder, os.path.basename(ark)), offset)
        for key, (ark, offset) in _parse_scp(path).items()
    }


def _read_binary(file: BinaryIO) -> Array:
    start = file.tell()
    header = file.read(15)
    file.seek(start)
    if header[2:5] in (b"FV ", b"DV ", b"FM ", b"DM "):
        shape = struct.unpack_from("<xixi" if header[3:4] == b"M" else "<xi", header, 5)
        size = (4 if header[2:3] == b"F" else 8) * shape[0] * (shape[1] if shape[1:] else 1)
        if min(shape) < 0 or start + 5 + 5 * len(shape) + size > os.fstat(file.fileno()).st_size:
            raise ValueError("it is cut short")
    elif header[2:4] != b"CM":
        raise ValueError("it is not a float matrix or vector")
    return matio.read_matrix_or_vector(file)


def _read_text_vector(file: BinaryIO) -> Array:
    words = file.readline().split()
    if words[:1] != [b"["] or words[-1:] != [b"]"]:
        raise ValueError("it is neither binary Kaldi data nor a whole text vector")
    return np.array(words[1:-1], np.float32)


def _read_array(file: BinaryIO) -> Array:
    start = file.tell()
    is_binary = file.read(2) == b"\0B"
    file.seek(start)
    try:
        return _read_binary(file) if is_binary else _read_text_vector(file)
    except (ValueError, AssertionError, struct.error) as cause:
        raise EmosvError(f"{file.name}: refused the record at byte {start}: {cause}") from None


def load(records: Iterable[Record]) -> Iterator[Array]:
    """Yield the arrays, read-only, in the order asked for."""
    for ark, run in itertools.groupby(records, lambda record: record.ark):
        with open(ark, "rb") as file:
            for record in run:
                file.seek(record.offset)
                yield _read_array(file)


@dataclass(frozen=True)
class Archived:
    """Arrays that are read anew on each pass, so that a job can be handed them at no cost."""

    records: Sequence[Record]

    def __iter__(self) -> Iterator[Array]:
        return load(self.records)

    def __len__(self) -> int:
        return len(self.records)


def load_batches(records: Iterable[Record], size: int) -> Iterator[Array]:
    """Arrays of one shape, stacked `size` at a time."""
    arrays = load(records)
    while batch := list(itertools.islice(arrays, size)):
        yield np.stack(batch)


def read_vectors(scp: Path) -> dict[str, Array]:
    index = read_scp(scp)
    return dict(zip(index, load(index.values()), strict=True))


def _read_ark(path: Path) -> Iterator[tuple[str, Array]]:
    with path.open("rb") as file:
        while True:
            token = b"".join(iter(lambda: file.read(1).strip(b" "), b""))
            if key := token.decode("utf-8-sig", "replace").strip():
                yield composed(key), _read_array(file)
            elif not file.peek(1):
                return


def _foreign_entries(scp: Path) -> Iterator[tuple[str, Record, str | None]]:
    """Key, record and range of each line. A path starts here, as in Kaldi, or above the scp."""
    table, bases = read_table(scp), [Path.cwd(), *scp.absolute().parents]

    @cache
    def found(ark: str) -> str | None:
        return next((str(base / ark) for base in bases if (base / ark).is_file()), None)

    for key, value in table.items():
        entry = re.fullmatch(r"(.+?)(?::(\d+))?(?:\[([^][]*)])?", value)
        if not (entry and (ark := found(entry[1]))):
            raise EmosvError(f"{table.where(key)}: '{value}' is not ARK:OFFSET, with a file as ARK")
        yield key, Record(ark, int(entry[2] or 0)), entry[3]


def foreign_arks(scp: Path) -> list[str]:
    return sorted({record.ark for _, record, _ in _foreign_entries(scp)})


def _in_range(array: Array, ranges: str | None) -> Array:
    """Kaldi's `first:last`, of a vector or of rows and then columns. `:` is all of them."""
    for axis, text in enumerate([] if ranges is None else ranges.split(",")):
        if axis >= array.ndim or not re.fullmatch(r"\d+:\d+|:", text):
            raise ValueError
        if text != ":":
            first, last = map(int, text.split(":"))
            size, spare = array.shape[axis], RANGE_OVERSHOOT if axis == 0 else 0
            if not first <= last < size + spare or first >= size:
                raise ValueError
            array = array.take(range(first, min(last + 1, size)), axis)
    return array


def _read_scp(scp: Path) -> Iterator[tuple[str, Array]]:
    entries = list(_foreign_entries(scp))
    for (key, _, ranges), array in zip(entries, load(entry[1] for entry in entries), strict=True):
        try:
            yield key, _in_range(array, ranges)
        except ValueError:
            raise EmosvError(f"{scp}: '{key}' of shape {array.shape} has no [{ranges}]") from None


def read_foreign_vectors(path: Path) -> dict[str, Array]:
    """Read another program's ark or scp.

    Its vectors must be finite, of one length, and one to a key.
    """
    entries = _read_scp(path) if path.suffix == ".scp" else _read_ark(path)
    vectors: dict[str, Array] = {}
    for key, array in entries:
        vector = np.atleast_1d(array.squeeze())
        if key in vectors:
            raise EmosvError(f"{path}: '{key}' appears twice")
        if vector.ndim != 1 or vector.shape != next(iter(vectors.values()), vector).shape:
            raise EmosvError(f"{path}: '{key}' has shape {array.shape}; need vectors of one length")
        if not np.isfinite(vector).all():
            raise EmosvError(f"{path}: '{key}' holds a NaN or an infinity")
        vectors[key] = vector
    return vectors
