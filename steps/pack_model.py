#!/usr/bin/env python3
"""Stage 10: pack `final` with its front end, for the emosv command and the Python API."""

from pathlib import Path

from emosv.corpus import About
from emosv.final.subsystems import streams_of_final
from emosv.final.system import Final
from emosv.formats.packed import note_missing, pack
from emosv.formats.schema import Parameters
from emosv.io.arrays import load_model
from emosv.pipeline.arguments import Models
from emosv.pipeline.step import Step, log, run_step
from emosv.pipeline.streams import SavedStream, find_stream
from emosv.pipeline.training import find_model, left_out_in


def why_none(trained_dirs: list[Path], has_final: bool) -> str:
    if has_final:
        return "`embeddings` cannot be computed for new audio; `encoder` can"
    cause = left_out_in(trained_dirs).get(Final.name)
    return "a model packs `final`, and this experiment has none" + (f": {cause}" if cause else "")


def main(step: Step, data_dir: Models, trained_dirs: list[Models], model_dir: Path) -> None:
    config, about = step.config, About.read(data_dir)
    final = find_model(trained_dirs, Final.name)
    if not final or config.imports:
        reason = why_none(trained_dirs, has_final=bool(final))
        log.warning("skipped: %s", reason)
        note_missing(model_dir, reason)
        return
    streams = {
        name: SavedStream(name, find_stream(trained_dirs, name, "train")).load()
        for name in streams_of_final(config)
    }
    parameters = Parameters(streams, load_model(final, Final))
    trained_on = about.trained_on or about.name + " (synthetic)" * about.synthetic
    pack(model_dir, parameters, config.features, config.decision, trained_on)


if __name__ == "__main__":
    run_step(main)
