"""Copies of a recording: as another speaker, through another channel, or at another pitch."""

from functools import cache

import numpy as np
import soxr
from scipy import fft

from emosv.types import Array

CURVE_POINTS = 257
TILT_TERMS = 4
PITCH_FACTORS = (0.8, 1.6)
HIGHEST_PITCH_HZ = 440  # detail broader than this spacing belongs to the envelope


def change_speed(signal: Array, speed: float) -> Array:
    """Play faster or slower, which scales pitch and formants as another vocal tract would."""
    return signal if speed == 1 else soxr.resample(signal, speed, 1.0, quality="MQ")


def _ripple(rng: np.random.Generator, hz: Array, terms: int, decibels: float) -> Array:
    """A smooth random curve in dB over the mel scale, with this standard deviation."""
    mel = np.log1p(hz / 700) / np.log1p(hz[-1] / 700)
    orders = np.arange(1, terms + 1)
    weights = rng.standard_normal(terms) / np.sqrt(orders * (1 / orders).sum() / 2)
    return decibels * weights @ np.cos(np.pi * orders[:, None] * mel)


def _microphone(rng: np.random.Generator, hz: Array) -> Array:
    """Gain in dB: a random response, and at times a low cut and a high cut."""
    gain = _ripple(rng, hz, terms=16, decibels=rng.uniform(1, 6))
    if rng.random() < 0.5:
        gain -= 10 * np.log10(1 + (rng.uniform(50, 350) / (hz + 1)) ** (2 * rng.integers(1, 5)))
    if rng.random() < 0.3:
        gain -= 10 * np.log10(1 + (hz / rng.uniform(3300, 7500)) ** (2 * rng.integers(3, 11)))
    return gain


def _room(rng: np.random.Generator, rate: int) -> Array:
    """An impulse response: the direct sound, then noise that dies away exponentially."""
    reverberation_s, direct_ratio_db = rng.uniform(0.1, 0.6), rng.uniform(-2, 18)
    time = np.arange(int(reverberation_s * rate * 2 / 3), dtype=np.float32) / rate
    response = rng.standard_normal(len(time), np.float32) * 10 ** (-3 * time / reverberation_s)
    response *= 10 ** (-direct_ratio_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


def random_channel(signal: Array, rate: int, rng: np.random.Generator) -> Array:
    """The signal in a random room with random noise, through a random microphone and gain."""
    room = _room(rng, rate)
    size = fft.next_fast_len(len(signal) + len(room), real=True)
    spectrum = fft.rfft(signal, size) * fft.rfft(room, size)
    hz = np.linspace(0, rate / 2, CURVE_POINTS)

    def amplitude(decibels: Array) -> Array:
        bins = np.linspace(0, rate / 2, len(spectrum))
        return np.interp(bins, hz, 10 ** (decibels / 20)).astype(np.float32)

    colour = _ripple(rng, hz, 8, 4) - rng.uniform(0, 20) * np.log10(1 + hz / 100)
    white = rng.random(2 * len(spectrum), np.float32) - 0.5  # the transform makes it Gaussian
    noise = white.view(np.complex64) * amplitude(colour)
    signal_to_noise_db = rng.uniform(10, 40)
    noise *= np.linalg.norm(spectrum) / np.linalg.norm(noise) * 10 ** (-signal_to_noise_db / 20)
    gain = _microphone(rng, hz) + rng.uniform(-15, 5)
    return fft.irfft((spectrum + noise) * amplitude(gain), size)[: len(signal)]


def tilt(power: Array, rate: int, decibels: float, rng: np.random.Generator) -> Array:
    """Spectra (frames, bins) through one broad random curve, as vocal effort or distance gives."""
    gain = _ripple(rng, np.linspace(0, rate / 2, power.shape[1]), TILT_TERMS, decibels)
    return power * (10 ** (gain / 10)).astype(np.float32)


def denoise(power: Array, rng: np.random.Generator) -> Array:
    """Spectra (frames, bins) with the background turned down by 10 to 30 dB, as in a studio.

    Rooms and noise can only make a corpus dirtier. This is the one copy that is cleaner.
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
