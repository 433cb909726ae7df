#!/usr/bin/env python3
"""Stage 5: train a stream on a sample that fits in memory, and write <part>/<name>.scp.

This serves `wideband`, `narrowband`, `envelope`, `acoustics`, and any stream that a plug-in adds.
"""

from collections.abc import Iterable
from pathlib import Path

from emosv.errors import EmosvError
from emosv.options import Config
from emosv.pipeline import streams
from emosv.pipeline.arguments import Audio
from emosv.pipeline.step import Step, run_step
from emosv.pipeline.streams import SavedStream
from emosv.registry import load_plugins
from emosv.streams import Stream


def train(kind: type[Stream], config: Config, data: Path, feats: Path) -> Stream:
    utterances: Iterable[object]
    if kind.reads == "frames":
        utterances = streams.training_frames(feats, kind, config.seed)
    else:
        utterances = streams.training_signals(config, data, feats, kind.training_utterances)
    return kind.train(utterances, config)


def main(step: Step, name: str, data_dir: Audio, feats_dir: Path, stream_dir: Path) -> None:
    config = step.config
    plugins = () if name in Stream.registry else config.plugin_files
    load_plugins(plugins)
    if not (kind := Stream.named(name)).is_on(config):
        raise EmosvError(f"the config turns the stream {name} off")
    if step.parts_to_make(["train"]):
        SavedStream.save(train(kind, config, data_dir, feats_dir), name, stream_dir, config)
    streams.extract(step, SavedStream(name, stream_dir, plugins), kind, data_dir, feats_dir)


if __name__ == "__main__":
    run_step(main)
