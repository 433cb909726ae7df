"""Vowel triangles without phone labels, from the spread of F1 and F2 over voiced frames."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from emosv.types import Array

RATE = 10_000  # five formants lie below half of it
ORDER, FRAME, SHIFT = 12, 300, 100
CORNER_SHARE = 0.1
MIN_FRAMES = 50


def formants(signal: Array) -> Array:
    """Return F1 and F2 in Hz, (frames, 2), of the louder half of a signal at RATE, by LPC."""
    if len(signal) <= FRAME:
        return np.zeros((0, 2))
    loudness = sliding_window_view(signal[1:], FRAME)[::SHIFT].var(1)
    emphasised = signal[1:] - 0.97 * signal[:-1].astype(np.float64)
    frames = sliding_window_view(emphasised, FRAME)[::SHIFT][loudness > np.median(loudness)]
    correlation = np.fft.irfft(np.abs(np.fft.rfft(frames * np.hamming(FRAME), 512)) ** 2)
    lags = np.abs(np.arange(ORDER)[:, None] - np.arange(ORDER))
    toeplitz = correlation[:, lags] + (1e-6 * correlation[:, :1, None] + 1e-30) * np.eye(ORDER)
    companion = np.tile(np.eye(ORDER, k=-1), (len(frames), 1, 1))
    companion[:, 0] = np.linalg.solve(toeplitz, correlation[:, 1 : ORDER + 1, None])[..., 0]
    poles = np.linalg.eigvals(companion)
    hz, bandwidth = np.angle(poles) * RATE / (2 * np.pi), -np.log(abs(poles) + 1e-12) * RATE / np.pi
    lowest = np.sort(np.where((hz > 200) & (bandwidth < 500), hz, np.inf))[:, :2]
    return lowest[(lowest[:, 0] < 1100) & (lowest[:, 1] < 3000)]


def triangle(points: Array) -> Array | None:
    """Return the corners near /a/, /i/ and /u/, (3, 2).

    They come from the most open, front and back frames.
    """
    if len(points) < MIN_FRAMES:
        return None
    first, second = np.log(points).T
    extremes = (first, second - first, -first - second)
    chosen = (extreme >= np.quantile(extreme, 1 - CORNER_SHARE) for extreme in extremes)
    return np.array([np.median(points[frames], 0) for frames in chosen])
