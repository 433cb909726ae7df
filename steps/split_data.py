#!/usr/bin/env python3
"""Stage 1: check a data folder, and write this experiment's own train, enroll, test and trials.

They are the corpus's own, unless the config asks for Parthasarathy et al.'s protocol, for
enrolment in another emotion, for every speaker, or for other corpora to train on.
"""

from dataclasses import replace
from pathlib import Path

from emosv.corpus.parts import About, read_parts
from emosv.corpus.splits import enrol_again, enrol_everyone, write_split
from emosv.errors import EmosvError
from emosv.io.labels import NEUTRAL, emotion_name
from emosv.options import listed
from emosv.pipeline.cohort import with_cohort
from emosv.pipeline.other_corpora import read_others
from emosv.pipeline.step import Step, run_step


def main(step: Step, data_dir: Path, out_dir: Path) -> None:
    (parts, trials), about = read_parts(data_dir), About.read(data_dir)
    corpus = [utterance for part in parts.values() for utterance in part]
    emotion = emotion_name(step.config.enrolment.emotion)
    if step.config.protocol.name == "parthasarathy":
        if emotion != NEUTRAL:
            raise EmosvError("enrolment.emotion needs protocol.name: disjoint")
        from emosv.pipeline.parthasarathy import derive_split

        parts, trials = derive_split(step, parts, data_dir, out_dir)
        about = replace(about, protocol="parthasarathy")
    elif step.config.enrolment.every_speaker:
        parts, trials = enrol_everyone(data_dir, emotion)
    elif emotion != NEUTRAL:
        parts, trials = enrol_again(data_dir, parts, emotion)
    if others := listed(step.config.train_data):
        parts["train"] = read_others(others, data_dir, corpus)
        about = replace(about, trained_on=", ".join(others))
    if not parts["train"]:
        raise EmosvError(
            f"{about.name} has no speakers to train on. Use a packed model with --model DIR, or "
            "train on another corpus with --set train_data=DIR"
        )
    write_split(out_dir, with_cohort(step.config, data_dir, parts), about, trials)


if __name__ == "__main__":
    run_step(main)
