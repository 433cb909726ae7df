"""A packed model: a folder that holds all that `final` needs, and can be moved anywhere.

model.json names the other files by their SHA-256. It is written last and in one step, so a folder
always holds one whole model. Packing deletes nothing: the manifest that it replaces stays as
model-*.json, for the speakers files that were made with it. Nothing here is ever run as code.
"""

import hashlib
import io
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from emosv import __version__
from emosv.errors import EmosvError
from emosv.formats.earlier import migrations
from emosv.formats.schema import FORMAT, Parameters, stored_name
from emosv.io.arrays import DAMAGE, flatten, read_npz, rebuild, write_npz
from emosv.io.files import read_text, replacing, write_text
from emosv.options import DecisionOptions, FeatureOptions
from emosv.registry import UnknownName
from emosv.systems.base import FullSystem

NEWEST, EARLIER = "model.json", "model-*.json"
WHY_NONE = "why_no_model.txt"


class Manifest(msgspec.Struct):
    format: int
    emosv: str
    trained_on: str
    features: FeatureOptions
    decision: DecisionOptions
    parameters_sha256: str
    files: dict[str, str]  # the SHA-256 of each encoder, by its name among the parameters
    # The identities of models with the same streams, whose speakers this one answers for.
    adapted_from: tuple[str, ...] = ()


@dataclass(frozen=True)
class PackedModel:
    folder: Path
    identity: str
    manifest: Manifest
    parameters: Parameters


def _path(folder: Path, name: str, sha256: str) -> Path:
    stem, suffix = name.split(".")
    return folder / f"{stem}-{sha256[:12]}.{suffix}"


def _store(folder: Path, name: str, data: bytes) -> str:
    sha256 = hashlib.sha256(data).hexdigest()
    with replacing(_path(folder, name, sha256)) as file:
        file.write(data)
    return sha256


def _fetch(folder: Path, name: str, sha256: str) -> bytes:
    path = _path(folder, name, sha256)
    if not path.is_file() or hashlib.sha256(data := path.read_bytes()).hexdigest() != sha256:
        raise EmosvError(f"{path} is missing or damaged; copy the model's whole folder again")
    return data


def pack(
    folder: Path,
    parameters: Parameters,
    features: FeatureOptions,
    decision: DecisionOptions,
    trained_on: str,
    adapted_from: tuple[str, ...] = (),
) -> None:
    arrays = dict(flatten(parameters, stored_name))
    encoders = {name: arrays.pop(name) for name in list(arrays) if name.endswith(".onnx")}
    files = {
        name: _store(folder, "encoder.onnx", onnx.tobytes()) for name, onnx in encoders.items()
    }
    write_npz(npz := io.BytesIO(), arrays)
    sha256 = _store(folder, "parameters.npz", npz.getvalue())
    manifest = Manifest(
        FORMAT, __version__, trained_on, features, decision, sha256, files, adapted_from
    )
    text, newest = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n", folder / NEWEST
    if newest.exists() and (earlier := newest.read_bytes()) != text:
        _store(folder, NEWEST, earlier)
    with replacing(newest) as file:
        file.write(text)
    (folder / WHY_NONE).unlink(missing_ok=True)


def require_new_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EmosvError(f"{folder} is not empty; name a new folder")
    (parent := folder.absolute().parent).mkdir(parents=True, exist_ok=True)
    if not os.access(parent, os.W_OK):
        raise EmosvError(f"{folder} cannot be written; name a folder of yours")


def pack_adapted(folder: Path, old: PackedModel, final: FullSystem, trained_on: str) -> None:
    """A new folder with another `final` on the same streams. It answers for the old model's
    speakers files too, and so holds that model as well."""
    require_new_folder(folder)
    with tempfile.TemporaryDirectory(dir=folder.absolute().parent) as scratch:
        (new := Path(scratch, "model")).mkdir()
        for manifest in _manifests(old.folder):
            for file in (manifest, *_files(manifest)):
                shutil.copyfile(file, new / file.name)
        features, decision = old.manifest.features, old.manifest.decision
        ancestors = (*old.manifest.adapted_from, old.identity)
        pack(
            new,
            Parameters(old.parameters.streams, final),
            features,
            decision,
            trained_on,
            ancestors,
        )
        new.replace(folder)


def note_missing(folder: Path, reason: str) -> None:
    """Say why a run packed no model, for whoever tries to open one."""
    write_text(folder / WHY_NONE, reason)


