"""The out-of-domain score: how far speech lies from the corpus that a model was trained on.

A trial's is the sum of its enrolment's and its test's.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from emosv.models.vectors import class_means, run_means, standardised, unit_length
from emosv.registry import Registered
from emosv.systems.data import TrainingSet
from emosv.types import Array


@dataclass(frozen=True)
class InDomain(Registered, family="kind of in-domain statistics"):
    """Statistics of one stream's training vectors."""

    mean: Array
    whitener: Array

    def of_enrolments(self, vectors: Array, counts: Array) -> Array:
        """Each has so many of the vectors, in turn."""
        raise NotImplementedError

    def of_tests(self, vectors: Array) -> Array:
        raise NotImplementedError


class RecordingStatistics(InDomain, name="recording"):
    """The directions of the training embeddings, by which each recording is judged."""

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        return cls(*standardised(unit_length(data.vectors)))

    def of_enrolments(self, vectors: Array, counts: Array) -> Array:
        return run_means(self.of_tests(vectors), counts)

    def of_tests(self, vectors: Array) -> Array:
        """The log of the squared Mahalanobis distance for a dimension: about 0 in training."""
        return np.log(np.square((unit_length(vectors) - self.mean) @ self.whitener).mean(1))


@dataclass(frozen=True)
class EnrolmentStatistics(InDomain, name="enrolment"):
    """For a stream in which an emotional test strays as far as speech from another corpus does.

    Only the enrolment is judged.
    """

    noise: float  # the variance of a speaker's neutral recordings, for a whitened dimension

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        mean, whiten = standardised(data.vectors[~data.augmented])
        neutral = data[data.neutral & ~data.augmented]
        means, speaker = class_means(white := neutral.vectors @ whiten, neutral.pseudo_speakers)
        freedom = max(1, len(white) - len(means))
        return cls(mean, whiten, float(np.square(white - means[speaker]).mean(1).sum()) / freedom)

    def of_enrolments(self, vectors: Array, counts: Array) -> Array:
        """The squared distance of a mean for a dimension, minus what few recordings add to it."""
        distances = np.square((run_means(vectors, counts) - self.mean) @ self.whitener).mean(1)
        return distances - self.noise / counts

    def of_tests(self, vectors: Array) -> Array:
        return np.zeros(len(vectors), np.float32)
