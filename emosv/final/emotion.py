"""What the vectors say of a recording, whoever speaks: its emotion and its attributes."""

from dataclasses import dataclass

import numpy as np

from emosv.models.regression import ridge, with_one
from emosv.models.vectors import unit_length
from emosv.systems.data import Recordings, TrainingSet
from emosv.types import Array

RIDGE = 0.3
MIN_RATED = 20


def _rows(recordings: Recordings, means: dict[str, Array]) -> Array:
    return np.hstack([unit_length(recordings.vectors[name] - mean) for name, mean in means.items()])


@dataclass(frozen=True)
class EmotionRegression:
    """Ridge regressions from the streams' vectors to each emotion's indicator and each rating."""

    means: dict[str, Array]  # by stream
    emotions: Array  # names
    emotion_weights: Array
    attribute_weights: Array | None  # if training has ratings

    @classmethod
    def train(
        cls, labels: TrainingSet, recordings: Recordings, emotions: Array
    ) -> EmotionRegression:
        means = {name: vectors.mean(0) for name, vectors in recordings.vectors.items()}
        rows, indicators = _rows(recordings, means), labels.emotions[:, None] == emotions
        is_rated = (~np.isnan(labels.attributes).any(1)).sum() >= MIN_RATED
        attribute_weights = ridge(rows, labels.attributes, RIDGE) if is_rated else None
        return cls(means, emotions, ridge(rows, 1.0 * indicators, RIDGE), attribute_weights)

    def scores(self, recordings: Recordings) -> Array:
        """Return (n, emotions), which are roughly probabilities."""
        return with_one(_rows(recordings, self.means)) @ self.emotion_weights

    def attributes(self, recordings: Recordings) -> Array:
        """Return (n, 3) on the scale of 1 to 7, or NaN."""
        if self.attribute_weights is None:
            return np.full((len(recordings), 3), np.nan)
        return (with_one(_rows(recordings, self.means)) @ self.attribute_weights).clip(1, 7)
