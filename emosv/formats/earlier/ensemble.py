"""The subsystems of format 5, with their adaptive T-norm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from emosv.final.subsystems import Layout, Subsystem
from emosv.formats.earlier.calibration import ScoresAndQuality
from emosv.formats.earlier.quality import QualityMeasures
from emosv.models.trials import TrialIndex
from emosv.systems import BackEnd, Recordings
from emosv.systems.base import Scorer, mean_vectors
from emosv.types import Array


@dataclass(frozen=True)
class Displacement(BackEnd, name="displacement_of_format_5"):
    """How far both sides lie from the training mean in one direction."""

    mean: Array
    whitener: Array

    def enroll(self, speakers: Sequence[Array]) -> Array:
        return (mean_vectors(speakers) - self.mean) @ self.whitener

    def score(self, models: Array, tests: Array) -> Array:
        return models @ ((tests - self.mean) @ self.whitener).T


@dataclass(frozen=True)
class AdaptiveTNorm:
    cohort: Array  # the back end's models of some training pseudo-speakers
    top: int

    def mean(self, scorer: Scorer, tests: int) -> Array:
        scores = scorer(self.cohort, TrialIndex.matrix(len(self.cohort), tests))
        return np.sort(scores, 0)[-self.top :].mean(0)


@dataclass(frozen=True)
class NormalisedEnsemble:
    dimensions: dict[str, int]
    subsystems: dict[str, Subsystem]
    t_norms: dict[str, AdaptiveTNorm]  # by subsystem
    quality: QualityMeasures
    layout: Layout

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        models = {name: subsystem.enroll(speakers) for name, subsystem in self.subsystems.items()}
        return self.layout.join(models | self.quality.of_enrolments(speakers))

    def scorer(self, tests: Recordings) -> Callable[[Array, TrialIndex], ScoresAndQuality]:
        scorers = {name: subsystem.scorer(tests) for name, subsystem in self.subsystems.items()}
        means = {name: norm.mean(scorers[name], len(tests)) for name, norm in self.t_norms.items()}
        quality = self.quality.of_tests(tests)

        def score(models: Array, trials: TrialIndex) -> ScoresAndQuality:
            parts = self.layout.split(models)
            scores = {name: scorer(parts.pop(name), trials) for name, scorer in scorers.items()}
            scores |= {f"{name}_cohort": mean[trials.test] for name, mean in means.items()}
            return ScoresAndQuality(trials, scores, quality, parts)

        return score
