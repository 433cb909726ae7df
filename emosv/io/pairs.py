"""Trial lists and score files as text: on each line an enrolment, a test, and a label or a score.

Names mean nothing here. emosv.io.trials ties them to speakers and utterances.
"""

import itertools
import re
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from emosv.errors import EmosvError
from emosv.io import layouts
from emosv.io.files import replacing
from emosv.io.tables import composed, numbered_lines
from emosv.types import Array

_LINES_AT_ONCE = 100_000
_LINES_FOR_LAYOUT = 1000
_BLANK = " \t\n,;"  # A spreadsheet writes an empty row as its separators.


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


def _read(
    path: Path, choices: Sequence[str], splits: Sequence[layouts.Split] = layouts.SPLITS
) -> Pairs:
    """Read in one pass, as the file may be a pipe. Its first lines decide the layout of all."""
    numbered = (item for item in numbered_lines(path) if item[1].lstrip(_BLANK))
    below_comments = itertools.dropwhile(lambda item: item[1].startswith("# "), numbered)
    head = list(itertools.islice(below_comments, _LINES_FOR_LAYOUT))
    header = head.pop(0)[1] if head and layouts.is_header(head[0][1]) else ""
    if not head:
        raise EmosvError(f"{path} is empty")

    def misfit(number: int, line: str, expected: str) -> EmosvError:
        return EmosvError(f"{path}:{number}: {line.strip()[:200]!r} is not: {expected}")

    first_lines = [line for _, line in head]
    if not (layout := layouts.best_layout(first_lines, choices, splits, header)):
        if layouts.best_layout(first_lines, layouts.LABELLED):
            raise labels_for_scores(path)
        raise misfit(*head[0], ", or ".join(choices))
    read, model_index, test_index = layout.read, dict[str, int](), dict[str, int]()
    models, tests, values, lines = array("i"), array("i"), array("d"), array("i")
    for number, line in itertools.chain(head, numbered):
        try:
            model, test, value = read(line)
        except ValueError, KeyError:
            raise misfit(number, line, layout.columns) from None
        models.append(model_index.setdefault(model, len(model_index)))
        tests.append(test_index.setdefault(test, len(test_index)))
        values.append(value)
        lines.append(number)
    columns = map(np.asarray, (models, tests, values, lines))
    return Pairs(path, list(model_index), list(test_index), *columns)


def labels_for_scores(path: Path) -> EmosvError:
    return EmosvError(f"{path} has labels and no scores, as a trial list does; give a score file")


def read_pairs(path: Path, need_labels: bool = False) -> Pairs:
    """Read a list with labels (`a b target`, `1 a b`), or with none (`a b`)."""
    return _read(path, layouts.LABELLED if need_labels else (*layouts.LABELLED, layouts.UNLABELLED))


def is_score_file(path: Path) -> bool:
    """Return whether `write_scores` could have written the file, and it cannot be a trial list."""

    def fits(*choices: str) -> bool:
        try:
            return bool(_read(path, choices, layouts.KALDI_SPLITS))
        except EmosvError:
            return False

    return fits(layouts.KALDI_SCORES) and not fits(*layouts.LABELLED)


def _positions(names: list[str], among: list[str]) -> Array:
    """Return each name's position, or -1. As in SpeechBrain, a name may lack its extension."""
    index = {composed(name): position for position, name in enumerate(among)}
    names = [*map(composed, names)]
    stems = {name: re.sub(r"\.[A-Za-z]\w*$", "", name) for name in index.keys() - names}
    counts = Counter(stems.values())
    index = {stem: index[name] for name, stem in stems.items() if counts[stem] == 1} | index
    return np.array([index.get(name, -1) for name in names], np.int64)


def _keys(listed: Paired, trials: Paired) -> Array:
    """Return one number for each listed pair of names; -1 if the trials lack either name."""
    model = _positions(listed.model_ids, trials.model_ids)[listed.model]
    test = _positions(listed.test_ids, trials.test_ids)[listed.test]
    return np.where((model < 0) | (test < 0), -1, model * len(trials.test_ids) + test)


def read_scores(path: Path, trials: Paired) -> Array:
    """Return one score for each trial, in the trials' order.

    The file may have any order, and more.
    """
    scored = _read(path, layouts.SCORED)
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
    """Write the trials' labels in Kaldi's form."""
    _write(path, trials, np.array(["nontarget", "target"], object)[is_target.astype(np.int8)], "%s")


def write_scores(path: Path, trials: Paired, scores: Array) -> None:
    """Write scores in Kaldi's form, `enrolment test score`."""
    if not np.isfinite(scores).all():
        raise EmosvError(f"{path}: some scores are not finite; the training set may be too small")
    _write(path, trials, scores, "%.7g")
