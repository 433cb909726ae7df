"""Sparse representation classification by class residual (Chen and Yang, section 3).

A test is coded on the claimed speaker's enrolment vectors beside the training speakers' means.
The other enrolled speakers are not in the dictionary, so a score owes nothing to them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from emosv.models import projections, sparse
from emosv.models.projections import Projection
from emosv.models.vectors import class_means, unit_length
from emosv.options import Config
from emosv.systems.base import BackEnd
from emosv.systems.data import TrainingSet
from emosv.types import Array

OWN_ATOMS = 10  # a speaker with more vectors has them averaged in this many runs
TOLERANCE = 0.01  # of the lasso, which runs once for every trial


@dataclass(frozen=True)
class Src(BackEnd, name="src"):
    project: Projection
    background: Array  # (K, R)
    penalty: float

    stage = "dictionaries"
    tests_at_once = 600  # it solves a lasso for each trial, and this many stay in cache

    @classmethod
    def train(cls, data: TrainingSet, config: Config) -> Self:
        data.require_repeats()
        project, real = projections.wccn(data.vectors, data.pseudo_speakers), data.originals()
        means, _ = class_means(project(real.vectors), real.pseudo_speakers)
        rng = np.random.default_rng(config.seed)
        return cls(project, sparse.exemplars(means, config.src.background, rng), config.src.penalty)

    def enroll(self, speakers: Sequence[Array]) -> Array:
        """(S, OWN_ATOMS, R). Unused rows are zero."""
        models = np.zeros((len(speakers), OWN_ATOMS, self.background.shape[1]), np.float32)
        for model, vectors in zip(models, speakers, strict=True):
            runs = np.array_split(self.project(vectors), min(OWN_ATOMS, len(vectors)))
            model[: len(runs)] = unit_length(np.stack([run.mean(0) for run in runs]))
        return models

    def score(self, models: Array, tests: Array) -> Array:
        """The residual left by the background's part of the code, minus the speaker's."""
        tests, scores = self.project(tests), np.empty((len(models), len(tests)), np.float32)
        for row, model in enumerate(models):
            claimed = model[model.any(1)]
            codes = sparse.lasso(
                tests, np.vstack([claimed, self.background]), self.penalty, TOLERANCE
            )
            without_claimed = tests - codes[:, len(claimed) :] @ self.background
            without_others = tests - codes[:, : len(claimed)] @ claimed
            scores[row] = np.linalg.norm(without_claimed, axis=1) - np.linalg.norm(
                without_others, axis=1
            )
        return scores
