#!/usr/bin/env python3
"""IEMOCAP (Busso et al., 2008): 10 actors in 5 sessions, with rated attributes.

Sessions 1-3 train. The other four actors enrol on their first ten neutral turns of the improvised
dialogues and are tested on every turn of the scripted ones.
"""

import re
from pathlib import Path

from emosv.corpus import (
    About,
    divide,
    find_audio,
    find_files,
    make_id,
    run_preparation,
    write_parts,
)
from emosv.errors import EmosvError
from emosv.io.data import Utterance, by_speaker
from emosv.io.files import read_text
from emosv.io.labels import NEUTRAL, emotion_name, gender_name

TURN = re.compile(r"^\[.*?\]\s+(\S+)\s+(\w+)\s+\[([\d.]+), ([\d.]+), ([\d.]+)\]", re.MULTILINE)
ENROLMENT_TURNS = 10


def read_labels(corpus: Path) -> dict[str, tuple[str, tuple[float, ...]]]:
    """Return each turn's emotion and attributes.

    The files give valence first, on a scale of 1-5.
    """
    labels = {}
    for path in find_files(corpus, lambda name: name.endswith(".txt")):
        if path.parent.name == "EmoEvaluation":
            for turn, code, valence, arousal, dominance in TURN.findall(read_text(path)):
                rated = (min(max(float(value), 1), 5) for value in (arousal, valence, dominance))
                labels[turn] = emotion_name(code), tuple(1.5 * value - 0.5 for value in rated)
    return labels


def prepare(corpus: Path, data: Path) -> None:
    labels, utterances = read_labels(corpus), []
    for path, match in find_audio(corpus, r"(Ses\d\d)[FM]_[^/]+_([FM])\d+"):
        if path.stem not in labels:
            raise EmosvError(f"{path} is in no file of SessionN/dialog/EmoEvaluation")
        speaker, (emotion, rated) = match[1] + match[2], labels[path.stem]
        key, gender = make_id(speaker, path.stem), gender_name(match[2])
        utterances.append(
            Utterance(key, speaker, str(path), emotion, attributes=rated, gender=gender)
        )
    enrolled = set()
    for spoken in by_speaker(utterances).values():
        neutral = sorted(u.id for u in spoken if u.emotion == NEUTRAL and "impro" in u.id)
        enrolled.update(neutral[:ENROLMENT_TURNS])

    def part_of(utterance: Utterance) -> str | None:
        if utterance.speaker < "Ses04":
            return "train"
        return (
            "test" if "script" in utterance.id else "enroll" if utterance.id in enrolled else None
        )

    write_parts(data, divide(utterances, part_of), About("IEMOCAP"))


if __name__ == "__main__":
    run_preparation(prepare)
