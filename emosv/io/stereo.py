"""Whether a recording's channels hold the same speech, so that they may be mixed.

The measure is the correlation of their band envelopes, which gain, polarity, a short delay and a
room leave high. It is taken over each channel's loudest seconds, so that a second voice counts in
full however late it speaks, and few spectra are needed.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from emosv.errors import EmosvError
from emosv.types import Array

MIN_CORRELATION = 0.6  # docs/corpora.md has the measurements
LOUDEST_SECONDS = 5  # for each channel
FRAME_S, HOP_S = 0.128, 0.064  # long beside the delay between two microphones
BAND_EDGES_HZ = np.geomspace(200, 3400, 13)
# A channel is active if, for MIN_ACTIVE_S, some band is well above its floor. Hiss never is.
MIN_ACTIVE_S, MIN_RISE_DB, MAX_RANGE_DB = 0.5, 12, 45


def _band_envelopes(samples: Array, rate: float) -> Array:
    """(channels, samples) to the amplitude in each band, of shape (channels, frames, bands)."""
    size = round(FRAME_S * rate)
    frames = sliding_window_view(samples, size, 1)[:, :: round(HOP_S * rate)]
    power = np.abs(np.fft.rfft(frames * (np.hanning(size) / size).astype(np.float32))) ** 2
    bins = np.round(BAND_EDGES_HZ * FRAME_S).astype(int)
    return np.sqrt(np.stack([power[..., low:high].sum(-1) for low, high in pairwise(bins)], -1))


def _is_active(envelopes: Array) -> Array:
    floor = np.quantile(envelopes, 0.1, axis=1, keepdims=True) * 10 ** (MIN_RISE_DB / 20)
    audible = envelopes.max() * 10 ** (-MAX_RANGE_DB / 20)
    return (envelopes > np.maximum(floor, audible)).any(2).sum(1) * HOP_S >= MIN_ACTIVE_S


class _Second(NamedTuple):
    energy: Array  # (channels,)
    samples: Array  # (channels, samples), less their mean
    rate: float


class ChannelComparison:
    """Sees a recording block by block, and keeps only the loudest seconds of each channel."""

    def __init__(self, name: str) -> None:
        self._name, self._loudest = name, list[_Second]()

    @np.errstate(invalid="ignore", over="ignore")  # the front end names a NaN or an inf
    def add(self, block: Array, rate: float) -> None:
        """Take in (samples, channels)."""
        if block.shape[1] == 1 or len(block) < FRAME_S * rate:
            return
        if self._loudest and len(self._loudest[0].energy) != block.shape[1]:  # joined files
            self.require_same_speech()
            self._loudest = []
        for part in np.array_split(block, max(1, round(len(block) / rate))):
            samples = np.array(part.T, np.float32, order="C")
            samples -= samples.mean(1, keepdims=True)
            seconds = [*self._loudest, _Second(np.vecdot(samples, samples), samples, rate)]
            order = np.argsort([-second.energy for second in seconds], axis=0, kind="stable")
            self._loudest = [seconds[index] for index in np.unique(order[:LOUDEST_SECONDS])]

    @np.errstate(invalid="ignore", over="ignore")
    def correlation(self) -> float:
        """Return the lowest between two active channels, or 1 if fewer than two are active."""
        if not self._loudest:
            return 1.0
        envelopes = np.hstack([_band_envelopes(s.samples, s.rate) for s in self._loudest])
        if len(active := envelopes[_is_active(envelopes)]) < 2:
            return 1.0
        centred = active - active.mean(1, keepdims=True)
        # Full equalisation would let bands of noise count, and none the loudest band alone.
        centred /= np.sqrt(centred.std(1, keepdims=True)) + np.finfo(np.float32).tiny
        return float(np.corrcoef(centred.reshape(len(active), -1)).min())

    def require_same_speech(self) -> None:
        if self.correlation() < MIN_CORRELATION:
            raise EmosvError(
                f"{self._name} has channels that hold different speech, as the two sides of a call "
                "do, and their mix would be two voices. Choose one, from 0: with --channel N, with "
                "channel=N in Python, or in the fifth field of a data folder's segments file"
            )
