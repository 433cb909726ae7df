#!/usr/bin/env python3
"""Stage 1 with --model: this experiment's enroll, test and trials, and no training set.

A corpus that names its own parts keeps them, unless enrolment.every_speaker is set. Of any other,
every speaker is tested.
"""

from dataclasses import replace
from pathlib import Path

from emosv.corpus.parts import About, read_parts
from emosv.corpus.splits import enrol_again, enrol_everyone, write_split
from emosv.deploy.bare_encoder import open_model
from emosv.io.labels import NEUTRAL, emotion_name
from emosv.pipeline.cohort import with_cohort
from emosv.pipeline.step import Step, run_step
from emosv.registry import load_plugins


def main(step: Step, model: str, data_dir: Path, out_dir: Path) -> None:
    (parts, trials), about = read_parts(data_dir), About.read(data_dir)
    emotion = step.config.enrolment.emotion
    parts["train"] = []
    if step.config.enrolment.every_speaker or not about.own_parts:
        parts, trials = enrol_everyone(data_dir, emotion)
    elif emotion_name(emotion) != NEUTRAL:
        parts, trials = enrol_again(data_dir, parts, emotion)
    parts = with_cohort(step.config, data_dir, parts)
    load_plugins(step.config.plugin_files)
    source = model.partition("@sha256:")[0]
    trained_on = f"{open_model(model).manifest.trained_on} (the model in {source})"
    write_split(out_dir, parts, replace(about, trained_on=trained_on), trials)


if __name__ == "__main__":
    run_step(main)
