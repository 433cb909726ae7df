"""What `--model` names: a packed model's folder, or an encoder, which is used with no training."""

import hashlib
import os
from pathlib import Path

import numpy as np

from emosv import __version__
from emosv.config.loading import load_config
from emosv.config.recipe_files import RECIPE
from emosv.final.encoder_cosine import STREAM, EncoderCosine
from emosv.formats.packed import Manifest, PackedModel, unpack
from emosv.formats.schema import FORMAT, Parameters
from emosv.io.hub import ON_HUB, EncoderName
from emosv.streams import EncoderStream, Waveform


def is_encoder(name: str) -> bool:
    """A path into a folder that exists is never looked for on the hub."""
    if os.path.isdir(os.path.expanduser(name)):
        return False
    source = os.path.expanduser(EncoderName.parse(name).source)
    if os.path.isfile(source) or source.endswith(".onnx"):
        return not source.endswith(".json")
    return bool(ON_HUB.fullmatch(source)) and not os.path.exists(source.partition("/")[0])


def bare_encoder(name: str) -> PackedModel:
    """An encoder as a model that lives in memory, with the default VAD, prior and costs."""
    stream, defaults = EncoderStream.from_name(name), load_config(RECIPE / "conf/default.yaml")
    noise = np.random.default_rng(0).standard_normal(defaults.features.sample_rate, np.float32)
    dimension = stream.extract([Waveform(noise, len(noise))]).shape[1]  # A graph may not state it.
    parameters = Parameters({STREAM: stream}, EncoderCosine(dimension))
    files = {f"streams.{STREAM}.onnx": hashlib.sha256(stream.onnx).hexdigest()}
    manifest = Manifest(
        FORMAT, __version__, "nothing", defaults.features, defaults.decision, "", files
    )
    return PackedModel(Path(name), stream.identity, manifest, parameters)


def open_model(name: str | os.PathLike[str], identity: str | None = None) -> PackedModel:
    """`identity` chooses among the models that a folder keeps."""
    if is_encoder(name := os.fspath(name)):
        return bare_encoder(name)
    return unpack(Path(name).expanduser().absolute(), identity)
