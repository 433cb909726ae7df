"""The subsets of the trials that results are given for: by emotion, gender or any other label."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from emosv.io.labels import UNKNOWN, neutral_first
from emosv.io.trials import Trials
from emosv.types import Array

ALL, SAME_GENDER = "all trials", "same gender"  # No emotion or gender has a space.
MAX_VALUES = 30  # of a label that makes a breakdown


@dataclass(frozen=True)
class Partition:
    """Trial i belongs to the subset `names[subset[i]]`, or to none if that is -1."""

    names: list[str]
    subset: Array

    def within(self, chosen: Array) -> Partition:
        """Keep the chosen trials alone, and drop the subsets that this leaves empty."""
        subset = np.where(chosen, self.subset, -1)
        used = np.bincount(subset[subset >= 0], minlength=len(self.names)) > 0
        renumbered = np.append(np.cumsum(used) - 1, -1).astype(self.subset.dtype)
        return Partition([self.names[i] for i in np.flatnonzero(used)], renumbered[subset])


def _by(values: Sequence[str], names: list[str], owner: Array) -> Partition:
    """Partition by a value of each model or test, given the model or test of each trial."""
    position = {name: index for index, name in enumerate(names)}
    subset = np.array([position.get(value, -1) for value in values], np.int32)[owner]
    return Partition(names, subset).within(subset >= 0)


def _known(values: Iterable[str]) -> list[str]:
    """Return the distinct known values, with 9 before 10."""

    def numbers_padded(value: str) -> tuple[str, str]:
        return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), value), value

    return sorted(set(values) - {UNKNOWN}, key=numbers_padded)


def whole(trials: Trials) -> Partition:
    return Partition([ALL], np.zeros(len(trials.test), np.int8))


def by_test_emotion(trials: Trials) -> Partition:
    emotions = [test.emotion for test in trials.tests]
    return _by(emotions, neutral_first(emotions), trials.test)


def by_emotion_pair(trials: Trials) -> dict[str, Partition]:
    """Partition each enrolment emotion's trials by test emotion. A mixed enrolment has none."""
    sets = ({utterance.emotion for utterance in model.utterances} for model in trials.models)
    emotions = [heard.pop() if len(heard) == 1 else UNKNOWN for heard in sets]
    rows, columns = _by(emotions, neutral_first(emotions), trials.model), by_test_emotion(trials)
    pairs = {name: columns.within(rows.subset == row) for row, name in enumerate(rows.names)}
    return {name: partition for name, partition in pairs.items() if partition.names}


def by_gender(trials: Trials) -> Partition:
    """Partition by gender the trials whose two sides are known to have the same one."""
    tests = [test.gender for test in trials.tests]
    models = [model.utterances[0].gender for model in trials.models]
    codes = np.unique([*models, *tests], return_inverse=True)[1].astype(np.int32)
    same = codes[trials.model] == codes[len(models) :][trials.test]
    return _by(tests, _known(tests), trials.test).within(same)


def same_gender(trials: Trials) -> Partition:
    return Partition([SAME_GENDER], whole(trials).subset).within(by_gender(trials).subset >= 0)


def label_values(trials: Trials) -> dict[str, list[str]]:
    """Return each further label of the tests, with its values."""
    labels = sorted({label for test in trials.tests for label in test.labels})
    return {n: _known(test.labels.get(n, UNKNOWN) for test in trials.tests) for n in labels}


def by_label(trials: Trials) -> dict[str, Partition]:
    """Partition by each further label of the tests that has from 2 to MAX_VALUES values."""
    return {
        label: _by([test.labels.get(label, UNKNOWN) for test in trials.tests], values, trials.test)
        for label, values in label_values(trials).items()
        if 2 <= len(values) <= MAX_VALUES
    }
