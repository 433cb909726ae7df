"""Classes that the config and stored models know by name, and plug-ins that add some."""

import hashlib
import importlib.util
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import msgspec

from emosv.errors import EmosvError, nearest
from emosv.options import Config


class UnknownName(EmosvError):
    """No class is registered under a name."""

    def __init__(self, family: str, name: str, hint: str) -> None:
        super().__init__(family, name, hint)
        self.family, self.name, self.hint = family, name, hint

    def __str__(self) -> str:
        return f"unknown {self.family} '{self.name}'; {self.hint}"


class Registered:
    """`class Stream(Registered, family="stream")` starts a registry, and a subclass enters it by
    being defined: `class Pitch(Stream, name="pitch")`."""

    family: ClassVar[str]
    registry: ClassVar[dict[str, type[Any]]]
    name: ClassVar[str]
    defaults: ClassVar[Mapping[str, Any]] = {}  # of a plug-in's own settings

    def __init_subclass__(cls, name: str | None = None, family: str | None = None) -> None:
        if family:
            cls.family, cls.registry = family, {}
        if name:
            # A notebook may well define the same class twice.
            taken = cls.registry.get(name)
            if taken and (is_built_in(taken) or taken.__qualname__ != cls.__qualname__):
                raise EmosvError(f"there is a {cls.family} called '{name}' already; rename yours")
            cls.name, cls.registry[name] = name, cls

    @classmethod
    def named(cls, name: str) -> type[Self]:
        members = {key: kind for key, kind in cls.registry.items() if issubclass(kind, cls)}
        if name not in members:
            raise UnknownName(cls.family, name, nearest(name, members))
        return members[name]

    @classmethod
    def own_settings(cls, config: Config) -> dict[str, Any]:
        """Return the class's `defaults`, with any that the config sets as `custom.<name>.<key>`."""
        options = dict(cls.defaults)
        for key, value in config.custom.get(cls.name, {}).items():
            setting = f"custom.{cls.name}.{key}"
            if key not in options:
                hint = nearest(key, options) or f"{cls.name} has no `defaults`"
                raise EmosvError(f"unknown setting '{setting}'; {hint}")
            try:
                options[key] = msgspec.convert(value, type(options[key]), strict=False)
            except msgspec.ValidationError as cause:
                raise EmosvError(f"{setting}={value!r}: {cause}") from None
        return options


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("emosv.")


def load_plugins(files: Iterable[str | Path]) -> None:
    """Run each of the user's Python files once, so that the classes in it are registered."""
    for file in files:
        path = Path(file).expanduser().resolve()
        module_name = f"emosv_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
        if module_name in sys.modules:
            continue
        spec = importlib.util.spec_from_file_location(module_name, path)
        if not (spec and spec.loader and path.is_file()):
            raise EmosvError(f"the plug-in {file} is not a Python file")
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[module_name]
            raise
