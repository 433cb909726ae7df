#!/usr/bin/env python3
"""CREMA-D (Cao et al., 2014; ODbL 1.0): 91 actors, 12 sentences, 6 emotions.

Actors 1001-1041 train. The others enrol on their neutral takes of six sentences and are tested on
every take of the other six. Attributes are derived from the listeners' votes; nobody rated them.
"""

import hashlib
from pathlib import Path

import numpy as np

from emosv.corpus import About, divide, find_audio, find_files, run_preparation, write_parts
from emosv.errors import EmosvError
from emosv.io.data import Utterance
from emosv.io.files import file_digest
from emosv.io.labels import NEUTRAL, UNKNOWN, UNRATED, emotion_name, gender_name, number
from emosv.io.sheets import Row, read_sheet

GITLAB = "https://gitlab.com/cs-cooper-lab/crema-d-mirror/-/raw/main/"
# GitHub serves the clips, which are in Git LFS, from one host, and the other files from another.
GITHUB_CLIPS = "https://media.githubusercontent.com/media/CheyneyComputerScience/CREMA-D/master/"
GITHUB_TABLES = "https://raw.githubusercontent.com/CheyneyComputerScience/CREMA-D/master/"
# SHA-256 of the clips' own SHA-256 digests, joined in order of name.
DIGEST = "4b0d6ddeaa9b8dfee4d06db1c407dae5a344e8e92e37795768b54598d91619d6"
LAST_TRAINING_ACTOR = "1041"
ENROLMENT_SENTENCES = {"DFA", "IOM", "ITH", "MTI", "TAI", "TSI"}
# Vote column: intensity column, and Russell and Mehrabian's arousal, valence and dominance.
VOTES = {
    "A": ("meanAngerResp", (0.59, -0.51, 0.25)),
    "D": ("meanDisgustResp", (0.35, -0.60, 0.11)),
    "F": ("meanFearResp", (0.60, -0.64, -0.43)),
    "H": ("meanHappyResp", (0.51, 0.81, 0.46)),
    "N": ("meanNeutralResp", (0.0, 0.0, 0.0)),
    "S": ("meanSadResp", (-0.27, -0.63, -0.33)),
}


def obtain(corpus: Path) -> None:
    from emosv.io.download import Download

    print("  CREMA-D is 606 MB. Its authors ask users to fill in the form named in its README.")
    print(
        "  Its host's rate limit makes this take 15 minutes or more. A rerun resumes it.",
        flush=True,
    )
    tables = Download([GITLAB, GITHUB_TABLES], corpus)
    tables.fetch("processedResults/tabulatedVotes.csv")
    tables.fetch("VideoDemographics.csv")
    listing = tables.fetch("SentenceFilenames.csv")
    names = sorted(row["Filename"] for row in read_sheet(listing, ["Filename"]))
    download = Download([GITLAB, GITHUB_CLIPS], corpus)
    clips = download.fetch_all([f"AudioWAV/{name}.wav" for name in names])
    if hashlib.sha256("".join(map(file_digest, clips)).encode()).hexdigest() != DIGEST:
        raise EmosvError(f"the clips are not the published ones. Delete {corpus} and run again")


def stem(name: str) -> str:
    return name + "X" if name.endswith("_X") else name  # old copies have 1040_ITH_SAD_X


def derive_attributes(row: Row) -> tuple[float, ...]:
    """Return the mean over listeners of their emotion's position, scaled by its intensity."""
    votes = np.array([number(row[column], row.where) for column in VOTES])
    intensity = np.array([number(row[column], row.where) for column, _ in VOTES.values()]) / 100
    position = (votes * intensity.clip(0)) @ [point for _, point in VOTES.values()] / votes.sum()
    return tuple((4 + 3 * position).round(3).tolist())


def read_attributes(corpus: Path) -> dict[str, tuple[float, ...]]:
    for path in find_files(corpus, "tabulatedvotes.csv".__eq__):
        rows = read_sheet(
            path, ["fileName", *VOTES, *(column for column, _ in VOTES.values())], [""]
        )
        voice_only = (row for row in rows if row[""].startswith("1"))
        return {stem(row["fileName"]): derive_attributes(row) for row in voice_only}
    return {}


def read_genders(corpus: Path) -> dict[str, str]:
    for path in find_files(corpus, "videodemographics.csv".__eq__):
        rows = read_sheet(path, ["ActorID", "Sex"])
        return {row.word("ActorID"): gender_name(row.word("Sex")) for row in rows}
    return {}


def part_of(utterance: Utterance) -> str | None:
    if utterance.speaker <= LAST_TRAINING_ACTOR:
        return "train"
    if utterance.text not in ENROLMENT_SENTENCES:
        return "test"
    return "enroll" if utterance.emotion == NEUTRAL else None


def prepare(corpus: Path, data: Path) -> None:
    attributes, genders, utterances = read_attributes(corpus), read_genders(corpus), []
    clips = find_audio(corpus, r"(1\d{3})_([A-Z]{3})_([A-Z]{3})_[A-Z]{1,2}")
    # A full clone holds every clip as WAV and as MP3.
    for path, match in [clip for clip in clips if clip[0].parent.name != "AudioMP3"] or clips:
        actor, sentence, emotion = match.groups()
        name = stem(path.stem)
        utterances.append(
            Utterance(
                id=name,
                speaker=actor,
                audio=str(path),
                emotion=emotion_name(emotion),
                text=sentence,
                attributes=attributes.get(name, UNRATED),
                gender=genders.get(actor, UNKNOWN),
            )
        )
    write_parts(data, divide(utterances, part_of), About("CREMA-D", derived_attributes=True))


if __name__ == "__main__":
    run_preparation(prepare, obtain)
