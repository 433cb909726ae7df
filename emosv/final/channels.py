"""Measures of a recording's channel: where it moves the vectors, and whether its band is narrow."""

from dataclasses import dataclass

import numpy as np

from emosv.augment.kinds import NARROW_KINDS
from emosv.models.regression import LogisticModel
from emosv.models.vectors import (
    class_means,
    mahalanobis,
    scatter,
    shrink,
    standardised,
    unit_length,
    whitener,
)
from emosv.options import FinalOptions
from emosv.systems.data import TrainingSet
from emosv.types import Array

# New channels and new voices also vary in directions that training's do not span.
CHANNEL_SHRINKAGE, SPEAKER_SHRINKAGE = 0.5, 0.3
MAX_ROWS = 12_000  # for a regression; more would only cost time


@dataclass(frozen=True)
class ChannelSubspace:
    """The directions of one stream in which channels move a vector most, and voices least.

    Two recordings that leave clean speech in one direction of it probably share a channel.
    """

    normalises: bool  # An encoder's embedding says nothing by its length.
    mean: Array  # (R,), of clean speech
    whitener: Array  # (R, R)
    directions: Array  # (R, rank), of whitened vectors

    @classmethod
    def train(cls, data: TrainingSet, pretrained: bool, options: FinalOptions) -> ChannelSubspace:
        """Choose the directions by LDA of the channels' means against the voices'."""
        vectors = unit_length(data.vectors) if pretrained else data.vectors
        mean, whiten = standardised(vectors[~data.augmented])

        def means_by(labels: Array, rows: Array) -> Array:
            return (class_means(vectors[rows], labels[rows])[0] - mean) @ whiten

        voices = scatter(means_by(data.pseudo_speakers, ~data.augmented))
        channels = np.eye(len(mean))
        if (is_shared := data.channels > 0).any():
            channels = scatter(unit_length(means_by(data.channels, is_shared)))
        root = whitener(shrink(voices, SPEAKER_SHRINKAGE))
        axes = root @ np.linalg.eigh(root.T @ shrink(channels, CHANNEL_SHRINKAGE) @ root)[1]
        share = options.pretrained_channel_dimensions if pretrained else options.channel_dimensions
        rank = max(1, int(share * len(mean)))
        directions = np.linalg.qr(axes[:, -rank:])[0] / np.sqrt(rank)
        return cls(pretrained, mean, whiten, directions.astype(np.float32))

    def _prepared(self, vectors: Array) -> Array:
        return unit_length(vectors) if self.normalises else vectors

    def __call__(self, vectors: Array) -> Array:
        """Return (n, rank). A clean recording's has a squared length of about 1."""
        return (self._prepared(vectors) - self.mean) @ self.whitener @ self.directions

    def domain_distance(self, vectors: Array) -> Array:
        """Return the log of the Mahalanobis distance from clean speech, over all directions."""
        return np.log(mahalanobis(self._prepared(vectors), self.mean, self.whitener) + 1e-6)


def thinned(data: TrainingSet) -> TrainingSet:
    return data[np.arange(0, len(data.rows), 1 + len(data.rows) // MAX_ROWS)]


def train_bandwidth(acoustics: TrainingSet) -> LogisticModel | None:
    """Return the model of the probability of a band limit or a codec, if training has any."""
    data = thinned(acoustics)
    is_narrow = np.isin(data.augmentations, NARROW_KINDS)
    return LogisticModel.fit(data.vectors, is_narrow) if is_narrow.any() else None
