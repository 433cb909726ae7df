"""Trained models as .npz files: a dataclass's fields under dotted names, with no pickle."""

import dataclasses
import types
import typing
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from emosv.errors import EmosvError
from emosv.io.files import replacing
from emosv.types import Array

Model = TypeVar("Model")


def flatten(value: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    """Every array, number and string within dataclasses and lists. None is left out."""
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from flatten(getattr(value, field.name), f"{name}{field.name}.")
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from flatten(item, f"{name}{position}.")
    elif value is not None:
        yield name.removesuffix("."), np.asarray(value)


def rebuild(kind: Any, arrays: Mapping[str, Array], name: str = "") -> Any:
    """The inverse of `flatten`, led by the type annotations."""

    def stored(prefix: str) -> bool:
        return any(f"{key}.".startswith(prefix) for key in arrays)

    if dataclasses.is_dataclass(kind):
        hints, fields = typing.get_type_hints(kind), dataclasses.fields(kind)
        values = (rebuild(hints[field.name], arrays, f"{name}{field.name}.") for field in fields)
        return kind(*values)  # type: ignore[operator]
    if typing.get_origin(kind) is list:
        items: list[Any] = []
        while stored(prefix := f"{name}{len(items)}."):
            items.append(rebuild(typing.get_args(kind)[0], arrays, prefix))
        return items
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        return rebuild(typing.get_args(kind)[0], arrays, name) if stored(name) else None
    array = arrays[name.removesuffix(".")]
    return array.item() if kind in (bool, int, float, str) else array


def to_npz(file: BinaryIO, model: object) -> None:
    arrays = dict(flatten(model))
    for name, array in arrays.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise EmosvError(f"training left {name} not finite; it needs more varied data")
    np.savez(file, allow_pickle=False, **arrays)


def from_npz(file: BinaryIO, kind: type[Model]) -> Model:
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            return rebuild(kind, arrays)
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as cause:
        name = getattr(file, "name", "the model")
        raise EmosvError(f"{name} is damaged, or holds no {kind.__name__}: {cause}") from None


def save_model(path: Path, model: object) -> None:
    with replacing(path) as file:
        to_npz(file, model)


def load_model(path: Path, kind: type[Model]) -> Model:
    with path.open("rb") as file:
        return from_npz(file, kind)
