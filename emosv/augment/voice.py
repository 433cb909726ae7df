"""Augmentations of the voice: tilted, denoised, or at another pitch."""

from functools import cache

import numpy as np
from scipy import fft

from emosv.augment.channels import ripple
from emosv.types import Array

TILT_TERMS = 4
PITCH_FACTORS = (0.8, 1.6)
HIGHEST_PITCH_HZ = 440  # detail broader than this spacing belongs to the envelope


def tilt(power: Array, rate: int, decibels: float, rng: np.random.Generator) -> Array:
    """Spectra (frames, bins) through one broad random curve, as vocal effort or distance gives."""
    gain = ripple(rng, np.linspace(0, rate / 2, power.shape[1]), TILT_TERMS, decibels)
    return power * (10 ** (gain / 10)).astype(np.float32)


def denoise(power: Array, rng: np.random.Generator) -> Array:
    """Spectra (frames, bins) with the background turned down by 10 to 30 dB, as in a studio.

    Rooms and noise can only make a corpus dirtier. This is the one augmentation that is cleaner.
    """
    energy = power.sum(1)
    quiet = power[np.argsort(energy)[: 1 + len(energy) // 4]].mean(0)
    noise = np.convolve(quiet, np.full(5, 3 / 5 * rng.uniform(1, 4), np.float32), "same")
    local = power.copy()
    local[:, 1:-1] += power[:, 2:] + power[:, :-2]
    wiener = np.square(local / (local + noise + 1e-20))
    return power * np.maximum(wiener, np.float32(10 ** -rng.uniform(1, 3)))


@cache
def _envelope_basis(bins: int, terms: int) -> Array:
    return fft.dct(np.eye(bins, dtype=np.float32), norm="ortho")[:, :terms].copy()


def shift_pitch(power: Array, rate: int, rng: np.random.Generator) -> Array:
    """Spectra (frames, bins) with the harmonics moved and the formants left, as arousal does."""
    bins, logs = power.shape[1], np.log(power + np.float32(1e-12))
    basis = _envelope_basis(bins, min(bins, round(rate / HIGHEST_PITCH_HZ)))
    envelope = logs @ basis @ basis.T
    harmonics = logs - envelope
    source = np.minimum(np.arange(bins) / np.exp(rng.uniform(*np.log(PITCH_FACTORS))), bins - 1.01)
    below, past = source.astype(int), (source % 1).astype(np.float32)
    return np.exp(envelope + harmonics[:, below] * (1 - past) + harmonics[:, below + 1] * past)
