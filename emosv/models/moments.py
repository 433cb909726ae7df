"""A recording as one Gaussian over its first cepstra: a coarse second view beside the i-vector.

The covariance says how the spectral envelope moves from sound to sound. A microphone or a room
shifts every frame alike, so it leaves much of that as it was.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from emosv.models.gmm import Gmm
from emosv.types import Array

PRIOR_FRAMES = 16  # of unit covariance, to steady a short recording's


@dataclass(frozen=True)
class Moments:
    deviations: Array  # (K,): of each cepstrum in training

    @classmethod
    def of(cls, gmm: Gmm, cepstra: int) -> Moments:
        variances = gmm.weights @ (gmm.variances + (gmm.means - gmm.weights @ gmm.means) ** 2)
        return cls(np.sqrt(variances[:cepstra]).astype(np.float32))

    def extract(self, utterances: Iterable[Array]) -> Array:
        """Return the mean, then the upper triangle of the covariance's square root, a row for each.

        Roots, unlike covariances, vary about as much in a loud direction as in a quiet one.
        """
        size, means, covariances = len(self.deviations), [], []
        for frames in utterances:
            scaled = frames[:, :size] / self.deviations
            means.append(scaled.mean(0, np.float64).astype(np.float32))
            scaled -= means[-1]
            sums = scaled.T @ scaled + PRIOR_FRAMES * np.eye(size)
            covariances.append(sums / (len(frames) + PRIOR_FRAMES))
        variances, axes = np.linalg.eigh(covariances)
        roots = (axes * np.sqrt(variances)[:, None]) @ axes.swapaxes(1, 2)
        row, column = np.triu_indices(size)
        triangles = roots[:, row, column] * np.where(row == column, 1, np.sqrt(2))
        return np.hstack([means, triangles], dtype=np.float32)
