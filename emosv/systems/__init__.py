"""Systems: back ends on one stream, GMM-UBM on the frames, and `final` on all of the streams.

Importing a system's module enters it in `System.registry`.
"""

from emosv.errors import EmosvError, nearest
from emosv.options import Config
from emosv.registry import load_plugins
from emosv.streams import Stream, chosen_streams
from emosv.systems import aasr, cosine, encoder_cosine, final, gmm_ubm, plda, src  # noqa: F401
from emosv.systems.base import BackEnd, System
from emosv.systems.data import Recordings, TrainingSet
from emosv.systems.subsystems import chosen_subsystems

__all__ = ["BackEnd", "Recordings", "System", "TrainingSet", "check", "chosen_systems"]


def chosen_systems(config: Config) -> dict[str, type[System]]:
    """The class of each system that the config lists."""
    load_plugins(config.plugin_files)
    return {name: System.named(name) for name in config.systems}


def check(config: Config) -> None:
    """Refuse a config whose names lead nowhere, before any work is done."""
    streams, inputs = chosen_streams(config), {s.inputs for s in chosen_systems(config).values()}
    if untrained := {"encoder_cosine", "calibrated_cosine"} & {*config.systems}:
        raise EmosvError(f"{min(untrained)} is not trained here; give its model to --model")
    if inputs - {"frames"} and not any(stream.scored for stream in streams.values()):
        raise EmosvError("there is no stream to score; set streams, encoder or embeddings")
    if "streams" in inputs and not any(
        kind.of_voice for _, kind in chosen_subsystems(config).values()
    ):
        raise EmosvError("final.subsystems puts a back end on none of this experiment's streams")
    for name in config.custom:
        owners = [f.registry[name] for f in (Stream, System) if name in f.registry]
        if not owners:
            hint = nearest(name, [*Stream.registry, *System.registry])
            raise EmosvError(f"custom.{name}: no stream or system has that name; {hint}")
        for owner in owners:
            owner.own_settings(config)
