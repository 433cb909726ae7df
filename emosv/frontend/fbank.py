"""Log mel filterbanks as each toolkit computes them, with no dither. The defaults are Kaldi's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from emosv.types import Array

Window = Literal["povey", "hamming", "periodic_hamming", "hann"]
Padding = Literal["constant", "reflect"]


@cache
def _window(kind: Window, length: int) -> Array:
    windows = {
        "povey": np.hanning(length) ** 0.85,
        "hamming": np.hamming(length),
        "periodic_hamming": np.hamming(length + 1)[:-1],
        "hann": np.hanning(length),
    }
    return windows[kind].astype(np.float32)


def _mel(hertz: Array | float) -> Array:
    return 1127 * np.log1p(np.divide(hertz, 700))


def _edges_hz(count: int, low_hz: float, high_hz: float) -> Array:
    return 700 * np.expm1(np.linspace(_mel(low_hz), _mel(high_hz), count + 2) / 1127)


def _triangles(bins: Array, low: Array, top: Array, high: Array) -> Array:
    rising, falling = (bins[:, None] - low) / (top - low), (high - bins[:, None]) / (high - top)
    return np.minimum(rising, falling).clip(0).astype(np.float32)


@cache
def mel_filters(count: int, rate: int, fft_size: int, low_hz: float, high_hz: float) -> Array:
    """Return triangles on the mel scale, (bins, filters), whose edges do not snap to bins."""
    edges = np.linspace(_mel(low_hz), _mel(high_hz), count + 2)
    return _triangles(_mel(fft.rfftfreq(fft_size, 1 / rate)), edges[:-2], edges[1:-1], edges[2:])


@cache
def _torchaudio_filters(count: int, rate: int, fft_size: int, low: float, high: float) -> Array:
    """Return filters with the edges of `mel_filters`, and sides that are straight in hertz."""
    edges = _edges_hz(count, low, high)
    return _triangles(fft.rfftfreq(fft_size, 1 / rate), edges[:-2], edges[1:-1], edges[2:])


@cache
def _speechbrain_filters(count: int, rate: int, fft_size: int, low: float, high: float) -> Array:
    """Return triangles that fall as steeply as they rise, in hertz."""
    edges = _edges_hz(count, low, high)
    starts, tops = edges[:-2], edges[1:-1]
    return _triangles(fft.rfftfreq(fft_size, 1 / rate), starts, tops, 2 * tops - starts)


@cache
def _slaney_filters(count: int, rate: int, fft_size: int, low: float, high: float) -> Array:
    """Triangles of unit area, on a scale that is linear up to 1 kHz and logarithmic above."""
    slope = 1.8 / np.log(6.4)  # The scale is 1 at 1 kHz, and 2.8 at 6.4 kHz.
    ends = (khz if khz < 1 else 1 + slope * np.log(khz) for khz in (low / 1000, high / 1000))
    scale = np.linspace(next(ends), next(ends), count + 2)
    edges = 1000 * np.where(scale < 1, scale, np.exp((scale - 1) / slope))
    filters = _triangles(fft.rfftfreq(fft_size, 1 / rate), edges[:-2], edges[1:-1], edges[2:])
    return filters * (2 / (edges[2:] - edges[:-2])).astype(np.float32)


@cache
def _redimnet2_filters(count: int, rate: int, fft_size: int, low: float, high: float) -> Array:
    """The Nyquist bin is dropped, and the others are taken to span the whole band."""
    return np.pad(mel_filters(count, rate, fft_size - 2, low, high), ((0, 1), (0, 0)))


@dataclass(frozen=True)
class Filterbank:
    """log(max(filters(max(power, power_floor)), floor) + offset), frame by frame."""

    frame_ms: float = 25
    shift_ms: float = 10
    preemphasis: float = 0.97
    # What precedes the signal in pre-emphasis. With None, each frame loses its mean and is
    # pre-emphasised by itself.
    preemphasis_padding: Padding | None = None
    # The samples added before and after the signal, from those in a frame and in a shift.
    margins: Callable[[int, int], tuple[int, int]] = lambda _length, _shift: (0, 0)
    padding: Padding = "constant"
    fft_is_power_of_two: bool = True
    filters: Callable[[int, int, int, float, float], Array] = mel_filters
    low_hz: float = 20
    high_hz: float = np.inf  # or the Nyquist frequency, if that is lower
    power_floor: float = 0
    floor: float = 2.0**-23
    offset: float = 0
    range_db: float | None = None  # With one, the logs are decibels within it of the largest.


KALDI = Filterbank()
SPEECHBRAIN = Filterbank(
    preemphasis_padding="constant",
    margins=lambda length, _shift: (length // 2, length // 2),
    fft_is_power_of_two=False,
    filters=_speechbrain_filters,
    low_hz=0,
    floor=1e-10,
    range_db=80,
)
NEMO = Filterbank(
    preemphasis_padding="constant",
    margins=lambda length, shift: (length // 2, max(0, length // 2 - shift)),
    filters=_slaney_filters,
    low_hz=0,
    floor=0,
    offset=2.0**-24,
)
REDIMNET = Filterbank(
    preemphasis_padding="reflect",
    margins=lambda length, _shift: (length // 2, length // 2),
    padding="reflect",
    filters=_torchaudio_filters,
    high_hz=7600,
    floor=0,
    offset=1e-6,
)
REDIMNET2 = Filterbank(
    preemphasis_padding="reflect",
    margins=lambda _length, shift: (shift // 2, shift // 2),
    filters=_redimnet2_filters,
    high_hz=7600,
    power_floor=1e-8,
    floor=1e-8,
    offset=1e-8,
)


def _frames(signal: Array, length: int, shift: int, bank: Filterbank) -> Array:
    if bank.preemphasis_padding:
        signal = signal - bank.preemphasis * np.pad(signal, (1, 0), bank.preemphasis_padding)[:-1]
    signal = np.pad(signal, bank.margins(length, shift), bank.padding)
    frames = sliding_window_view(signal, length)[::shift]
    if not bank.preemphasis_padding:
        frames = frames - frames.mean(1, keepdims=True)
        frames[:, 1:] -= bank.preemphasis * frames[:, :-1]
        frames[:, 0] *= 1 - bank.preemphasis
    return frames


def log_filterbanks(
    signal: Array, rate: int, filters: int, window: Window, bank: Filterbank = KALDI
) -> Array:
    """Return log filterbank energies, (frames, filters).

    A signal that is shorter than a frame has none.
    """
    length, shift = int(rate * bank.frame_ms / 1000), int(rate * bank.shift_ms / 1000)
    if len(signal) < length:
        return np.zeros((0, filters), np.float32)
    frames = _frames(np.asarray(signal, np.float32), length, shift, bank)
    fft_size = 1 << (length - 1).bit_length() if bank.fft_is_power_of_two else length
    power = np.square(np.abs(fft.rfft(frames * _window(window, length), fft_size)))
    weights = bank.filters(filters, rate, fft_size, bank.low_hz, min(bank.high_hz, rate / 2))
    energies = np.maximum(np.maximum(power, bank.power_floor) @ weights, bank.floor) + bank.offset
    if bank.range_db is None:
        return np.log(energies)
    decibels = 10 * np.log10(energies)
    return np.maximum(decibels, decibels.max() - bank.range_db)
