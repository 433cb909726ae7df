"""A corpus given as a CSV file, with a row for each recording."""

import argparse
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from emosv.corpus.finding import distinct_takes, make_id, take_names
from emosv.corpus.preparation import user_path
from emosv.errors import EmosvError, nearest
from emosv.io.audio_files import find_files, is_audio
from emosv.io.data import Utterance, label_name, require_one_spelling
from emosv.io.labels import ATTRIBUTES, MISSING, UNKNOWN, emotion_name, gender_name
from emosv.io.sheets import Row, plain_word, read_sheet
from emosv.io.tables import composed

REQUIRED = ("path", "speaker")
OPTIONAL = ("emotion", "gender", "text", *ATTRIBUTES, "split")
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("enroll", "enrol", "enrollment", "enrolment"), "enroll"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation", "unused"), "unused"),
}
COLUMNS_EXAMPLE = "--columns path=file_id,speaker=speaker_id"


@dataclass(frozen=True)
class CorpusTable:
    name: str
    utterances: list[Utterance]
    split: dict[str, str]  # each utterance's part, by id; empty if the table names none
    other_columns: list[str]  # which are kept in the utterances' labels


def _column_mapping(text: str) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for pair in re.split(r",(?=[^,]*=)", text):  # a title may hold a comma
        ours, _, theirs = (word.strip() for word in pair.partition("="))
        if not theirs or ours.lower() in mapping:
            raise argparse.ArgumentTypeError(f"name each column once, as in {COLUMNS_EXAMPLE}")
        if ours.lower() not in REQUIRED + OPTIONAL:
            raise argparse.ArgumentTypeError(
                f"'{ours}' is not one of {', '.join(REQUIRED + OPTIONAL)}. That name comes first, "
                f"and the table's own second, as in {COLUMNS_EXAMPLE}"
            )
        mapping[ours.lower()] = theirs
    return mapping


def add_table_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that give `read_corpus_table` its `columns` and `audio_root`."""
    parser.add_argument(
        "--columns",
        type=_column_mapping,
        metavar="NAME=TITLE,...",
        help=f"the table's own titles, as in {COLUMNS_EXAMPLE}",
    )
    parser.add_argument(
        "--audio-root",
        type=user_path,
        metavar="DIR",
        help="where the table's paths start (default: the table's folder)",
    )


def tables_in(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if path.name[0] != ".")
    return [path for path in visible if path.suffix.lower() in (".csv", ".tsv")]


def _find_table(corpus: Path) -> Path:
    if not corpus.is_dir():
        return corpus
    tables = tables_in(corpus)
    if len(tables) != 1:
        raise EmosvError(
            f"{corpus} holds {len(tables)} CSV files; name one. "
            "A folder for each speaker needs none: use --corpus folders"
        )
    return tables[0]


class _AudioRoot:
    """Finds the file that a row names."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """The audio at any depth, under its name with and without the extension."""
        found = defaultdict(list)
        for path in find_files(self._folder, is_audio):
            found[composed(path.name)].append(path)
            found[composed(path.stem)].append(path)
        return found

    def _candidates(self, typed: str) -> list[Path]:
        name = typed.replace("\\", "/")  # Windows or macOS may have spelled it
        for spelling in (typed, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))):
            if os.path.isfile(self._folder / spelling):
                return [self._folder / spelling]
        folders, _, last = composed(name).removeprefix("./").rpartition("/")
        ending = f"/{folders.removeprefix('/')}" if folders else ""
        return [p for p in self._by_name.get(last, []) if composed(str(p.parent)).endswith(ending)]

    def find(self, row: Row) -> Path:
        typed = os.path.expanduser(row["path"])
        # In wav.scp a line break would start a new line, and a last | would make a command.
        found = [
            path for path in self._candidates(typed) if not re.search(r"[\r\n]|\|$", str(path))
        ]
        if len(found) > 1:  # speakers often number their takes alike, each in their own folder
            found = [
                p for p in found if row["speaker"] in p.relative_to(self._folder).parts
            ] or found
        if len(found := distinct_takes(found)) > 1:
            raise EmosvError(
                f"{row.where}: {typed!r} could be {found[0]} or {found[1]}; give its whole path"
            )
        if not found:
            raise EmosvError(
                f"{row.where}: there is no file {str(self._folder / typed)!r}; correct the path, "
                "or say where the paths start with --audio-root"
            )
        return found[0]


def _recording_names(paths: Sequence[Path], speakers: Sequence[str]) -> list[str]:
    """Return the files' stems, or their paths if a speaker has two files of one stem."""
    names = take_names(paths)
    stems = [name.name for name in names]
    if max(Counter(zip(speakers, stems, strict=True)).values()) == 1:
        return stems
    root = os.path.commonpath(paths)
    return ["-".join(name.relative_to(root).parts) for name in names]


