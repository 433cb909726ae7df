"""A list of trials, scored in shards of tests. Time and memory follow the number of trials."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from emosv.errors import EmosvError
from emosv.io.trials import REJECTED, Trials
from emosv.models.trials import TrialIndex
from emosv.options import Config
from emosv.pipeline.step import Step
from emosv.pipeline.systems import Inputs, Output, Trained
from emosv.shards import shards
from emosv.types import Array

SHARD_TRIALS = 2_000_000
SHARD_SECONDS = 1500  # of speech, for a system that loads the frames
DENSE = 0.2  # past this share of a shard's models x tests, the whole matrix is the quicker way


@dataclass(frozen=True)
class Shard:
    speakers: list[Inputs]
    tests: Inputs
    trials: TrialIndex


@dataclass(frozen=True)
class Scores:
    scores: Array  # in the trials' order
    parts: Mapping[str, Array]
    tables: Mapping[str, Mapping[str, str]]  # by name and by test


def _score_shard(
    system: Trained, config: Config, with_parts: bool, _job: int, shard: Shard
) -> Output:
    listed, size = shard.trials, (len(shard.speakers), len(shard.tests.keys))
    trials = TrialIndex.matrix(*size) if len(listed.test) > DENSE * size[0] * size[1] else listed
    output = system.scorer(config)(shard.speakers, shard.tests, trials)

    def in_order(values: Array) -> Array:
        return (values[listed.model, listed.test] if trials.is_matrix else values).astype("float32")

    parts = {name: in_order(values) for name, values in output.parts.items() if with_parts}
    return replace(output, scores=in_order(output.scores), parts=parts)


class Scoring:
    """A trial whose test, or whose whole enrolment, the front end skipped is rejected."""

    def __init__(self, trials: Trials, enroll: Inputs, tests: Inputs) -> None:
        self._count, self._tests = len(trials.test), tests
        self._speakers = [enroll.usable(model.utterances) for model in trials.models]
        has_model = np.array([bool(speaker.keys) for speaker in self._speakers])
        has_test = np.array([key in tests.seconds for key in trials.test_ids])
        rows = np.flatnonzero(has_model[trials.model] & has_test[trials.test])
        if not len(rows):
            raise EmosvError("nothing is left to score: every trial's audio was skipped")
        self._rows = rows = rows[np.argsort(trials.test[rows], kind="stable")]
        self._model = trials.model[rows]
        tested, first, self._test = np.unique(
            trials.test[rows], return_index=True, return_inverse=True
        )
        self._keys = [trials.test_ids[index] for index in tested]
        self._bounds = np.append(first, len(rows))

    def _shards(self, system: Trained) -> Iterator[Shard]:
        tests = len(self._keys)
        size = min(system.system.tests_at_once, SHARD_TRIALS * tests / len(self._rows))
        if system.system.inputs == "frames":
            seconds = sum(self._tests.seconds[key] for key in self._keys)
            size = min(size, SHARD_SECONDS * tests / seconds)
        for run in shards(range(tests), max(1, size)):
            start, stop = run[0], run[-1] + 1
            own = slice(self._bounds[start], self._bounds[stop])
            needed, model = np.unique(self._model[own], return_inverse=True)
            yield Shard(
                [self._speakers[index] for index in needed],
                self._tests.select(self._keys[start:stop]),
                TrialIndex(model, self._test[own] - start),
            )

    def _all_trials(self, values: Iterator[Array]) -> Array:
        scores = np.full(self._count, REJECTED, np.float32)
        scores[self._rows] = np.concatenate(list(values))
        return scores

    def run(self, step: Step, system: Trained, with_parts: bool = False) -> Scores:
        score = partial(_score_shard, system, step.config, with_parts)
        outputs = list(step.jobs.map(system.name, score, list(self._shards(system))))
        tables = {
            name: dict(zip(self._keys, (v for o in outputs for v in o.tables[name]), strict=True))
            for name in outputs[0].tables
        }
        parts = {n: self._all_trials(o.parts[n] for o in outputs) for n in outputs[0].parts}
        return Scores(self._all_trials(output.scores for output in outputs), parts, tables)
