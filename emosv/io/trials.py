"""Trial lists (`speaker utt target|nontarget`) and score files (`speaker utt score`)."""

import math
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emosv.errors import EmosvError
from emosv.io.data import Utterance
from emosv.io.files import replacing
from emosv.io.tables import composed, numbered_lines
from emosv.types import Array

REJECTED = -1e6  # the score of a trial whose audio was skipped
MAX_TRIALS = 10_000_000  # that the recipe makes up; a given list may be longer
_LABELS = {"target": 1.0, "nontarget": 0.0}
_LINES_AT_ONCE = 100_000


@dataclass(frozen=True)
class Trials:
    """Trial i sets `speakers[speaker[i]]` against `tests[test[i]]`."""

    speakers: list[str]
    tests: list[Utterance]
    speaker: Array
    test: Array
    is_target: Array

    @property
    def pair(self) -> Array:
        """One number for each trial's speaker and test."""
        return self.speaker.astype(np.int64) * len(self.tests) + self.test

    def select(self, chosen: Array) -> "Trials":
        columns = self.speaker[chosen], self.test[chosen], self.is_target[chosen]
        return Trials(self.speakers, self.tests, *columns)


def all_trials(enroll: Sequence[Utterance], tests: list[Utterance]) -> Trials:
    """Every enrolled speaker against every test utterance, if that is at most MAX_TRIALS.

    Past that, a test meets its own speaker and a run of the others, from a fixed random place.
    """
    speakers = sorted({utterance.speaker for utterance in enroll})
    index = {speaker: position for position, speaker in enumerate(speakers)}
    own = np.array([index.get(test.speaker, -1) for test in tests])
    others = np.arange(min(len(speakers), max(2, MAX_TRIALS // len(tests))) - 1)[:, None]
    start = np.random.default_rng(0).integers(len(speakers), size=len(tests))
    met = np.vstack([own, own + 1 + (start + others) % max(1, len(speakers) - 1)]) % len(speakers)
    speaker, test = np.divmod(np.sort(met * len(tests) + np.arange(len(tests)), None), len(tests))
    return Trials(speakers, tests, speaker, test, speaker == own[test])


def _read_columns(
    path: Path,
    speakers: list[str],
    tests: list[Utterance],
    parse: Callable[[str], float],
    form: str,
) -> tuple[Array, Array, Array, Array]:
    """Speaker index, test index, value and line number of each line."""
    speaker_index = {name: index for index, name in enumerate(speakers)}
    test_index = {test.id: index for index, test in enumerate(tests)}
    rows, columns, values, lines = array("i"), array("i"), array("d"), array("i")
    for number, line in numbered_lines(path):
        if not (words := composed(line).split()):
            continue
        try:
            speaker, test, value = words
            values.append(parse(value))
        except (ValueError, KeyError):
            raise EmosvError(f"{path}:{number}: '{line.strip()}' is not: {form}") from None
        try:
            rows.append(speaker_index[speaker])
            columns.append(test_index[test])
        except KeyError as unknown:
            kind = "a test utterance" if speaker in speaker_index else "an enrolled speaker"
            raise EmosvError(f"{path}:{number}: {unknown} is not {kind}") from None
        lines.append(number)
    return np.asarray(rows), np.asarray(columns), np.asarray(values), np.asarray(lines)


def read_trials(path: Path, enroll: Sequence[Utterance], tests: list[Utterance]) -> Trials:
    """The trials in order of speaker and utterance, whatever the order of the file."""
    speakers, form = sorted({u.speaker for u in enroll}), "speaker utterance target|nontarget"
    speaker, test, label, lines = _read_columns(
        path, speakers, tests, lambda word: _LABELS[word.lower()], form
    )
    trials = Trials(speakers, tests, speaker, test, label > 0)
    order = np.argsort(trials.pair, kind="stable")
    if len(repeats := np.flatnonzero(np.diff(trials.pair[order]) == 0)):
        first, second = order[repeats[0] : repeats[0] + 2]
        raise EmosvError(
            f"{path}:{lines[second]}: '{speakers[speaker[first]]} {tests[test[first]].id}' "
            f"is already on line {lines[first]}"
        )
    return trials.select(order)


def read_scores(path: Path, trials: Trials) -> Array:
    """One score for each trial, in the trials' order."""
    speaker, test, scores, _ = _read_columns(
        path, trials.speakers, trials.tests, float, "speaker utterance score"
    )
    pair = Trials(trials.speakers, trials.tests, speaker, test, scores).pair
    order = np.argsort(pair, kind="stable")
    if not np.array_equal(pair[order], trials.pair) or not math.isfinite(scores.sum()):
        raise EmosvError(f"{path} does not hold one finite score for each trial; redo stage 8")
    return scores[order]


def _write_columns(path: Path, trials: Trials, values: Array, form: str) -> None:
    speakers = np.array(trials.speakers, object)
    tests = np.array([test.id for test in trials.tests], object)
    with replacing(path) as file:
        for start in range(0, len(values), _LINES_AT_ONCE):
            rows = slice(start, start + _LINES_AT_ONCE)
            cells = np.column_stack(
                [speakers[trials.speaker[rows]], tests[trials.test[rows]], values[rows]]
            )
            file.write((form * len(cells) % tuple(cells.ravel())).encode())


def write_trials(path: Path, trials: Trials) -> None:
    labels = np.array(["nontarget", "target"], object)[trials.is_target.astype(np.int8)]
    _write_columns(path, trials, labels, "%s %s %s\n")


def write_scores(path: Path, trials: Trials, scores: Array) -> None:
    if not np.isfinite(scores).all():
        raise EmosvError(f"{path}: some scores are not finite; the training set may be too small")
    _write_columns(path, trials, scores, "%s %s %.7g\n")