def _require_listed_once(rows: Sequence[Row], paths: Sequence[Path]) -> None:
    first_rows: dict[str, Row] = {}
    for row, path in zip(rows, paths, strict=True):
        if (first := first_rows.setdefault(os.path.normpath(path), row)) is not row:
            raise EmosvError(f"{row.where}: '{row['path']}' is already listed at {first.where}")


def _genders(rows: Sequence[Row]) -> dict[str, str]:
    """Return each speaker's gender, which one of their rows is enough to give."""
    genders: dict[str, str] = {}
    for row in rows:
        speaker, gender = row.word("speaker"), gender_name(row.word("gender"))
        if gender != UNKNOWN and genders.setdefault(speaker, gender) != gender:
            raise EmosvError(
                f"{row.where}: speaker '{speaker}' is {gender} here and {genders[speaker]} above. "
                "Correct the gender, or give two speakers two names"
            )
    return genders


def _part(row: Row) -> str:
    if not (word := row.word("split").lower().rstrip(".")):
        raise EmosvError(
            f"{row.where}: 'split' is empty here and not in other rows; write train, enroll, test "
            "or unused"
        )
    if word not in SPLITS:
        raise EmosvError(f"{row.where}: unknown split '{word}'; {nearest(word, SPLITS)}")
    return SPLITS[word]


def _label_names(titles: Sequence[str]) -> dict[str, str]:
    """Return a name for each other column that is neither one of ours nor another's."""
    names: dict[str, str] = {}
    for title in titles:
        name = label_name(title)
        while name in (*REQUIRED, *OPTIONAL, *names.values()):
            name += "_label"
        names[title] = name
    return names


def _labels(row: Row, names: Mapping[str, str]) -> dict[str, str]:
    values = {names[title]: plain_word(cell) for title, cell in row.others.items()}
    return {name: value for name, value in values.items() if value.lower() not in MISSING}


def read_corpus_table(
    corpus: Path, columns: Mapping[str, str] | None = None, audio_root: Path | None = None
) -> CorpusTable:
    """Read a CSV file, or the one in a folder.

    `columns` maps our names to the table's own titles.
    """
    table = _find_table(corpus.absolute())
    if audio_root and not audio_root.is_dir():
        raise EmosvError(f"--audio-root: there is no folder {audio_root}")
    advice = f"Titles of your own can be named, as in {COLUMNS_EXAMPLE}"
    rows = read_sheet(table, REQUIRED, OPTIONAL, columns, advice)
    require_one_spelling((row.word("speaker"), row.where) for row in rows)
    root = _AudioRoot((audio_root or table.parent).absolute())
    paths, speakers = [root.find(row) for row in rows], [row.word("speaker") for row in rows]
    _require_listed_once(rows, paths)
    names, genders = _recording_names(paths, speakers), _genders(rows)
    labels = _label_names(list(rows[0].others))
    utterances = [
        Utterance(
            id=make_id(speaker, name),
            speaker=make_id(speaker),
            audio=str(path),
            emotion=emotion_name(row.word("emotion")),
            text=row.word("text"),
            attributes=row.ratings(*ATTRIBUTES),
            gender=genders.get(speaker, UNKNOWN),
            labels=_labels(row, labels),
        )
        for row, path, speaker, name in zip(rows, paths, speakers, names, strict=True)
    ]
    has_split = any(row["split"] for row in rows)
    split = {u.id: _part(row) for u, row in zip(utterances, rows, strict=True) if has_split}
    return CorpusTable(table.stem, utterances, split, list(labels))
