"""The layouts of trial lists and score files, and which of them some lines have."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import nan

LABELS = dict.fromkeys(["target", "tgt", "true", "1", "1.0"], 1.0)
LABELS |= dict.fromkeys(["nontarget", "non-target", "imp", "false", "0", "0.0", "-1"], 0.0)
_KALDI_LABELS = {"target", "nontarget"}

# `...` is any further columns, which are not read. NIST's `side` is the channel, as a letter.
UNLABELLED = "enrolment test"
KALDI_SCORES = "enrolment test score"
LABELLED = (
    "enrolment test label ...",  # Kaldi, CN-Celeb, SITW, VOiCES
    "label enrolment test",  # VoxCeleb
    "enrolment test side label ...",  # NIST
)
SCORED = (
    KALDI_SCORES,
    "score enrolment test",  # VoxSRC
    "enrolment test label score",  # SpeechBrain
    "enrolment test score label ...",  # WeSpeaker
    "label enrolment test score",
    "enrolment test side score",  # NIST
)

_OF_AUDIO = "[_ ]?(id|file|path|wav|audio)?"
_TITLES = {
    "enrolment": f"(enrol+(ment)?|model){_OF_AUDIO}",
    "test": f"(test|segment){_OF_AUDIO}",
    "label": "labels?|target_?type|is_target",
    "score": "scores?|llr",
}

Split = Callable[[str], list[str]]
Row = tuple[str, str, float]  # the enrolment, the test, and a score, a label of 1 or 0, or NaN


def _at_tabs(line: str) -> list[str]:
    """Names may hold spaces on a line where tabs part the columns."""
    return [*map(str.strip, line.strip().split("\t"))] if "\t" in line else line.split()


def _as_csv(separator: str, line: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as cause:
        raise ValueError from cause
    while cells and not cells[-1].strip():
        cells.pop()
    return [*map(str.strip, cells)]


# CSV comes first, or `a, b` would name a recording "a,".
SPLITS: tuple[Split, ...] = (partial(_as_csv, ";"), partial(_as_csv, ","), _at_tabs, str.split)
KALDI_SPLITS: tuple[Split, ...] = (_at_tabs,)


def _titles(line: str, split: Split) -> list[str]:
    """Return the column that each cell is a title of, or `-`."""
    with suppress(ValueError):
        return [
            next((name for name, title in _TITLES.items() if re.fullmatch(title, cell, re.I)), "-")
            for cell in split(line)
        ]
    return []


def is_header(line: str) -> bool:
    """A header is known by its titles, so that a mistyped first trial is never taken for one."""
    found = {name for split in SPLITS for name in _titles(line, split)}
    return found >= {"enrolment", "test"} or bool(found & {"label", "score"})


def _titled(header: str, choices: Sequence[str], split: Split) -> Iterator[tuple[str, Split]]:
    """Yield each choice that the header has titles for, with its columns in the header's order."""
    titles = _titles(header, split)
    for choice in choices:
        needed = _TITLES.keys() & choice.split()
        if all(titles.count(name) == 1 for name in needed):
            yield " ".join(name if name in needed else "-" for name in titles), split


def _reader(columns: str, split: Split, first_line: str) -> Callable[[str], Row]:
    """The reader raises ValueError or KeyError on a line of another layout."""
    names = columns.removesuffix(" ...").split()
    width = max(len(names), len(split(first_line))) if "..." in columns else len(names)
    enrolment, test = names.index("enrolment"), names.index("test")
    label, score, side = (names.index(n) if n in names else -1 for n in ("label", "score", "side"))

    def read(line: str) -> Row:
        words = split(line)
        if len(words) != width or (side >= 0 and not words[side].isalpha()):
            raise ValueError
        if words[test] in _KALDI_LABELS:  # In `1 a target`, the 1 is a speaker and no label.
            raise ValueError
        value = LABELS[words[label].lower()] if label >= 0 else nan
        if score >= 0:
            value = float(words[score].replace(",", "."))
        return words[enrolment], words[test], value

    return read


@dataclass(frozen=True)
class Layout:
    columns: str
    read: Callable[[str], Row]
    fitted: int  # the number of lines that fit before one does not


def best_layout(
    lines: Sequence[str], choices: Sequence[str], splits: Sequence[Split] = SPLITS, header: str = ""
) -> Layout | None:
    """Return the first layout that fits the longest run of leading lines, if any fits one.

    One line cannot decide: in `a b 1 0`, either number may be the label.
    """
    titled = dict.fromkeys(each for split in splits for each in _titled(header, choices, split))
    best = None
    for columns, split in [*titled, *itertools.product(choices, splits)]:
        count = 0
        with suppress(ValueError, KeyError):
            read = _reader(columns, split, lines[0])
            for line in lines:
                read(line)
                count += 1
        if count > (best.fitted if best else 0):
            best = Layout(columns, read, count)
    return best
