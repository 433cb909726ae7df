"""The registry of systems, and the shape that every back end has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from emosv.io.labels import UNKNOWN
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
class Remarks:
    """What an answer says beside its score. A field is None where the model cannot back it."""

    emotion: str = UNKNOWN
    emotion_probability: float | None = None
    reliability: float | None = None
    warning: str | None = None


@dataclass(frozen=True)
class Scores:
    values: Array  # in the trials' shape
    parts: dict[str, Array]  # the scores on the way there, by name

    def tables(self) -> dict[str, Array]:
        """Return what the system makes of each test, by the name of its file in stage 8."""
        return {}

    def remarks(self, model: int, test: int, threshold: float) -> Remarks:
        """Describe one cell of a matrix of trials."""
        return Remarks()


FullScorer = Callable[[Array, TrialIndex], Scores]


class FullSystem(System):
    """A system on all of the streams at once. It is the one way from trials to scores: for stage
    8, `run.sh --model`, the commands and the API."""

    inputs = "streams"
    stage: ClassVar[Stage] = "calibration"
    reported_as: ClassVar[str] = "final"

    @property
    def dimensions(self) -> dict[str, int]:
        """Return the length of each stream's vectors."""
        raise NotImplementedError

    @property
    def trained_subsystems(self) -> Mapping[str, Any]:
        """Return those that `emosv calibrate` keeps."""
        return {}

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        """Return a row of float32 for each speaker, as a speakers file keeps it."""
        raise NotImplementedError

    def scorer(self, tests: Recordings) -> FullScorer:
        """Prepare the tests to meet any number of blocks of such rows."""
        raise NotImplementedError

    def completed(self, models: Array, speakers: Sequence[Recordings]) -> Array:
        """Return the rows that `score` takes. An earlier format's need more than its files keep."""
        return models

    def score(self, models: Array, tests: Recordings, trials: TrialIndex) -> Scores:
        return self.scorer(tests)(models, trials)


class BackEnd(System):
    """A system on the vectors of any one stream."""

    inputs = "vectors"
    stage: ClassVar[Stage] = "backend"
    gives_cosines: ClassVar[bool] = False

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
        for block, rows in trials.by_model(BLOCK_MODELS):
            needed, column = np.unique(trials.test[rows], return_inverse=True)
            matrix = self.score(models[block], tests[needed])
            scores[rows] = matrix[trials.model[rows] - block.start, column]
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
