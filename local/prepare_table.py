#!/usr/bin/env python3
"""Your own corpus, from one CSV file, or a folder that holds one.

Columns: path and speaker; optionally emotion, text, arousal, valence, dominance (1-7) and split
(train, enroll or test). Paths are absolute or start at the CSV's folder. With no split, half of
the speakers train, and the others enrol on neutral takes and are tested on the rest.
"""

import os
import re
import unicodedata
from collections import Counter
from pathlib import Path

from emosv.corpus import About, divide, make_id, run_preparation, write_parts
from emosv.errors import EmosvError, nearest
from emosv.io.data import Utterance
from emosv.io.labels import ATTRIBUTES, emotion_name
from emosv.io.sheets import Row, read_sheet
from emosv.protocols import disjoint_split, enrol_and_test

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("enroll", "enrol", "enrollment", "enrolment"), "enroll"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
    **dict.fromkeys(("dev", "development", "valid", "validation", "unused"), ""),
}


def find_table(corpus: Path) -> Path:
    if not corpus.is_dir():
        return corpus
    tables = [
        p for p in corpus.iterdir() if p.suffix.lower() in (".csv", ".tsv") and p.name[0] != "."
    ]
    if len(tables) != 1:
        raise EmosvError(f"{corpus} holds {len(tables)} CSV files; name one with --corpus-dir")
    return tables[0]


def audio_path(row: Row, folder: Path) -> Path:
    """The row's file, also if Windows or macOS spelled its name."""
    typed = os.path.expanduser(row["path"])
    forms = (unicodedata.normalize(form, typed.replace("\\", "/")) for form in ("NFC", "NFD"))
    for name in (typed, *forms):
        # In wav.scp a line break would start a new line, and a last | would make a command.
        if not re.search(r"[\r\n]|\|$", name) and os.path.isfile(folder / name):
            return folder / name
    raise EmosvError(f"{row.where}: there is no file {str(folder / typed)!r}; correct the path")


def speaker_names(rows: list[Row]) -> list[str]:
    """Names as ids. Two spellings that may or may not be one person are an error."""
    names = [row.word("speaker") for row in rows]
    spellings: dict[str, str] = {}
    for row, name in zip(rows, names, strict=True):
        if (other := spellings.setdefault(make_id(name).lower().rstrip("."), name)) != name:
            raise EmosvError(f"{row.where}: is speaker '{name}' also '{other}'? Spell it one way")
    return [make_id(name) for name in names]


def read_utterances(rows: list[Row], folder: Path) -> list[Utterance]:
    """Ids are `speaker-stem`, or `speaker-path` if a speaker has two files of one stem."""
    paths, speakers = [audio_path(row, folder) for row in rows], speaker_names(rows)
    first_rows: dict[str, Row] = {}
    for row, path in zip(rows, paths, strict=True):
        if (first := first_rows.setdefault(os.path.normpath(path), row)) is not row:
            raise EmosvError(f"{row.where}: '{row['path']}' is already listed at {first.where}")
    names = [path.stem for path in paths]
    if max(Counter(zip(speakers, names, strict=True)).values()) > 1:
        root = os.path.commonpath(paths)
        names = ["-".join(path.relative_to(root).with_suffix("").parts) for path in paths]
    return [
        Utterance(
            make_id(speaker, name),
            speaker,
            str(path),
            emotion_name(row.word("emotion")),
            row.word("text"),
            row.ratings(*ATTRIBUTES),
        )
        for row, path, speaker, name in zip(rows, paths, speakers, names, strict=True)
    ]


def given_split(rows: list[Row], utterances: list[Utterance]) -> dict[str, str]:
    parts = {}
    for row, utterance in zip(rows, utterances, strict=True):
        if (word := row.word("split").lower().rstrip(".")) not in SPLITS:
            raise EmosvError(f"{row.where}: unknown split '{word}'; {nearest(word, SPLITS)}")
        parts[utterance.id] = SPLITS[word]
    if "enroll" in parts.values():
        return parts
    training = {key: part for key, part in parts.items() if part == "train"}
    return training | enrol_and_test([u for u in utterances if parts[u.id] == "test"])


def prepare(corpus: Path, data: Path) -> None:
    table = find_table(corpus)
    rows = read_sheet(table, ["path", "speaker"], ["emotion", "text", *ATTRIBUTES, "split"])
    utterances = read_utterances(rows, table.parent)
    has_split = any(row["split"] for row in rows)
    parts = given_split(rows, utterances) if has_split else disjoint_split(utterances)
    write_parts(data, divide(utterances, lambda u: parts.get(u.id)), About(table.stem))


if __name__ == "__main__":
    run_preparation(prepare)
