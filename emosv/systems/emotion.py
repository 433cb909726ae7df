"""What the vectors say of a recording, whoever speaks: its emotion, attributes and channel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from emosv.models.calibration import Measures
from emosv.models.regression import log_odds, ridge, with_one
from emosv.models.vectors import log_sum_exp
from emosv.systems.data import Recordings, TrainingSet
from emosv.systems.plda import MixturePlda
from emosv.types import Array

RIDGE = 0.05
MIN_RATED = 20
TEMPERATURE = 2  # unscaled, the mixtures are too sure of new speakers

Projected = dict[str, Array]  # by stream


@dataclass(frozen=True)
class EmotionClassifier:
    """A mixture of PLDAs on each of some streams, with their log-likelihoods averaged."""

    mixtures: dict[str, MixturePlda]
    emotions: Array  # names; those of the whole training set, also in a fold
    typical: float  # the log-likelihood of a training utterance

    @classmethod
    def of(
        cls, mixtures: Mapping[str, MixturePlda], emotions: Array, originals: Recordings
    ) -> EmotionClassifier:
        classifier = cls(dict(mixtures), emotions, 0.0)
        likelihoods = classifier._log_likelihoods(classifier.project(originals))
        return replace(classifier, typical=float(log_sum_exp(likelihoods).mean()))

    def project(self, recordings: Recordings) -> Projected:
        return {name: own.project(recordings.vectors[name]) for name, own in self.mixtures.items()}

    def _log_likelihoods(self, projected: Projected) -> Array:
        """(E, T)."""
        each = [own.plda.class_log_likelihoods(projected[n]) for n, own in self.mixtures.items()]
        return np.mean(each, 0)

    def _posteriors(self, likelihoods: Array) -> Array:
        """(T, emotions). One that a fold's training set lacks has no chance."""
        tempered, trained = likelihoods / TEMPERATURE, next(iter(self.mixtures.values())).emotions
        return np.exp(tempered - log_sum_exp(tempered)).T @ (trained[:, None] == self.emotions)

    def posteriors(self, projected: Projected) -> Array:
        return self._posteriors(self._log_likelihoods(projected))

    def measures(self, projected: Projected) -> Measures:
        likelihoods = self._log_likelihoods(projected)
        logs = np.log((posteriors := self._posteriors(likelihoods)) + 1e-6)
        distinctness = [own.plda.distinctness(projected[n]) for n, own in self.mixtures.items()]
        return {
            "emotion": posteriors,
            "emotion_odds": logs[:, 1:] - logs[:, :1],  # against neutral
            "emotion_margin": log_odds(posteriors.max(1)),
            "surprise": self.typical - log_sum_exp(likelihoods),
            "distinctness": np.column_stack(distinctness),
        }


@dataclass(frozen=True)
class AttributeRegression:
    """Ridge regressions on the emotion classifier's projected vectors."""

    weights: dict[str, Array]  # by measure
    rated: bool  # whether the training set has attribute ratings

    @classmethod
    def train(cls, projected: Projected, labels: TrainingSet) -> AttributeRegression:
        rated = bool((~np.isnan(labels.attributes).any(1)).sum() >= MIN_RATED)
        targets = {
            "attributes": labels.attributes if rated else np.zeros_like(labels.attributes),
            "augmented": labels.augmented[:, None],
        }
        vectors = np.hstack(list(projected.values()))
        return cls({name: ridge(vectors, 1.0 * own, RIDGE) for name, own in targets.items()}, rated)

    def measures(self, projected: Projected) -> Measures:
        vectors = with_one(np.hstack(list(projected.values())))
        return {name: vectors @ weights for name, weights in self.weights.items()}

    def ratings(self, measures: Measures) -> Array:
        """(T, 3) on the scale of 1 to 7; NaN if training had no ratings."""
        predicted = measures["attributes"]
        return predicted.clip(1, 7) if self.rated else np.full(predicted.shape, np.nan)
