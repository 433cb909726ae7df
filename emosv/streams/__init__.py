"""Streams: the kinds of vector that stand for an utterance. They travel as a mapping by name."""

from emosv.errors import EmosvError
from emosv.options import Config
from emosv.registry import load_plugins
from emosv.streams.bands import AcousticStream
from emosv.streams.base import Stream, Waveform
from emosv.streams.cepstral import EnvelopeStream, IVectorStream, MomentStream
from emosv.streams.pretrained import EncoderStream, ImportedStream

__all__ = [
    "AcousticStream",
    "EncoderStream",
    "EnvelopeStream",
    "IVectorStream",
    "ImportedStream",
    "MomentStream",
    "Stream",
    "Waveform",
    "chosen_streams",
    "standalone_streams",
]


def chosen_streams(config: Config) -> dict[str, type[Stream]]:
    """Return the class of each stream that an experiment has.

    They come from `streams`, `encoder` and `embeddings`.
    """
    load_plugins(config.plugin_files)
    listed = {name: Stream.named(name) for name in config.streams}
    if {EncoderStream, ImportedStream} & set(listed.values()):
        raise EmosvError("`encoder` and `embeddings` add their own streams; do not list those")
    chosen = {name: kind for name, kind in listed.items() if kind.is_on(config)}
    for names, kind in ((config.encoders, EncoderStream), (config.imports, ImportedStream)):
        for name in names:
            if name in chosen or name in Stream.registry:
                raise EmosvError(
                    f"two streams are called '{name}'. Give each encoder and each file of "
                    "embeddings a name of its own, as in --set encoder.campplus=FILE"
                )
            chosen[name] = kind
    return chosen


def standalone_streams(config: Config) -> list[str]:
    """Return the streams that each listed back end is run on. The others serve `final` alone."""
    streams = chosen_streams(config)
    names = [name for name, kind in streams.items() if kind.scored and kind.standalone]
    return names or [name for name, kind in streams.items() if kind.scored]
