"""The one way from trials to scores: for stage 8, `run.sh --model`, the commands and the API."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emosv.models.trials import TrialIndex
from emosv.systems.base import FullSystem, Scores
from emosv.systems.data import Recordings
from emosv.systems.final import FinalScores
from emosv.systems.guard import Guard
from emosv.types import Array


@dataclass(frozen=True)
class Verifier:
    """A whole system, with its guard if it has one."""

    final: FullSystem
    guard: Guard | None

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        """A row of float32 for each speaker."""
        return self.with_guard(self.final.enroll(speakers), speakers)

    def with_guard(self, models: Array, speakers: Sequence[Recordings]) -> Array:
        """`final`'s rows, which are all that a speakers file keeps, and then the guard's."""
        return np.hstack([models, self.guard.enroll(speakers)]) if self.guard else models

    def score(self, models: Array, tests: Recordings, trials: TrialIndex | None = None) -> Scores:
        """Of the listed trials, or of every model against every test."""
        if not self.guard:
            return self.final.score(models, tests, trials)
        models, rows = np.hsplit(models, [-self.guard.width])
        scores = self.final.score(models, tests, trials)
        assert isinstance(scores, FinalScores)  # No other system has a guard.
        return self.guard(scores, rows, tests)
