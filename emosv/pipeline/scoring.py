"""A list of trials, scored in shards of tests. Time and memory follow the number of trials."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from emosv.errors import EmosvError
from emosv.io.trials import REJECTED, Trials
from emosv.models.trials import Tile, TrialIndex
from emosv.options import Config
from emosv.pipeline.step import Step
from emosv.pipeline.systems import Inputs, Output, Trained
from emosv.types import Array

SHARD_SECONDS = 1500  # of speech, for a system that loads the frames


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
    output = system.scorer(config)(shard.speakers, shard.tests, shard.trials.to_score())
    listed = shard.trials.listed
    parts = {name: listed(values) for name, values in output.parts.items() if with_parts}
    return replace(output, scores=listed(output.scores), parts=parts)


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
        self._rows, self._trials = rows, TrialIndex(trials.model[rows], trials.test[rows])
        self._test_ids = trials.test_ids

    def _keys(self, tests: Array) -> list[str]:
        return [self._test_ids[number] for number in tests.tolist()]

    def _tests_at_once(self, system: Trained) -> float:
        if system.system.inputs != "frames":
            return system.system.tests_at_once
        keys = self._keys(np.flatnonzero(np.bincount(self._trials.test)))
        mean_seconds = sum(self._tests.seconds[key] for key in keys) / len(keys)
        return min(system.system.tests_at_once, SHARD_SECONDS / mean_seconds)

    def _shard(self, tile: Tile) -> Shard:
        speakers = [self._speakers[number] for number in tile.models.tolist()]
        return Shard(speakers, self._tests.select(self._keys(tile.tests)), tile.trials)

    def run(self, step: Step, system: Trained, with_parts: bool = False) -> Scores:
        tiles = list(self._trials.tiles_of_tests(self._tests_at_once(system)))
        score = partial(_score_shard, system, step.config, with_parts)
        outputs = list(step.jobs.map(system.name, score, [self._shard(tile) for tile in tiles]))
        rows = self._rows[np.concatenate([tile.rows for tile in tiles])]
        keys = self._keys(np.concatenate([tile.tests for tile in tiles]))

        def of_all_trials(values: Iterator[Array]) -> Array:
            scores = np.full(self._count, REJECTED, np.float32)
            scores[rows] = np.concatenate(list(values))
            return scores

        tables = {
            name: dict(zip(keys, (v for o in outputs for v in o.tables[name]), strict=True))
            for name in outputs[0].tables
        }
        parts = {name: of_all_trials(o.parts[name] for o in outputs) for name in outputs[0].parts}
        return Scores(of_all_trials(output.scores for output in outputs), parts, tables)