def _read_manifest(path: Path) -> migrations.Json:
    """As it is stored, in any format that can be opened."""
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=migrations.Json)
        version = msgspec.convert(stored.get("format"), int)
    except msgspec.DecodeError as cause:
        raise EmosvError(f"{path} is damaged: {cause}") from None
    if version > FORMAT:
        raise EmosvError(
            f"{path} has format {version}, and this emosv reads up to {FORMAT}; upgrade it"
        )
    if version < migrations.OLDEST_FORMAT:
        raise EmosvError(
            f"{path} has format {version}, from before the first release. Train the model again"
        )
    return stored


def _newest(folder: Path) -> Path:
    if (folder / NEWEST).is_file():
        return folder / NEWEST
    if (folder / WHY_NONE).is_file():
        raise EmosvError(f"{folder} holds no model: {read_text(folder / WHY_NONE).strip()}")
    if (folder / "model").is_dir():
        raise EmosvError(f"{folder} is not a packed model; did you mean {folder / 'model'}?")
    raise EmosvError(
        f"{folder} is not a packed model: it has no {NEWEST}. Stage 10 makes one. Or name an "
        "encoder: an ONNX file, OWNER/NAME[/FILE] on the hub, or campplus"
    )


def _manifests(folder: Path) -> list[Path]:
    return [_newest(folder), *sorted(folder.glob(EARLIER))]


def _files(manifest: Path) -> set[Path]:
    """Those that a manifest of any format names."""
    digests = re.findall(r"\b[0-9a-f]{64}\b", read_text(manifest))
    return {file for sha256 in digests for file in manifest.parent.glob(f"*-{sha256[:12]}.*")}


def _lineages(folder: Path) -> dict[Path, list[str]]:
    """For each manifest that can be read: the identities that it was adapted from, then its own."""
    lineages = {}
    for path in _manifests(folder):
        with suppress(EmosvError, KeyError):
            stored = _read_manifest(path)
            lineages[path] = [*stored.get("adapted_from", ()), migrations.identity(stored)]
    return lineages


def prune(folder: Path, keep: Mapping[Path, str]) -> int:
    """Delete the earlier models that no speakers file needs, and say how many they were.

    `keep` gives the identity of the model that made each speakers file.
    """
    lineages = _lineages(folder)
    for file, identity in keep.items():
        if not any(identity in lineage for lineage in lineages.values()):
            raise EmosvError(f"no model in {folder} made {file}; nothing is deleted")
    unused = {
        path
        for path, lineage in lineages.items()
        if path.name != NEWEST and set(lineage).isdisjoint(keep.values())
    }
    needed = {file for path in _manifests(folder) if path not in unused for file in _files(path)}
    for path in unused:
        for file in (path, *_files(path) - needed):
            file.unlink()
    return len(unused)


def _choose(folder: Path, identity: str | None, exact: bool) -> Path:
    lineages = _lineages(folder)
    matches = [path for path, ids in lineages.items() if identity in (ids[-1:] if exact else ids)]
    if exact and not matches:
        raise EmosvError(f"{folder} no longer holds the model that made the speakers file")
    return max(matches, key=lambda path: len(lineages[path]), default=_newest(folder))


def unpack(folder: Path, identity: str | None = None, exact: bool = False) -> PackedModel:
    """The model of that identity, or unless `exact` its last adaptation; else the newest."""
    stored = _read_manifest(path := _choose(folder, identity, exact))
    try:
        npz = _fetch(folder, "parameters.npz", stored["parameters_sha256"])
        current, arrays = migrations.migrate(stored, read_npz(io.BytesIO(npz)))
        manifest = msgspec.convert(current, Manifest)
        for name, sha256 in manifest.files.items():
            arrays[name] = np.frombuffer(_fetch(folder, "encoder.onnx", sha256), np.uint8)
        parameters = rebuild(Parameters, arrays, stored_name)
        return PackedModel(folder, migrations.identity(stored), manifest, parameters)
    except UnknownName as missing:
        raise EmosvError(
            f"{folder} uses the {missing.family} '{missing.name}' of a plug-in that is not loaded. "
            "Name its file with --plugin, or in Python import it first"
        ) from None
    except (*DAMAGE, TypeError, msgspec.ValidationError) as cause:
        raise EmosvError(f"{path} is damaged: {cause}") from None
