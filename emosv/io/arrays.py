"""Trained models as .npz files: a dataclass's fields under dotted names, with no pickle.

A mapping's own name holds its keys. An object of a registered class also has `class`, which holds
the name that it is registered under.
"""

import dataclasses
import types
import typing
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec
import numpy as np

from emosv.errors import EmosvError
from emosv.io.files import replacing
from emosv.registry import Registered
from emosv.types import Array

Naming = Callable[[type, str], str]  # from a class and one of its fields to the stored name


def _as_in_python(_kind: type, field: str) -> str:
    return field


def field_names(kind: Any) -> list[str] | None:
    """Return the field names of a dataclass or a msgspec Struct, and None for anything else."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return [field.name for field in msgspec.structs.fields(kind)]
    return None


def flatten(
    value: Any, naming: Naming = _as_in_python, prefix: str = ""
) -> Iterator[tuple[str, Array]]:
    """Yield every array, number and string within dataclasses, mappings and lists.

    None is left out.
    """
    name = prefix.removesuffix(".")
    if (fields := field_names(type(value))) is not None:
        if isinstance(value, Registered):
            yield f"{prefix}class", np.asarray(value.name)
        for field in fields:
            stored = naming(type(value), field)
            yield from flatten(getattr(value, field), naming, f"{prefix}{stored}.")
    elif isinstance(value, dict):
        yield name, np.array(list(value), str)
        for key, item in value.items():
            yield from flatten(item, naming, f"{prefix}{key}.")
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from flatten(item, naming, f"{prefix}{position}.")
    elif isinstance(value, bytes):
        yield name, np.frombuffer(value, np.uint8)
    elif value is not None:
        array = np.asarray(value)
        if array.dtype.hasobject:
            raise EmosvError(f"{name} cannot be stored: a model holds arrays, numbers and text")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise EmosvError(f"training left {name} not finite; it needs more varied data")
        yield name, array


def rebuild(
    kind: Any, arrays: Mapping[str, Array], naming: Naming = _as_in_python, prefix: str = ""
) -> Any:
    """Invert `flatten`, led by the type annotations."""
    name, origin, arguments = prefix[:-1], typing.get_origin(kind), typing.get_args(kind)

    def inner(kind: Any, key: object) -> Any:
        return rebuild(kind, arrays, naming, f"{prefix}{key}.")

    def is_stored(prefix: str) -> bool:
        return any(f"{key}.".startswith(prefix) for key in arrays)

    if field_names(kind) is not None:
        if issubclass(kind, Registered):
            kind = kind.named(arrays[f"{prefix}class"].item())
        hints, fields = typing.get_type_hints(kind), field_names(kind) or []
        return kind(**{field: inner(hints[field], naming(kind, field)) for field in fields})
    if origin is dict:
        return {key: inner(arguments[1], key) for key in arrays[name].tolist()}
    if origin is list:
        items: list[Any] = []
        while is_stored(f"{prefix}{len(items)}."):
            items.append(inner(arguments[0], len(items)))
        return items
    if origin in (types.UnionType, typing.Union):
        return rebuild(arguments[0], arrays, naming, prefix) if is_stored(prefix) else None
    array = arrays[name]
    if origin is tuple:
        return tuple(array.tolist())
    if kind is bytes:
        return array.tobytes()
    return array.item() if kind in (bool, int, float, str) or origin is Literal else array


def write_npz(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    np.savez(file, allow_pickle=False, **arrays)


def read_npz(file: BinaryIO) -> dict[str, Array]:
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        return dict(arrays)


DAMAGE = (KeyError, ValueError, EOFError, zipfile.BadZipFile)  # what reading a bad file raises


def save_model(path: Path, model: object) -> None:
    arrays = dict(flatten(model))
    with replacing(path) as file:
        write_npz(file, arrays)


def load_model[Model](path: Path, kind: type[Model]) -> Model:
    with path.open("rb") as file:
        try:
            return rebuild(kind, read_npz(file))
        except DAMAGE as cause:
            raise EmosvError(f"{path} is damaged, or holds no {kind.__name__}: {cause}") from None
