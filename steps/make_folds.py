#!/usr/bin/env python3
"""Stage 1 with --folds: data folders 1 to COUNT. Each tests some speakers; the rest train."""

from pathlib import Path

from emosv.corpus.parts import About, write_parts
from emosv.corpus.splits import deal_folds, enrol_in, every_utterance
from emosv.io.labels import UNKNOWN
from emosv.pipeline.step import Step, log, run_step


def main(step: Step, count: str, data_dir: Path, folds_dir: Path) -> None:
    utterances, emotion = every_utterance(data_dir), step.config.enrolment.emotion
    genders = {utterance.gender for utterance in utterances} - {UNKNOWN}
    for number, speakers in enumerate(deal_folds(utterances, int(count), emotion), 1):
        held_out = [u for u in utterances if u.speaker in speakers]
        parts = {"train": [u for u in utterances if u.speaker not in speakers], "all": held_out}
        write_parts(
            folds_dir / str(number), parts | enrol_in(held_out, emotion), About.read(data_dir)
        )
        fold_genders = [utterance.gender for utterance in {u.speaker: u for u in held_out}.values()]
        if lacking := sorted(genders - set(fold_genders)):
            log.warning("fold %d has no %s speaker; use fewer folds", number, " or ".join(lacking))
        elif genders and len(set(fold_genders)) == len(fold_genders):
            log.warning(
                "fold %d has no impostor of a speaker's own gender; use fewer folds", number
            )


if __name__ == "__main__":
    run_step(main)
