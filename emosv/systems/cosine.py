"""Cosine scoring (Chen and Yang, Eq. 3): after centring, after LDA and WCCN, and after EAP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from emosv.models import projections
from emosv.models.projections import Projection
from emosv.models.vectors import class_means, unit_length
from emosv.options import Config
from emosv.systems.base import BackEnd, mean_vectors
from emosv.systems.data import MIN_UTTERANCES, TrainingSet
from emosv.types import Array


class PlainCosine(BackEnd, name="plain_cosine"):
    """With no training at all, as a pretrained encoder is scored by itself."""

    gives_cosines = True

    def enroll(self, speakers: Sequence[Array]) -> Array:
        return unit_length(mean_vectors([unit_length(vectors) for vectors in speakers]))

    def score(self, models: Array, tests: Array) -> Array:
        return models @ unit_length(tests).T


@dataclass(frozen=True)
class EmotionCosine(BackEnd, name="emotion_cosine"):
    """AASR's idea for a pretrained encoder: the best cosine to the enrolment in any emotion.

    It learns nothing but each emotion's mean shift, so it generalises to other corpora.
    """

    shifts: Array  # (E, R), from neutral speech; the first is zero

    gives_cosines = True

    @classmethod
    def train(cls, data: TrainingSet, config: Config) -> Self:
        data = data.originals()
        classes = data.emotion_classes(MIN_UTTERANCES)[1]
        vectors = unit_length(data.vectors)
        means, speaker = class_means(vectors, data.speakers)
        centres = class_means((vectors - means[speaker])[classes >= 0], classes[classes >= 0])[0]
        return cls(centres - centres[0])

    def enroll(self, speakers: Sequence[Array]) -> Array:
        return mean_vectors([unit_length(vectors) for vectors in speakers])

    def score(self, models: Array, tests: Array) -> Array:
        tests = unit_length(tests)
        plain = models @ tests.T
        lengths = np.linalg.norm(models + self.shifts[:, None], axis=2, keepdims=True) + 1e-12
        return ((plain + (self.shifts @ tests.T)[:, None]) / lengths).max(0)


@dataclass(frozen=True)
class Cosine(BackEnd, name="cosine"):
    project: Projection

    gives_cosines = True

    @classmethod
    def train(cls, data: TrainingSet, config: Config) -> Self:
        return cls(projections.centring(data.vectors))

    def enroll(self, speakers: Sequence[Array]) -> Array:
        return self.project(mean_vectors(speakers))

    def score(self, models: Array, tests: Array) -> Array:
        return models @ self.project(tests).T


class LdaWccn(Cosine, name="lda_wccn"):
    @classmethod
    def train(cls, data: TrainingSet, config: Config) -> Self:
        data.require_repeats()
        return cls(
            projections.lda_wccn(data.vectors, data.pseudo_speakers, config.backend.lda_dimensions)
        )


class Eap(Cosine, name="eap"):
    @classmethod
    def train(cls, data: TrainingSet, config: Config) -> Self:
        _, classes = data.labelled_classes()
        known, removed = data[classes >= 0], config.backend.eap_dimensions
        return cls(
            projections.eap(known.vectors, known.pseudo_speakers, classes[classes >= 0], removed)
        )
