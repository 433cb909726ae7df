"""The UBM with the i-vector model's residual covariances: frames in, whitened statistics out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from emosv.models.gmm import Gmm
from emosv.types import Array


def whitened_stats(sums: Sequence[Array], means: Array, whiteners: Array) -> Array:
    """From each utterance's [N_c, F_c], (C, 1 + D), return [N_c, (F_c - N_c m_c) A_c], stacked."""
    stats = np.array(sums, np.float32)
    centred = stats[:, :, 1:] - stats[:, :, :1] * means
    stats[:, :, 1:] = (centred.swapaxes(0, 1) @ whiteners).swapaxes(0, 1)
    return stats


@dataclass(frozen=True)
class Ubm:
    gmm: Gmm  # diagonal; it aligns the frames
    whiteners: Array  # (C, D, D): A_c with A_c' Σ_c A_c = I

    @classmethod
    def diagonal(cls, gmm: Gmm) -> Ubm:
        whiteners = np.eye(gmm.means.shape[1]) / np.sqrt(gmm.variances)[:, None]
        return cls(gmm, whiteners.astype(np.float32))

    @classmethod
    def full(cls, gmm: Gmm, scatters: Array, frames: float) -> Ubm:
        """Estimate full covariances from `gmm.scatters`, with a diagonal prior worth D frames."""
        dimension = gmm.means.shape[1]
        prior = dimension * np.eye(dimension) * gmm.variances[:, None]
        covariances = (scatters + prior) / (frames * gmm.weights + dimension)[:, None, None]
        whiteners = np.linalg.inv(np.linalg.cholesky(covariances)).swapaxes(1, 2)
        return cls(gmm, whiteners.astype(np.float32))

    def stats(self, utterances: Iterable[Array]) -> Array:
        """Return whitened Baum-Welch statistics, (utterances, C, 1 + D)."""
        sums = [self.gmm.accumulate(frames, order=1).sums for frames in utterances]
        return whitened_stats(sums, self.gmm.means.astype(np.float32), self.whiteners)
