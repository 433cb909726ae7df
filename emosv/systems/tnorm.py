"""Adaptive T-norm for any subsystem: the mean of a test's best scores against a cohort.

The mean is a score of its own, so that fusion learns how much of it to subtract.
"""

from dataclasses import dataclass

import numpy as np

from emosv.models.trials import TrialIndex
from emosv.options import Config
from emosv.systems.base import BackEnd, Scorer
from emosv.systems.data import TrainingSet
from emosv.types import Array

COHORT_TAKES = 6


def cohort_score(subsystem: str) -> str:
    """The name of the score."""
    return f"{subsystem}_cohort"


@dataclass(frozen=True)
class AdaptiveTNorm:
    cohort: Array  # the back end's models of some training pseudo-speakers
    top: int

    @classmethod
    def train(cls, back_end: BackEnd, data: TrainingSet, config: Config) -> AdaptiveTNorm:
        rng, neutral = np.random.default_rng(config.seed), data[data.neutral & ~data.augmented]
        chosen = rng.permutation(np.unique(neutral.pseudo_speakers))[: config.final.cohort]
        takes = [
            rng.permutation(neutral.vectors[neutral.pseudo_speakers == speaker])[:COHORT_TAKES]
            for speaker in chosen
        ]
        return cls(back_end.enroll(takes), max(1, round(config.final.cohort_share * len(chosen))))

    def mean(self, scorer: Scorer, tests: int) -> Array:
        """For each of the scorer's tests."""
        scores = scorer(self.cohort, TrialIndex.matrix(len(self.cohort), tests))
        return np.sort(scores, 0)[-self.top :].mean(0)
