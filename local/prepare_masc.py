#!/usr/bin/env python3
"""MASC (Wu et al., 2006; LDC2007S09): 68 Mandarin speakers, 5 emotions.

Chen and Yang's split: speakers 001-018 train, on sentences and paragraphs. The others enrol on
their neutral paragraphs and are tested on every sentence. The short phrases are not used.
"""

from pathlib import Path

from emosv.corpus import About, divide, find_audio, make_id, run_preparation, write_parts
from emosv.io.data import Utterance

LAYOUT = r"(\d{3})/(anger|elation|neutral|panic|sadness)/(utterance|paragraph)s?/([^/]+)"


def part_of(utterance: Utterance) -> str:
    if utterance.speaker <= "018":
        return "train"
    return "enroll" if utterance.text.startswith("paragraph") else "test"


def prepare(corpus: Path, data: Path) -> None:
    utterances = []
    for path, match in find_audio(corpus, LAYOUT):
        speaker, emotion, kind, name = (group.lower() for group in match.groups())
        # Names repeat across emotions, and a sentence's three takes share their first digits.
        key, text = make_id(speaker, emotion, kind, name), f"{kind} {name[:3]}"
        utterances.append(Utterance(key, speaker, str(path), emotion, text))
    write_parts(data, divide(utterances, part_of), About("MASC"))


if __name__ == "__main__":
    run_preparation(prepare)
