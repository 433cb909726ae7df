"""Trials: models, each enrolled on a speaker's utterances or on one recording, against tests."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from emosv.errors import EmosvError
from emosv.io.data import Utterance, by_speaker
from emosv.io.pairs import Pairs, read_pairs, write_labels
from emosv.io.tables import composed
from emosv.types import Array

REJECTED = -1e6  # the score of a trial whose audio was skipped
MAX_TRIALS = 10_000_000  # that the recipe makes up; a given list may be longer


@dataclass(frozen=True, slots=True)
class Enrolment:
    """The utterances, all of one speaker, that one model is made from."""

    id: str
    utterances: list[Utterance]

    @property
    def speaker(self) -> str:
        return self.utterances[0].speaker


@dataclass(frozen=True)
class Trials:
    """Trial i sets `models[model[i]]` against `tests[test[i]]`."""

    models: list[Enrolment]
    tests: list[Utterance]
    model: Array
    test: Array
    is_target: Array

    @cached_property
    def model_ids(self) -> list[str]:
        return [model.id for model in self.models]

    @cached_property
    def test_ids(self) -> list[str]:
        return [test.id for test in self.tests]

    @property
    def pair(self) -> Array:
        """One number for each trial's model and test."""
        return self.model.astype(np.int64) * len(self.tests) + self.test

    def select(self, chosen: Array) -> Trials:
        """Return some of the trials. The lists of models and tests stay whole."""
        return replace(
            self, model=self.model[chosen], test=self.test[chosen], is_target=self.is_target[chosen]
        )


def join_trials(lists: Sequence[Trials]) -> Trials:
    """Several lists as one, in the same order. Each keeps its target models and tests."""
    models, tests, columns = list[Enrolment](), list[Utterance](), []
    for trials in lists:
        columns.append((trials.model + len(models), trials.test + len(tests), trials.is_target))
        models += trials.models
        tests += trials.tests
    return Trials(models, tests, *map(np.concatenate, zip(*columns, strict=True)))


def all_trials(enroll: Sequence[Utterance], tests: list[Utterance]) -> Trials:
    """Set every enrolled speaker against every test utterance, if that is at most MAX_TRIALS.

    Past that, a test meets its own speaker and a run of the others, from a fixed random place.
    """
    models = [Enrolment(*item) for item in by_speaker(enroll).items()]
    index = {model.id: position for position, model in enumerate(models)}
    target = np.array([index.get(test.speaker, -1) for test in tests])
    others = np.arange(min(len(models), max(2, MAX_TRIALS // len(tests))) - 1)[:, None]
    start = np.random.default_rng(0).integers(len(models), size=len(tests))
    met = np.vstack([target, target + 1 + (start + others) % max(1, len(models) - 1)]) % len(models)
    model, test = np.divmod(np.sort(met * len(tests) + np.arange(len(tests)), None), len(tests))
    return Trials(models, tests, model, test, model == target[test])


def _find(names: Sequence[str], utterances: Sequence[Utterance]) -> dict[str, list[int]]:
    """Return the utterances that each name may mean.

    A name is an id, or else the end of the audio's path, with or without its extension.
    """
    index = {utterance.id: [position] for position, utterance in enumerate(utterances)}
    paths = {name: name.removeprefix("./") for name in names if name not in index}
    by_ending = defaultdict(list)
    for depth in {path.count("/") + 1 for path in paths.values()}:
        for position, utterance in enumerate(utterances):
            folders = composed(utterance.audio).split("/")
            if len(folders) >= depth:
                ending = "/".join(folders[-depth:])
                for name in {ending, os.path.splitext(ending)[0]}:
                    by_ending[name].append(position)
    return {name: index.get(name) or by_ending[paths[name]] for name in names}


def _match(
    pairs: Pairs, names: list[str], column: Array, found: dict[str, list[int]], kind: str
) -> Array:
    """Return the one position that each name was found at."""
    for position, name in enumerate(names):
        if (count := len(found[name])) != 1:
            fault = f"could be any of {count} utterances" if count else f"is not {kind}"
            line = pairs.lines[np.argmax(column == position)]
            raise EmosvError(f"{pairs.path}:{line}: '{name}' {fault}")
    return np.array([found[name][0] for name in names], np.int32)


def _require_true_labels(pairs: Pairs, trials: Trials) -> None:
    names = [model.speaker for model in trials.models] + [test.speaker for test in trials.tests]
    enrolled, tested = np.split(np.unique(names, return_inverse=True)[1], [len(trials.models)])
    same = enrolled[trials.model] == tested[trials.test]
    if len(wrong := np.flatnonzero(trials.is_target & ~same)):
        row = int(wrong[0])
        raise EmosvError(
            f"{pairs.describe(row)} is a target trial, but the data has it between speakers "
            f"'{trials.models[trials.model[row]].speaker}' and "
            f"'{trials.tests[trials.test[row]].speaker}'"
        )


def match_trials(pairs: Pairs, enroll: Sequence[Utterance], tests: list[Utterance]) -> Trials:
    """Return a labelled list, in its target order, with each name tied to its utterances.

    The first name is a speaker of `enroll`, who enrols on all of their utterances there, or one of
    its utterances. Models are in order of id, and only those that the list names are kept.
    """
    speakers = [Enrolment(*item) for item in by_speaker(enroll).items()]
    found = {speaker.id: [len(enroll) + position] for position, speaker in enumerate(speakers)}
    model_ids, test_ids = ([*map(composed, ids)] for ids in (pairs.model_ids, pairs.test_ids))
    found |= _find([name for name in model_ids if name not in found], enroll)
    kind = "an enrolled speaker or an enrolment utterance"
    model = _match(pairs, model_ids, pairs.model, found, kind)
    test = _match(pairs, test_ids, pairs.test, _find(test_ids, tests), "a test utterance")

    candidates = [Enrolment(utterance.id, [utterance]) for utterance in enroll] + speakers
    named = sorted(set(model.tolist()), key=lambda position: candidates[position].id)
    rank = np.zeros(len(candidates), np.int32)
    rank[named] = np.arange(len(named))
    models = [candidates[position] for position in named]
    trials = Trials(models, tests, rank[model][pairs.model], test[pairs.test], pairs.values > 0)
    _require_true_labels(pairs, trials)
    return trials


def read_trials(path: Path, enroll: Sequence[Utterance], tests: list[Utterance]) -> Trials:
    """Read trials as `match_trials` does, but in order of model and test, and with none twice."""
    pairs = read_pairs(path, need_labels=True)
    trials = match_trials(pairs, enroll, tests)
    order = np.argsort(trials.pair, kind="stable")
    if len(repeats := np.flatnonzero(np.diff(trials.pair[order]) == 0)):
        first, second = order[repeats[0] : repeats[0] + 2]
        raise EmosvError(f"{pairs.describe(second)} is already on line {pairs.lines[first]}")
    return trials.select(order)


def write_trials(path: Path, trials: Trials) -> None:
    write_labels(path, trials, trials.is_target)
