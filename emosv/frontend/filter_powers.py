"""From MFCC frames back to the powers of the mel filters, for streams that take a band of them."""

from dataclasses import dataclass

import numpy as np
import python_speech_features as psf
from scipy import fft

from emosv.frontend.mfcc import filterbank
from emosv.options import FeatureOptions
from emosv.types import Array


@dataclass(frozen=True)
class FilterPowers:
    inverse: Array  # (cepstra - 1, filters): from the cepstra after the energy to log powers
    hz: Array  # of each filter's centre

    @classmethod
    def of(cls, options: FeatureOptions) -> FilterPowers:
        filters, identity = filterbank(options), np.eye(options.filters)
        inverse = fft.dct(identity, norm="ortho") / psf.lifter(np.ones(identity.shape))
        hz = filters @ fft.rfftfreq(options.fft_size, 1 / options.sample_rate) / filters.sum(1)
        return cls(inverse.T[1 : options.cepstra].astype(np.float32), hz)

    def __call__(self, frames: Array) -> Array:
        """Return each mel filter's power, (frames, filters).

        The cepstra give a frame's shape, and its energy gives the level.
        """
        powers = np.exp(frames[:, 1 : 1 + len(self.inverse)] @ self.inverse)
        energy = np.exp(frames[:, 0] - frames[:, 0].max())
        return powers * (energy / powers.sum(1))[:, None]

    def between(self, low_hz: float, high_hz: float) -> Array:
        """Return the numbers of the filters in a band, or of all if the features miss that band."""
        inside = np.flatnonzero((low_hz <= self.hz) & (self.hz <= high_hz))
        return inside if len(inside) > 1 else np.arange(len(self.hz))


def relative_to_loud_frames(powers: Array) -> Array:
    """Scale powers so that a filter of a loud frame has about 1. Pauses do not move that level."""
    energy = powers.mean(1)
    return powers * (energy.sum() / (energy @ energy + np.float32(1e-30)))
