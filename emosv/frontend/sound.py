"""Measures of a few seconds of sound, by which speech differs from other sounds.

They are taken in the telephone band and above the steady background, and the level has no say.
Their thresholds are soft, so that no one frame decides. The small numbers added inside logs keep
a sound that lacks a thing altogether within reach of the rest.
"""

from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from emosv.frontend.fbank import mel_filters
from emosv.frontend.pitch import best_pitch
from emosv.types import Array

RATE, FRAME, SHIFT, FFT_SIZE = 8000, 384, 160, 512
BIN_HZ = RATE / FFT_SIZE
BANDS, LOW_HZ, HIGH_HZ = 12, 70, 3700
HARMONIC_BINS = int(3000 / BIN_HZ)  # above, a moving pitch smears the harmonics
SYLLABLE_REACH = 6  # frames on either side of its peak
TINY = 1e-12  # for a signal of peak 1

_WINDOW = np.hanning(FRAME + 2)[1:-1].astype(np.float32)
_TO_CEPSTRA = fft.dct(np.eye(BANDS, dtype=np.float32), norm="ortho")[:, 1:7]


def _ramp(values: Array | float, zero: float, one: float) -> Array:
    """A soft threshold: 0 at `zero` and 1 at `one`, whichever is the greater."""
    return np.asarray(np.clip((values - zero) / (one - zero), 0, 1))


def _decibels(power: Array) -> Array:
    return 10 * np.log10(power)


def _unit(rows: Array) -> Array:
    return rows / (np.sqrt(np.vecdot(rows, rows)) + TINY)[:, None]


def _mean(values: Array, weights: Array) -> Array:
    """Zero where nothing has weight."""
    return weights @ values / (weights.sum() + 1e-3)


def _highest(values: Array, before: int, after: int) -> Array:
    """Of each frame and its neighbours."""
    neighbours = np.arange(-before, after + 1)[:, None] + np.arange(len(values))
    return values.take(neighbours, mode="clip").max(0)


def _on_both_sides(values: Array, reach: int) -> Array:
    """The height that is reached both before and after each frame."""
    return np.minimum(_highest(values, reach, 0), _highest(values, 0, reach))


def _steps(values: Array, lag: int) -> tuple[Array, Array]:
    """How far each frame is from the one `lag` before it, and from the one `lag` after it."""
    steps, edge = np.abs(values[lag:] - values[:-lag]), np.full(lag, np.inf)
    return np.concatenate([edge, steps]), np.concatenate([steps, edge])


@cache
def _blur() -> Array:
    """(bins, bins): an average over 400 Hz on either side, which blurs a voice's harmonics."""
    hertz = BIN_HZ * np.arange(HARMONIC_BINS)
    weights = _ramp(np.abs(hertz[:, None] - hertz), 400, 0)
    return (weights / weights.sum(0)).astype(np.float32)


def _power_spectra(signal: Array) -> Array:
    samples = np.zeros(max(len(signal), FRAME + 2 * SYLLABLE_REACH * SHIFT), np.float32)
    samples[: len(signal)] = signal / (np.abs(signal).max(initial=0) + TINY)
    frames = sliding_window_view(samples, FRAME)[::SHIFT] * _WINDOW
    return np.square(np.abs(fft.rfft(frames, FFT_SIZE)))


