#!/usr/bin/env python3
"""Stage 1: check a data folder, and write this experiment's own train, enroll, test and trials.

They are the corpus's own, unless the config asks for Parthasarathy et al.'s protocol, for
enrolment in another emotion, or for another training set.
"""

from dataclasses import replace
from pathlib import Path

from emosv.corpus import About, read_parts
from emosv.corpus_join import keep_apart
from emosv.errors import EmosvError
from emosv.io.data import Utterance, read_data
from emosv.io.labels import NEUTRAL, emotion_name
from emosv.pipeline.splits import enrol_again, write_split
from emosv.pipeline.step import Step, log, run_step


def other_training_set(folder: Path, data_dir: Path, corpus: list[Utterance]) -> list[Utterance]:
    """Its speakers stay apart from the corpus's. Its ids stay, as imported vectors go by them."""
    given = read_data(folder, check_audio=True)
    _, apart = keep_apart([(data_dir, corpus), (folder, given)])
    if renamed := {u.speaker for u in apart} - {u.speaker for u in corpus + given}:
        log.warning(
            "%d training speaker(s), such as %s, are taken to differ from their namesakes here",
            len(renamed),
            min(renamed),
        )
    return [replace(old, speaker=new.speaker) for old, new in zip(given, apart, strict=True)]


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
    elif emotion != NEUTRAL:
        parts, trials = enrol_again(data_dir, parts, emotion)
    if other := step.config.train_data:
        parts["train"] = other_training_set(Path(other), data_dir, corpus)
        about = replace(about, trained_on=other)
    if not parts["train"]:
        raise EmosvError(
            f"{about.name} has no speakers to train on. Use a packed model with --model DIR, or "
            "train on another corpus with --set train_data=DIR"
        )
    write_split(out_dir, parts, about, trials)


if __name__ == "__main__":
    run_step(main)
