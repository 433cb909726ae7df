"""Trial lists and score files as text: on each line an enrolment, a test, and a label or a score.

Names mean nothing here. emosv.io.trials ties them to speakers and utterances.
"""

import itertools
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from emosv.errors import EmosvError
from emosv.io.files import replacing
from emosv.io.tables import composed, numbered_lines
from emosv.types import Array

_LINES_AT_ONCE = 100_000
_KALDI_LABELS = {"target": 1.0, "nontarget": 0.0}
_VOXCELEB_LABELS = {"1": 1.0, "0": 0.0}


class _Form(NamedTuple):
    """One layout of a line. The first line of a file decides which the whole file has."""

    columns: str
    parse: Callable[[list[str]], tuple[str, str, float]]

    def read(self, line: str) -> tuple[str, str, float]:
        """Raises ValueError or KeyError on a line of another form."""
        try:
            return self.parse(line.split())
        except ValueError, KeyError:  # Names may hold spaces where tabs part the columns.
            return self.parse([word.strip() for word in line.strip().split("\t")])


def _form(columns: str, value: int | None, convert: Callable[[str], float] = float) -> _Form:
    names = columns.split()
    width, model, test = len(names), names.index("enrolment"), names.index("test")

    def parse(words: list[str]) -> tuple[str, str, float]:
        if len(words) != width:
            raise ValueError
        return words[model], words[test], np.nan if value is None else convert(words[value])

    return _Form(columns, parse)


_TRIAL_FORMS = (
    _form("enrolment test target|nontarget", 2, lambda word: _KALDI_LABELS[word.lower()]),
    _form("1|0 enrolment test", 0, _VOXCELEB_LABELS.__getitem__),
)
_UNLABELLED_FORM = _form("enrolment test", None)
_SCORE_FORMS = (
    _form("enrolment test score", 2),  # Kaldi
    _form("score enrolment test", 0),  # VoxSRC
    _form("enrolment test label score", 3),  # SpeechBrain
    _form("enrolment test score target|nontarget", 2),  # WeSpeaker
)


class Paired(Protocol):
    """Trial i sets `model_ids[model[i]]` against `test_ids[test[i]]`."""

    @property
    def model_ids(self) -> list[str]: ...
    @property
    def test_ids(self) -> list[str]: ...
    @property
    def model(self) -> Array: ...
    @property
    def test(self) -> Array: ...


@dataclass(frozen=True)
class Pairs:
    """A file's lines in order, repeats included. Ids are as written, each listed once."""

    path: Path
    model_ids: list[str]
    test_ids: list[str]
    model: Array
    test: Array
    values: Array  # 1 for a target and 0 for a nontarget, NaN with no label, or a score
    lines: Array

    def describe(self, row: int) -> str:
        return f"{self.path}:{self.lines[row]}: '{_names(self, row)}'"


def _names(trials: Paired, row: int) -> str:
    return f"{trials.model_ids[trials.model[row]]} {trials.test_ids[trials.test[row]]}"


def _fits(form: _Form, line: str) -> bool:
    try:
        form.read(line)
    except ValueError, KeyError:
        return False
    return True


def _read(path: Path, forms: Sequence[_Form]) -> Pairs:
    numbered = ((number, line) for number, line in numbered_lines(path) if not line.isspace())
    if not (first := next(numbered, None)):
        raise EmosvError(f"{path} is empty")
    forms = [form for form in forms if _fits(form, first[1])][:1] or forms
    read, model_index, test_index = forms[0].read, dict[str, int](), dict[str, int]()
    models, tests, values, lines = array("i"), array("i"), array("d"), array("i")
    for number, line in itertools.chain([first], numbered):
        try:
            model, test, value = read(line)
        except ValueError, KeyError:
            expected = ", or ".join(form.columns for form in forms)
            raise EmosvError(
                f"{path}:{number}: {line.strip()[:200]!r} is not: {expected}"
            ) from None
        models.append(model_index.setdefault(model, len(model_index)))
        tests.append(test_index.setdefault(test, len(test_index)))
        values.append(value)
        lines.append(number)
    columns = map(np.asarray, (models, tests, values, lines))
    return Pairs(path, list(model_index), list(test_index), *columns)


def read_pairs(path: Path, need_labels: bool = False) -> Pairs:
    """A list in Kaldi's form (`a b target`) or VoxCeleb's (`1 a b`), or with no labels (`a b`)."""
    return _read(path, _TRIAL_FORMS if need_labels else (*_TRIAL_FORMS, _UNLABELLED_FORM))


def _positions(names: list[str], among: list[str]) -> Array:
    index = {composed(name): position for position, name in enumerate(among)}
    return np.array([index.get(composed(name), -1) for name in names], np.int64)


def _keys(listed: Paired, trials: Paired) -> Array:
    """One number for each listed pair of names; -1 if the trials lack either name."""
    model = _positions(listed.model_ids, trials.model_ids)[listed.model]
    test = _positions(listed.test_ids, trials.test_ids)[listed.test]
    return np.where((model < 0) | (test < 0), -1, model * len(trials.test_ids) + test)


def read_scores(path: Path, trials: Paired) -> Array:
    """One score for each trial, in the trials' order. The file may have any order, and more."""
    scored = _read(path, _SCORE_FORMS)
    keys, wanted = _keys(scored, trials), _keys(trials, trials)
    order = np.argsort(keys, kind="stable")
    first, stop = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    if len(missing := np.flatnonzero(first == stop)):
        raise EmosvError(
            f"{path} has no score for {len(missing):,} of the {len(wanted):,} trials, such as "
            f"'{_names(trials, int(missing[0]))}'. Its first line names '{_names(scored, 0)}'"
        )
    rows, last = order[first], order[stop - 1]
    scores = scored.values[rows]
    if len(bad := rows[~np.isfinite(scores)]):
        raise EmosvError(
            f"{scored.describe(int(bad.min()))} has a score that is not a finite number"
        )
    # One trial, scored in two batches, may differ by rounding.
    if len(clashes := np.flatnonzero(~np.isclose(scores, scored.values[last], 1e-3, 1e-3))):
        raise EmosvError(
            f"{scored.describe(last[clashes[0]])} has another score on line "
            f"{scored.lines[rows[clashes[0]]]}"
        )
    return scores


def _write(path: Path, trials: Paired, values: Array, value_format: str) -> None:
    spaced = any(" " in name for name in itertools.chain(trials.model_ids, trials.test_ids))
    line = ("\t" if spaced else " ").join(["%s", "%s", value_format]) + "\n"
    models, tests = np.array(trials.model_ids, object), np.array(trials.test_ids, object)
    with replacing(path) as file:
        for start in range(0, len(values), _LINES_AT_ONCE):
            rows = slice(start, start + _LINES_AT_ONCE)
            cells = np.column_stack(
                [models[trials.model[rows]], tests[trials.test[rows]], values[rows]]
            )
            file.write((line * len(cells) % tuple(cells.ravel())).encode())


def write_labels(path: Path, trials: Paired, is_target: Array) -> None:
    """In Kaldi's form."""
    _write(path, trials, np.array(["nontarget", "target"], object)[is_target.astype(np.int8)], "%s")


def write_scores(path: Path, trials: Paired, scores: Array) -> None:
    """In Kaldi's form, `enrolment test score`."""
    if not np.isfinite(scores).all():
        raise EmosvError(f"{path}: some scores are not finite; the training set may be too small")
    _write(path, trials, scores, "%.7g")