class Sound:
    """A signal at RATE. Each attribute but `contrast_db` has a row for each frame."""

    def __init__(self, signal: Array) -> None:
        power = _power_spectra(signal)
        filters = mel_filters(BANDS, RATE, FFT_SIZE, LOW_HZ, HIGH_HZ)
        raw_bands = power @ filters + TINY

        # The background is the quietest sixth of the frames, digital silence aside.
        heights = np.cbrt(raw_bands).sum(1)
        order = np.argsort(heights)[np.count_nonzero(heights < 1e-3 * heights.max()) :]
        background = power[order[: 1 + len(order) // 6]].mean(0)
        bands = np.maximum(raw_bands - 1.5 * (background @ filters), TINY)
        energy = bands.sum(1)
        level = (energy / energy.sum()) @ energy  # of the loud frames
        self.contrast_db = float(_decibels(level / ((background @ filters).sum() + TINY)))
        self._energy, self._loudness = energy / level, np.cbrt(bands / level)
        self._energy_db = _decibels(self._energy + 1e-5)
        floor = 1e-3 * bands.max(1, keepdims=True) + 1e-5 * level
        self._envelope = _decibels(raw_bands + floor) @ _TO_CEPSTRA

        # These weigh the frames, from 0 to 1.
        clear = _ramp((bands / raw_bands).mean(1), 0.1, 0.4)
        self._audible = clear * _ramp(self._energy_db, -35, -18)
        self._loud = clear * _ramp(self._energy_db, -22, -8)

        harmonics = np.maximum(power[:, :HARMONIC_BINS] - 2 * background[:HARMONIC_BINS], 0)
        harmonics[:, : 1 + int(LOW_HZ / BIN_HZ)] = 0
        self._spectra = _unit(np.sqrt(np.sqrt(harmonics)))
        self._outlines = self._spectra @ _blur()
        # A little flattening keeps one strong formant from passing for the pitch.
        hertz, fit = best_pitch(_unit(self._spectra / (self._outlines + 0.1)), BIN_HZ)
        self._semitones = 12 * np.log2(hertz)
        self._voiced = _ramp(fit, 0.1, 0.28) * _ramp(
            np.minimum(*_steps(self._semitones, 1)), 2.5, 1
        )

    def _seconds(self) -> float:
        return float(self._audible.sum()) * SHIFT / RATE

    def _lasting(self, rows: Array) -> float:
        """The mean product of loud frames 40 ms apart, to which noise adds nothing."""
        weights = np.minimum(self._loud[2:], self._loud[:-2])
        return float(_mean(np.vecdot(rows[2:], rows[:-2]), weights))

    @cached_property
    def _syllable_distances(self) -> tuple[float, float]:
        """Cosine distances among the loud syllables' spectrograms: to the nearest, and to all."""
        energy = np.convolve(self._energy, np.ones(3), "same")
        peaks = np.flatnonzero((energy == _highest(energy, 4, 4)) & (self._energy_db > -15))
        if (count := len(peaks)) < 2:
            return 0.015, 0.015  # a lone sound counts as one that is repeated
        frames = peaks[:, None] + np.arange(-SYLLABLE_REACH, SYLLABLE_REACH + 1)
        patches = _unit(self._loudness.take(frames, axis=0, mode="clip").reshape(count, -1))
        others = (1 - patches @ patches.T)[~np.eye(count, dtype=bool)].reshape(count, -1)
        return float(_mean(others.min(1), self._loud[peaks])), float(others.mean())

    @cached_property
    def _holding(self) -> float:
        """How well the harmonics keep their places, from 0 to 1."""
        return self._lasting(_unit(self._spectra - self._outlines))

    @cached_property
    def _voicing(self) -> float:
        low = _ramp(self._semitones, 12 * np.log2(380), 12 * np.log2(250))
        moves = _ramp(np.maximum(*_steps(self._semitones, 2)), 0.03, 0.1)
        glides = _ramp(_steps(self._semitones, 1)[0], 2, 0.7)
        return float(_mean(self._voiced * low * moves * glides, self._audible))

    def voicing(self) -> float:
        """The share of the sound with a speaker's pitch, which neither stands still nor leaps."""
        return self._voicing

    def pitch(self) -> float:
        """Octaves over 100 Hz. Three tenths of the loud frames are lower."""
        order = np.argsort(self._semitones)
        below = self._loud[order].cumsum()
        frame = order[np.searchsorted(below, 0.3 * below[-1])]
        return float(self._semitones[frame] / 12 - np.log2(100))

    def breadth(self) -> float:
        """The log of how many bins a frame fills. Noise fills more than harmonics do."""
        return float(_mean(np.log(1 + np.square(self._spectra.sum(1))), self._loud))

    def drone(self) -> float:
        """How well the harmonics hold, in a sound that never falls quiet."""
        return self._holding * float(_ramp(self.contrast_db, 25, 12))

    def tones(self) -> float:
        """How well the harmonics hold, in a sound with next to no voicing."""
        return self._holding * float(_ramp(self._voicing, 0.2, 0.05))

    def articulation(self) -> float:
        """The log variance of the spectral envelope, which moves with the formants."""
        variance = self._lasting(self._envelope - _mean(self._envelope, self._loud))
        return float(np.log(3 + max(0, variance)))

    def dips(self) -> float:
        """The log depth in dB of the dips between voiced frames, which consonants make."""
        depths = np.minimum(_on_both_sides(self._energy_db, 6) - self._energy_db, 8)
        return float(np.log(0.3 + _mean(depths, _on_both_sides(self._audible * self._voiced, 8))))

    def peak_rate(self) -> float:
        """The log of the voiced peaks in a second of sound."""
        peaks = self._energy == _highest(self._energy, 3, 3)
        count = (peaks * self._audible) @ _highest(self._voiced, 1, 1)
        return float(np.log((0.5 + count) / (0.1 + self._seconds())))

    def modulation(self) -> float:
        """The log of how far the loudness rises in a second of sound."""
        steps = np.diff(np.convolve(np.cbrt(self._energy), [0.25, 0.5, 0.25], "same"))
        return float(np.log((0.1 + steps.clip(0).sum()) / (0.05 + self._seconds())))

    def attack(self) -> float:
        """The log of how much more abruptly the loudness rises than it falls."""
        steps = np.diff(self._loudness, axis=0)
        rises, falls = (1e-3 + np.square(np.maximum(way * steps, 0)).sum() for way in (1, -1))
        return float(np.log(rises / falls))

    def suddenness(self) -> float:
        """The log of the largest rise of the loudness from one frame to the next."""
        return float(np.log(0.01 + np.diff(self._loudness.mean(1)).max(initial=0)))

    def outburst(self) -> float:
        """Semitones that the pitch moves in a frame, in a loud sound of under a second."""
        moves = _mean(np.minimum(_steps(self._semitones, 1)[0], 2), self._loud * self._voiced)
        return float(moves * _ramp(self._seconds(), 1.1, 0.8) * _ramp(self.contrast_db, 25, 40))

    def novelty(self) -> float:
        """The log distance from a syllable to the one most like it."""
        return float(np.log(0.005 + self._syllable_distances[0]))

    def scatter(self) -> float:
        """The log distance from a syllable to the others, on average."""
        return float(np.log(0.005 + self._syllable_distances[1]))
