#!/usr/bin/env python3
"""A synthetic corpus, made on the spot: 40 source-filter voices, 10 sentences, 5 emotions.

Voices s01-s24 train. The others enrol on their neutral takes of three sentences and are tested on
every take of the other seven. Results on it say nothing about real speech.
"""

from pathlib import Path

from emosv.corpus import About, divide, run_preparation, write_parts
from emosv.io.data import Utterance, read_data
from emosv.io.labels import NEUTRAL

VOICES, SENTENCES = 40, 10
LAST_TRAINING_VOICE, LAST_ENROLMENT_SENTENCE = "s24", "t03"


def obtain(corpus: Path) -> None:
    from emosv.corpus.synthetic import write_corpus

    write_corpus(corpus, VOICES, SENTENCES)


def part_of(utterance: Utterance) -> str | None:
    if utterance.speaker <= LAST_TRAINING_VOICE:
        return "train"
    if utterance.text > LAST_ENROLMENT_SENTENCE:
        return "test"
    return "enroll" if utterance.emotion == NEUTRAL else None


def prepare(corpus: Path, data: Path) -> None:
    parts = divide(read_data(corpus, check_audio=True), part_of)
    write_parts(data, parts, About("demo", synthetic=True))


if __name__ == "__main__":
    run_preparation(prepare, obtain)
