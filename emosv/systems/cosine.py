"""Cosine scoring (Chen and Yang, Eq. 3): as it is, after LDA and WCCN, and after EAP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from emosv.models import projections
from emosv.models.projections import Projection
from emosv.options import Config
from emosv.systems.base import TrainingSet, mean_vectors
from emosv.types import Array


@dataclass(frozen=True)
class Cosine:
    project: Projection

    @classmethod
    def train(cls, data: TrainingSet, config: Config) -> Self:
        return cls(projections.centring(data.vectors))

    def enroll(self, speakers: Sequence[Array]) -> Array:
        return self.project(mean_vectors(speakers))

    def score(self, models: Array, tests: Array) -> Array:
        return models @ self.project(tests).T


class LdaWccn(Cosine):
    @classmethod
    def train(cls, data: TrainingSet, config: Config) -> Self:
        data.require_repeats()
        return cls(projections.lda_wccn(data.vectors, data.speakers, config.backend.lda_dimensions))


class Eap(Cosine):
    @classmethod
    def train(cls, data: TrainingSet, config: Config) -> Self:
        _, classes = data.labelled_classes()
        known, removed = data[classes >= 0], config.backend.eap_dimensions
        return cls(projections.eap(known.vectors, known.speakers, classes[classes >= 0], removed))
