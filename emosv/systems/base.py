"""The registry of systems, and the shape that every back end has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from emosv.models.trials import TrialIndex
from emosv.models.vectors import run_means
from emosv.options import Config
from emosv.registry import Registered
from emosv.systems.data import Recordings, TrainingSet
from emosv.types import Array

BLOCK_MODELS = 64

Stage = Literal["ubm", "backend", "dictionaries", "calibration"]
Scorer = Callable[[Array, TrialIndex], Array]  # of some models against tests that it holds


@dataclass(frozen=True)
class System(Registered, family="system"):
    """A frozen dataclass of arrays, so that it can be stored as it stands."""

    # What it scores: one stream's vectors, the feature frames, or all of the streams at once.
    inputs: ClassVar[Literal["vectors", "frames", "streams"]]
    # The stage that trains it.
    stage: ClassVar[Stage]
    tests_at_once: ClassVar[int] = 4000
    gives_llrs: ClassVar[bool] = False  # that are calibrated


@dataclass(frozen=True)
class Scores:
    values: Array  # in the trials' shape
    parts: dict[str, Array]  # the scores on the way there, by name


class FullSystem(System):
    """A system on all of the streams at once, which a model can hold."""

    inputs = "streams"
    stage: ClassVar[Stage] = "calibration"

    @property
    def dimensions(self) -> dict[str, int]:
        """Of each stream's vectors."""
        raise NotImplementedError

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        """A row of float32 for each speaker."""
        raise NotImplementedError

    def score(self, models: Array, tests: Recordings, trials: TrialIndex | None = None) -> Scores:
        """Of the listed trials, or of every model against every test as (S, T)."""
        raise NotImplementedError

    def scorer(self, tests: Recordings) -> Callable[[Array], Scores]:
        """For scoring these tests against several blocks of models."""
        return lambda models: self.score(models, tests)


class BackEnd(System):
    """A system on the vectors of any one stream."""

    inputs = "vectors"
    stage: ClassVar[Stage] = "backend"
    normalised: ClassVar[bool] = True  # by adaptive T-norm, as a subsystem of `final`
    of_voice: ClassVar[bool] = True  # if not, its score is evidence of a shared channel

    @classmethod
    def train(cls, data: TrainingSet, config: Config) -> Self:
        """Raises CannotTrain if the data lacks what the back end needs."""
        return cls()

    def enroll(self, speakers: Sequence[Array]) -> Array:
        """One model for each speaker's vectors (n, R), all of one shape, stacked."""
        raise NotImplementedError(f"the back end {self.name} needs a method `enroll`")

    def score(self, models: Array, tests: Array) -> Array:
        """(speakers, tests). A score depends on its own model and its own test alone."""
        raise NotImplementedError(f"the back end {self.name} needs a method `score`")

    def score_list(self, models: Array, tests: Array, trials: TrialIndex) -> Array:
        """The listed cells of `score`, without the whole matrix."""
        scores = np.empty(len(trials.model), np.float32)
        for block, own in trials.by_model(BLOCK_MODELS):
            needed, column = np.unique(trials.test[own], return_inverse=True)
            matrix = self.score(models[block], tests[needed])
            scores[own] = matrix[trials.model[own] - block.start, column]
        return scores

    def scorer(self, tests: Array) -> Scorer:
        """For scoring these tests several times. A back end may do its work on them once here."""

        def score(models: Array, trials: TrialIndex) -> Array:
            if trials.is_matrix:
                return self.score(models, tests)
            return self.score_list(models, tests, trials)

        return score


def mean_vectors(speakers: Sequence[Array]) -> Array:
    return run_means(np.concatenate(speakers), [len(vectors) for vectors in speakers])
