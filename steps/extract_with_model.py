#!/usr/bin/env python3
"""Stage 5 with --model: each of its streams' vectors, and its system for stage 8."""

from pathlib import Path

from emosv.deploy.bare_encoder import open_model
from emosv.io.arrays import save_model
from emosv.pipeline import streams
from emosv.pipeline.arguments import Audio
from emosv.pipeline.step import Step, run_step
from emosv.pipeline.training import report_left_out
from emosv.registry import load_plugins


def main(step: Step, model: str, data_dir: Audio, feats_dir: Path, out_dir: Path) -> None:
    load_plugins(step.config.plugin_files)
    parameters = open_model(model).parameters
    for name, stream in parameters.streams.items():
        saved = streams.SavedStream.save(stream, name, out_dir, step.config)
        streams.extract(step, saved, type(stream), data_dir, feats_dir)
    save_model(out_dir / f"{parameters.final.reported_as}.npz", parameters.final)
    report_left_out(out_dir, {})


if __name__ == "__main__":
    run_step(main)
