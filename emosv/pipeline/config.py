"""Settings: conf/default.yaml, then a config's differences, its corpus's, and --set."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from emosv.errors import EmosvError, nearest
from emosv.io.files import read_text
from emosv.options import Config, Site

Tree = dict[str, Any]
Schema = TypeVar("Schema")
HINTS = {
    "enum": "conf/default.yaml lists the choices",
    "missing required field": "if emosv was upgraded, lay the recipe out again with `emosv new`",
}


class _Loader(yaml.BaseLoader):
    """Leaves scalars as text for the schema to convert, as YAML 1.1 would misread 1e-3 or 010."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value).lower()) in seen:
                raise yaml.MarkedYAMLError(None, None, f"'{name}' is set twice", key.start_mark)
            seen.add(name)
        return {
            str(key).lower(): value for key, value in super().construct_mapping(node, deep).items()
        }


def _parse(text: str, source: object) -> Any:
    try:
        return yaml.load(text.replace("\N{NO-BREAK SPACE}", " "), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        cure = " (indent with spaces, not tabs)" if "\\t" in str(error.problem) else ""
        raise EmosvError(f"{source}{line}: {error.problem}{cure}") from None
    except yaml.YAMLError as error:
        raise EmosvError(f"{source} is not YAML: {error}") from None


def leaves(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting under its dotted name."""
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _mapping(value: Any, source: object) -> Tree:
    if not isinstance(value, dict):
        raise EmosvError(f"{source} must hold settings, written as `key: value`")
    return value


def _read(path: Path, corpus: str) -> Tree:
    tree = _mapping(_parse(read_text(path), path), path)
    corpora = _mapping(tree.pop("corpora", {}), f"{path}: corpora")
    own = _mapping(corpora.get(corpus, {}), f"{path}: corpora.{corpus}")
    return dict(leaves(tree)) | dict(leaves(own))


def _assignment(text: str) -> Tree:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise EmosvError(f"--set takes key=value, not '{text}'")
    return {key.lower(): _parse(value, f"--set {key}") if value.startswith("[") else value}


def _typed(value: Any, default: Any) -> Any:
    """The spellings of lists, truth values and nothing that people use."""
    if not isinstance(value, str):
        return value
    word = value.lower()
    if isinstance(default, list):
        return word.replace(",", " ").split()
    if default == "null":  # a path or a name, whose letter case matters
        return None if word in ("", "~", "null", "none") else value
    truths = {"yes": True, "on": True, "no": False, "off": False}
    return truths.get(word, word) if default in ("true", "false") else word


def _convert(settings: Tree, schema: type[Schema]) -> Schema:
    tree: Tree = {}
    for name, value in settings.items():
        *groups, key = name.split(".")
        node = tree
        for group in groups:
            node = node.setdefault(group, {})
        node[key] = value
    try:
        return msgspec.convert(tree, schema, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        name = re.sub(r"(\[\d+])?`$", "", place)
        shown = f"{name}={settings[name]!r}" if name in settings else name or "settings"
        hint = next((f"; {text}" for sign, text in HINTS.items() if sign in problem), "")
        raise EmosvError(f"{shown}: {problem}{hint}") from None


def load_config(
    defaults: Path, config: Path | None = None, corpus: str = "", assignments: Iterable[str] = ()
) -> Config:
    known = _read(defaults, corpus)
    settings = dict(known)
    layers = [(str(config), _read(config, corpus))] if config and config != defaults else []
    for source, layer in [*layers, *(("--set", _assignment(text)) for text in assignments)]:
        for name in layer:
            if name not in known:
                raise EmosvError(f"{source}: unknown setting '{name}'; {nearest(name, known)}")
        settings |= layer
    return _convert({name: _typed(value, known[name]) for name, value in settings.items()}, Config)


def load_site(path: Path) -> Site:
    """conf/cluster.yaml."""
    settings = {name: _typed(value, "null") for name, value in _read(path, "").items()}
    return _convert(settings, Site)


def to_tree(config: Config) -> Tree:
    tree: Tree = msgspec.json.decode(msgspec.json.encode(config))
    return tree


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(to_tree(config), sort_keys=False, allow_unicode=True)
