"""Linear maps that suppress what is not the speaker: LDA, WCCN and EAP."""

from dataclasses import dataclass

import numpy as np

from emosv.models.vectors import class_means, scatter, unit_length, whitener, within_covariance
from emosv.types import Array


@dataclass(frozen=True)
class Projection:
    """Centre, map, and scale to unit length."""

    mean: Array  # (R,)
    matrix: Array  # (R, kept)

    def __call__(self, vectors: Array) -> Array:
        # Unlike @, dot lets other threads run even when there is one vector.
        return unit_length(np.dot(vectors - self.mean, self.matrix))


def _projection(vectors: Array, matrix: Array) -> Projection:
    return Projection(vectors.mean(0, np.float64).astype(np.float32), matrix.astype(np.float32))


def centring(vectors: Array) -> Projection:
    return _projection(vectors, np.eye(vectors.shape[1]))


def wccn(vectors: Array, speakers: Array, shrinkage: float = 0) -> Projection:
    """Make the within-speaker covariance the identity."""
    return _projection(vectors, whitener(within_covariance(vectors, speakers, shrinkage)))


def lda_wccn(vectors: Array, speakers: Array, dimensions: int) -> Projection:
    """Fit LDA and WCCN, by Chen and Yang's Eq. 2 and 3.

    Directions with u' S_w u = 1 are already WCCN's.

    S speakers span S - 1 directions. Any beyond those would be arbitrary, so none is kept.
    """
    white = whitener(within_covariance(vectors, speakers))
    means, _ = class_means(vectors, speakers)
    _, directions = np.linalg.eigh(scatter((means - vectors.mean(0)) @ white))
    return _projection(vectors, white @ directions[:, ::-1][:, : min(dimensions, len(means) - 1)])


def eap(vectors: Array, speakers: Array, emotions: Array, dimensions: int) -> Projection:
    """Remove the directions in which a speaker's emotions differ most from one another."""
    cells = speakers * (emotions.max() + 1) + emotions
    cell_means, _ = class_means(vectors, cells)
    speaker_means, owner = class_means(cell_means, np.unique(cells) // (emotions.max() + 1))
    _, directions = np.linalg.eigh(scatter(cell_means - speaker_means[owner]))
    removed = min(dimensions, len(cell_means) - len(speaker_means), vectors.shape[1] // 2)
    return _projection(vectors, directions[:, : vectors.shape[1] - removed])
