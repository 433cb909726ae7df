"""How far speech lies from the corpus that a model was trained on."""

from dataclasses import dataclass

import numpy as np

from emosv.models.vectors import class_means, scatter, shrink, unit_length, whitener
from emosv.systems.base import TrainingSet
from emosv.types import Array

SHRINKAGE = 0.05


def _standardised(vectors: Array) -> tuple[Array, Array]:
    """The mean, and a whitener about it."""
    mean = vectors.mean(0)
    return mean, whitener(shrink(scatter(vectors - mean), SHRINKAGE)).astype(np.float32)


@dataclass(frozen=True)
class Spread:
    """The directions of the training embeddings, to judge one recording by."""

    mean: Array
    whitener: Array

    @classmethod
    def fit(cls, vectors: Array) -> "Spread":
        return cls(*_standardised(unit_length(vectors)))

    def novelty(self, vectors: Array) -> Array:
        """The log of the squared Mahalanobis distance for a dimension: about 0 in training."""
        return np.log(np.square((unit_length(vectors) - self.mean) @ self.whitener).mean(1))


@dataclass(frozen=True)
class Home:
    """The training vectors of one kind, to judge an enrolment by.

    Tests are not judged: an emotional one strays as far as speech from another corpus does.
    """

    mean: Array
    whitener: Array
    noise: float  # the variance of a speaker's calm recordings, for a whitened dimension

    @classmethod
    def fit(cls, data: TrainingSet) -> "Home":
        mean, whiten = _standardised(data.vectors[~data.altered])
        calm = data[data.calm & ~data.altered]
        means, speaker = class_means(white := calm.vectors @ whiten, calm.speakers)
        freedom = max(1, len(white) - len(means))
        return cls(mean, whiten, float(np.square(white - means[speaker]).mean(1).sum()) / freedom)

    def novelty(self, enrolment: Array) -> float:
        """The squared distance of its mean for a dimension, less what few recordings add to it."""
        distance = np.square((enrolment.mean(0) - self.mean) @ self.whitener).mean()
        return float(distance) - self.noise / len(enrolment)
