"""Mel cepstra: python_speech_features' filterbank and lifter, applied to blocks of frames."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import python_speech_features as psf
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from emosv.errors import EmosvError
from emosv.options import FeatureOptions
from emosv.types import Array

PREEMPHASIS = 0.97
MEL_CORNER_HZ = 700  # python_speech_features' own
DELTA_REACH = 2
BLOCK_FRAMES = 256  # a block's spectra stay in the processor's cache
POWER_FLOOR = 1e-16  # for a signal of peak 1; keeps the log of digital silence finite


def filterbank(options: FeatureOptions) -> Array:
    """Triangular filters, (filters, bins). Scaling every frequency moves the scale's corner."""
    frequencies = np.array([options.sample_rate, options.low_hz, options.high_hz])
    scaled = frequencies * (MEL_CORNER_HZ / options.mel_corner_hz)
    filters: Array = psf.get_filterbanks(options.filters, options.fft_size, *scaled)
    if not filters.any(1).all():
        raise EmosvError(
            f"some of {options.filters} filters would be empty with features.fft_size "
            f"{options.fft_size}; raise it, or use fewer filters"
        )
    return filters


@cache
def _matrices(options: FeatureOptions) -> tuple[Array, Array]:
    """From power to [total, filters]; and from their logs to cepstra, with c0 the log total."""
    filters = filterbank(options)
    bands = np.vstack([np.ones(filters.shape[1]), filters]).T / options.fft_size
    to_cepstra = np.zeros((options.filters + 1, options.cepstra))
    to_cepstra[1:] = psf.lifter(fft.dct(np.eye(options.filters), norm="ortho"))[
        :, : options.cepstra
    ]
    to_cepstra[:, 0] = np.arange(options.filters + 1) == 0
    return bands.astype(np.float32), to_cepstra.astype(np.float32)


@cache
def _window(length: int) -> Array:
    return np.hamming(length).astype(np.float32)


def power_spectra(signal: Array, options: FeatureOptions, gain: float = 1) -> Iterator[Array]:
    """Blocks (frames, bins) of the pre-emphasised, Hamming-windowed signal. The end is padded."""
    frame, shift, window = options.frame, options.shift, _window(options.frame) * np.float32(gain)
    count = 1 + max(0, -((frame - len(signal)) // shift))
    padded = np.zeros((min(count, BLOCK_FRAMES), options.fft_size), np.float32)
    for first in range(0, count, BLOCK_FRAMES):
        rows, start = min(BLOCK_FRAMES, count - first), first * shift
        emphasised = np.zeros((rows - 1) * shift + frame, np.float32)
        samples = signal[start : start + len(emphasised)]
        np.multiply(samples[:-1], -PREEMPHASIS, out=emphasised[1 : len(samples)])
        emphasised[0] = -PREEMPHASIS * signal[start - 1] if start else 0
        emphasised[: len(samples)] += samples
        np.multiply(
            sliding_window_view(emphasised, frame)[::shift], window, out=padded[:rows, :frame]
        )
        power = np.abs(fft.rfft(padded[:rows]))
        yield np.square(power, out=power)


def cepstra(power: Array, options: FeatureOptions) -> Array:
    """Turn power spectra (frames, bins) into cepstra (frames, cepstra).

    Column 0 is the frame's log energy.
    """
    bands, to_cepstra = _matrices(options)
    return np.log(power @ bands + POWER_FLOOR) @ to_cepstra


def delta(features: Array) -> Array:
    """Regression slope of each column over five frames, with the edge frames repeated."""
    count, reach = len(features), DELTA_REACH
    padded = features[np.arange(-reach, count + reach).clip(0, count - 1)]
    slope = np.zeros_like(features)
    for lag in range(1, reach + 1):
        slope += lag * (padded[reach + lag :][:count] - padded[reach - lag :][:count])
    return slope / (2 * sum(lag**2 for lag in range(1, reach + 1)))
