"""Adaptive S-norm on any back end, as WeSpeaker's score_norm.py computes it for the cosine.

    s' = ((s - mean_e) / std_e + (s - mean_t) / std_t) / 2

Each side's mean and deviation are of its own `top` best scores against the cohort, which has the
mean vector of each of its speakers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emosv.models.trials import TrialIndex
from emosv.systems.base import BackEnd
from emosv.types import Array

LEAST_DEVIATION = 1e-6  # A sparse code may give a whole cohort one score.


@dataclass(frozen=True)
class AsNorm:
    """A back end need not be symmetric, so the cohort stands in for each side in turn."""

    back_end: BackEnd
    cohort: Array  # (speakers, R)
    top: int

    def _statistics(self, scores: Array) -> Array:
        best = np.sort(scores, axis=1)[:, -self.top :].astype(float)
        return np.column_stack([best.mean(1), np.maximum(best.std(1), LEAST_DEVIATION)])

    def of_models(self, speakers: Sequence[Array]) -> Array:
        """Return (S, 2): the mean and the deviation for each speaker's enrolment vectors."""
        return self._statistics(self.back_end.score(self.back_end.enroll(speakers), self.cohort))

    def of_tests(self, tests: Array) -> Array:
        """Return (T, 2)."""
        models = self.back_end.enroll(list(self.cohort[:, None]))
        return self._statistics(self.back_end.score(models, tests).T)


def normalised(scores: Array, trials: TrialIndex, of_models: Array, of_tests: Array) -> Array:
    sides = of_models[trials.model], of_tests[trials.test]
    enrolment, test = ((scores - side[..., 0]) / side[..., 1] for side in sides)
    return (enrolment + test) / 2
