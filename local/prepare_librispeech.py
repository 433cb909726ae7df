#!/usr/bin/env python3
"""LibriSpeech (Panayotov et al., 2015; CC BY 4.0): read books, with no emotion labels.

Readers of one chapter train, and so does every third other reader in order of number. The rest
enrol on the first five clips of their first chapter and are tested on their other chapters, so
that no test shares a recording session with its enrolment. The download is dev-clean.
"""

import re
from pathlib import Path

from emosv.corpus import About, divide, find_audio, find_files, run_preparation, write_parts
from emosv.io.data import Utterance, by_speaker
from emosv.io.files import read_text
from emosv.io.labels import gender_name

ADDRESS = "https://www.openslr.org/resources/12/dev-clean.tar.gz"
MD5 = "42e2234ba48799c1f50f24a7926300a1"
ENROLMENT_CLIPS = 5


def obtain(corpus: Path) -> None:
    from emosv.io.download import fetch_archive

    fetch_archive(ADDRESS, corpus, MD5)


def chapter(utterance: Utterance) -> int:
    return int(utterance.id.split("-")[1])


def read_genders(corpus: Path) -> dict[str, str]:
    """Read SPEAKERS.TXT, which lies beside a subset's folder such as dev-clean."""
    for path in [*find_files(corpus, "speakers.txt".__eq__), *corpus.parent.glob("SPEAKERS.TXT")]:
        return dict(re.findall(r"^(\d+) *\| *([FM]) *\|", read_text(path), re.MULTILINE))
    return {}


def read_utterances(corpus: Path) -> list[Utterance]:
    genders = read_genders(corpus)
    return [
        Utterance(path.stem, match[1], str(path), gender=gender_name(genders.get(match[1], "")))
        for path, match in find_audio(corpus, r"(\d+)-\d+-\d+")
    ]


def split(utterances: list[Utterance], training: set[str]) -> dict[str, list[Utterance]]:
    parts: dict[str, str] = {}
    for reader, clips in by_speaker(utterances).items():
        first = min(map(chapter, clips))
        enrolled = sorted(u.id for u in clips if chapter(u) == first)[:ENROLMENT_CLIPS]
        parts |= dict.fromkeys(enrolled, "enroll") | {
            u.id: "test" for u in clips if chapter(u) > first
        }
        if reader in training:
            parts |= {u.id: "train" for u in clips}
    return divide(utterances, lambda utterance: parts.get(utterance.id))


def prepare(corpus: Path, data: Path) -> None:
    utterances = read_utterances(corpus)
    chapters = {
        reader: set(map(chapter, clips)) for reader, clips in by_speaker(utterances).items()
    }
    several = sorted((reader for reader in chapters if len(chapters[reader]) > 1), key=int)
    training = set(chapters) - set(several) | set(several[::3])
    write_parts(data, split(utterances, training), About("LibriSpeech"))


if __name__ == "__main__":
    run_preparation(prepare, obtain)
