"""I-vectors of the spectral envelope alone, with frames sorted by sound whatever the channel.

The main i-vectors see fine spectra, which hold the room as well as the voice, and another
microphone sends their frames to other Gaussians. Here the Gaussians see frames after cepstral mean
normalisation (CMN). The mean is put back into the statistics, for the back end to weigh.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from emosv.models import gmm
from emosv.models.ivector import Extractor, IVectorModel
from emosv.models.training import train_svd_extractor
from emosv.models.ubm import Ubm
from emosv.types import Array

FRAME_STRIDE = 3  # neighbours tell the Gaussians little more
EM_STEPS = 6


def _about_mean(frames: Array, size: int) -> tuple[Array, Array]:
    """Return the mean of the cepstra that follow the energy, and the frames after CMN."""
    cepstra = frames[:, 1 : 1 + size]
    mean = cepstra.mean(0, np.float64).astype(np.float32)
    return mean, cepstra - mean


@dataclass(frozen=True)
class CmnUbm:
    """A UBM that aligns frames after CMN, and statistics that keep the mean."""

    ubm: Ubm
    centre: Array  # of the training recordings' means

    @classmethod
    def fit(
        cls, utterances: Sequence[Array], size: int, components: int, rng: np.random.Generator
    ) -> CmnUbm:
        means, centred = zip(*(_about_mean(frames, size) for frames in utterances), strict=True)
        frames = np.vstack([utterance[::FRAME_STRIDE] for utterance in centred])
        model = gmm.fit(frames, components, EM_STEPS, rng)
        return cls(Ubm.full(model, model.scatters(frames), len(frames)), np.mean(means, 0))

    def stats(self, utterances: Iterable[Array]) -> Array:
        """Return whitened Baum-Welch statistics, laid out as `Ubm.stats` does."""
        size = len(self.centre)
        means, centred = zip(*(_about_mean(frames, size) for frames in utterances), strict=True)
        stats = self.ubm.stats(centred)
        shifts = (np.array(means) - self.centre) @ self.ubm.whiteners
        stats[:, :, 1:] += stats[:, :, :1] * shifts.swapaxes(0, 1)
        return stats


@dataclass(frozen=True)
class Envelope(IVectorModel):
    ubm: CmnUbm
    extractor: Extractor

    @classmethod
    def train(cls, utterances: Sequence[Array], components: int, rank: int, seed: int) -> Envelope:
        """Each frame holds the energy and the cepstra to use.

        T stays at its start by SVD, as EM made it worse out of domain.
        """
        size = utterances[0].shape[1] - 1
        ubm = CmnUbm.fit(utterances, size, components, np.random.default_rng(seed))
        return cls(ubm, train_svd_extractor(ubm.stats(utterances), rank, seed))
