"""A pretrained encoder as a whole system: by its cosine alone, or with that cosine calibrated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emosv.models.calibration import Calibration, Evidence, Inputs
from emosv.models.trials import TrialIndex
from emosv.models.vectors import unit_length
from emosv.systems.base import FullSystem, Scores
from emosv.systems.cosine import PlainCosine
from emosv.systems.data import Recordings
from emosv.types import Array

STREAM = "embedding"
COHORT_TOP = 30
INPUTS = Inputs(("cosine",), ("cohort_mean", "log_seconds"), ("cohort_mean", "inverse_count"))


@dataclass(frozen=True)
class EncoderCosine(FullSystem, name="encoder_cosine"):
    """The cosine between a test and the mean direction of the enrolment's recordings."""

    dimension: int

    @property
    def dimensions(self) -> dict[str, int]:
        return {STREAM: self.dimension}

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        return PlainCosine().enroll([speaker.vectors[STREAM] for speaker in speakers])

    def score(self, models: Array, tests: Recordings, trials: TrialIndex | None = None) -> Scores:
        trials = trials or TrialIndex.matrix(len(models), len(tests))
        return Scores(PlainCosine().scorer(tests.vectors[STREAM])(models, trials), {})


@dataclass(frozen=True)
class CohortCosine:
    """The cosine, with each side's mean over its closest recordings in a cohort.

    That mean is high for a common voice, and for speech in a channel that the cohort has too.
    """

    cohort: Array  # (recordings, dimension), of unit length

    def _cohort_means(self, vectors: Array) -> Array:
        top = min(COHORT_TOP, len(self.cohort))
        return np.partition(vectors @ self.cohort.T, -top, axis=1)[:, -top:].mean(1)

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        means = PlainCosine().enroll([speaker.vectors[STREAM] for speaker in speakers])
        inverse_counts = [1 / len(speaker) for speaker in speakers]
        return np.column_stack([means, self._cohort_means(means), inverse_counts]).astype("f4")

    def evidence(self, models: Array, tests: Recordings, trials: TrialIndex) -> Evidence:
        vectors = unit_length(tests.vectors[STREAM])
        return Evidence(
            trials,
            {"cosine": PlainCosine().scorer(vectors)(models[:, :-2], trials)},
            {"cohort_mean": self._cohort_means(vectors), "log_seconds": np.log(tests.seconds)},
            {"cohort_mean": models[:, -2], "inverse_count": models[:, -1]},
        )


@dataclass(frozen=True)
class CalibratedCosine(FullSystem, name="calibrated_cosine"):
    """llr = offset + scale * cosine, where both are linear in the measures that INPUTS names."""

    cosine: CohortCosine
    calibration: Calibration

    gives_llrs = True

    @property
    def dimensions(self) -> dict[str, int]:
        return {STREAM: self.cosine.cohort.shape[1]}

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        return self.cosine.enroll(speakers)

    def score(self, models: Array, tests: Recordings, trials: TrialIndex | None = None) -> Scores:
        trials = trials or TrialIndex.matrix(len(models), len(tests))
        evidence = self.cosine.evidence(models, tests, trials)
        return Scores(self.calibration(evidence), evidence.scores)
