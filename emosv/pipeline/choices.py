"""The systems that a config names, and the check that its names lead somewhere."""

from emosv.errors import EmosvError, nearest
from emosv.final import system  # noqa: F401  Importing it registers `final`.
from emosv.final.encoder_cosine import EncoderCosine
from emosv.final.subsystems import chosen_subsystems
from emosv.options import ORIGINAL, Config
from emosv.registry import load_plugins
from emosv.streams import Stream, chosen_streams
from emosv.systems import System


def chosen_systems(config: Config) -> dict[str, type[System]]:
    """Return the class of each system that the config lists."""
    load_plugins(config.plugin_files)
    return {name: System.named(name) for name in config.systems}


def check(config: Config) -> None:
    """Refuse a config whose names lead nowhere, before any work is done."""
    if config.finetune.steps and len(config.encoders.keys() - {ORIGINAL}) != 1:
        raise EmosvError(f"fine-tuning needs one `encoder`, whose stream is not called {ORIGINAL}")
    streams, inputs = chosen_streams(config), {s.inputs for s in chosen_systems(config).values()}
    if EncoderCosine.name in config.systems:
        raise EmosvError(f"{EncoderCosine.name} is not trained here; give its encoder to --model")
    if inputs - {"frames"} and not any(stream.scored for stream in streams.values()):
        raise EmosvError("there is no stream to score; set streams, encoder or embeddings")
    if "streams" in inputs and not chosen_subsystems(config):
        raise EmosvError("final.subsystems puts a back end on none of this experiment's streams")
    for name in config.custom:
        owners = [f.registry[name] for f in (Stream, System) if name in f.registry]
        if not owners:
            hint = nearest(name, [*Stream.registry, *System.registry])
            raise EmosvError(f"custom.{name}: no stream or system has that name; {hint}")
        for owner in owners:
            owner.own_settings(config)
