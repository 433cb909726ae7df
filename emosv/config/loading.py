"""Settings: conf/default.yaml, then a config's differences, its corpus's, and --set."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec.inspect import DictType, StrType, VarTupleType, type_info

from emosv.errors import EmosvError, nearest
from emosv.io.files import read_text
from emosv.options import Config, Options, Site

Tree = dict[str, Any]

# The settings of release 0.5.0 that one fitted calibration has replaced.
REMOVED = {
    f"final.{name}"
    for name in (
        *("cohort", "cohort_share", "cohort_weight", "side_penalty", "llr_scale", "fallback"),
        *("corpus_shift", "session_shift", "pretrained_shift", "pretrained_share"),
        *("shared_channel_prior", "out_of_domain_ramp", "far_out_of_domain_ramp", "narrow_ramp"),
        *("not_clean_ramp", "long_speech_ramp", "noisy_test_ramp", "noisy_enrolment_ramp"),
    )
}


class _Loader(yaml.BaseLoader):
    """Leaves scalars as text, since only a setting's type says whether 4:00:00 is a number."""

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
    of_corpus = _mapping(corpora.get(corpus, {}), f"{path}: corpora.{corpus}")
    return dict(leaves(tree)) | dict(leaves(of_corpus))


def _assignment(text: str) -> Tree:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise EmosvError(f"--set takes key=value, not '{text}'")
    return {key.lower(): _parse(value, f"--set {key}") if value.startswith("[") else value}


def _as_yaml(value: Any) -> Any:
    """The numbers, truth values and nulls that YAML makes of the text in a value."""
    if isinstance(value, list):
        return [_as_yaml(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_yaml(item) for key, item in value.items()}
    loader = yaml.SafeLoader("")
    tag = loader.resolve(yaml.ScalarNode, value, (True, False))
    if tag.endswith((":int", ":float", ":bool", ":null")):
        return loader.construct_object(yaml.ScalarNode(tag, value))
    return value


def _may_be(wanted: type, kind: Any) -> bool:
    """Whether a setting's type, or any member of its union, is of that sort."""
    info = type_info(kind)
    return any(isinstance(each, wanted) for each in getattr(info, "types", [info]))


def _convert(name: str, value: Any, kind: Any) -> Any:
    """The first reading that the setting's type takes: YAML's, or the text as it stands."""
    if isinstance(value, str) and value not in ("null", "~") and _may_be(VarTupleType, kind):
        # A list may be written `a,b`, but a path that exists keeps its commas.
        is_path = _may_be(StrType, kind) and os.path.exists(os.path.expanduser(value))
        value = value if is_path else [item.strip() for item in value.split(",") if item.strip()]
    problems = []
    for reading in (_as_yaml(value), value):
        try:
            return msgspec.convert(reading, kind, strict=False)
        except msgspec.ValidationError as problem:
            problems.append(problem)
    raise EmosvError(f"{name}={value!r}: {problems[0]}; conf/default.yaml explains each setting")


def _is_group(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Options)


def _build[Schema: Options](schema: type[Schema], tree: Tree, group: str = "") -> Schema:
    values = {}
    for field in msgspec.structs.fields(schema):
        name = f"{group}.{field.name}".lstrip(".")
        if _is_group(field.type):
            values[field.name] = _build(field.type, tree.get(field.name, {}), name)
        elif field.name in tree:
            values[field.name] = _convert(name, tree[field.name], field.type)
        elif field.required:
            raise EmosvError(
                f"`{name}` is not set. If emosv was upgraded, lay the recipe out again with "
                "`emosv new`"
            )
    try:
        return schema(**values)
    except ValueError as problem:
        raise EmosvError(f"{group or 'settings'}: {problem}") from None


def _kinds(schema: type[Options], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in msgspec.structs.fields(schema):
        if _is_group(field.type):
            yield from _kinds(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field.type


def _load[Schema: Options](schema: type[Schema], layers: Iterable[tuple[object, Tree]]) -> Schema:
    """Each layer is its source and its settings by dotted name. Later ones win."""
    kinds, tree = dict(_kinds(schema)), Tree()
    for source, layer in layers:
        for name, value in layer.items():
            *groups, key = name.split(".")
            if name in REMOVED:
                raise EmosvError(
                    f"{source}: delete '{name}', which is gone, or lay the recipe out again with "
                    "`emosv new`. CHANGELOG.md has the upgrade steps"
                )
            # Under a setting that is a mapping, the user chooses the keys.
            if name not in kinds and not (groups and _may_be(DictType, kinds.get(groups[0]))):
                raise EmosvError(f"{source}: unknown setting '{name}'; {nearest(name, kinds)}")
            node = tree
            for group in groups:
                if not isinstance(node.get(group), dict):
                    node[group] = {}
                node = node[group]
            node[key] = value
    return _build(schema, tree)


def load_config(
    defaults: Path, config: Path | None = None, corpus: str = "", assignments: Iterable[str] = ()
) -> Config:
    files = [(path, _read(path, corpus)) for path in (defaults, config) if path]
    return _load(Config, [*files, *(("--set", _assignment(text)) for text in assignments)])


def load_site(path: Path) -> Site:
    """conf/cluster.yaml."""
    return _load(Site, [(path, _read(path, ""))])


def to_tree(config: Config) -> Tree:
    """Plain values. Each is fetched by name, so a step that shows them all depends on them all."""
    groups = {name: getattr(config, name) for name in Config.__struct_fields__}
    tree: Tree = msgspec.json.decode(msgspec.json.encode(groups))
    return tree


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(to_tree(config), sort_keys=False, allow_unicode=True)
