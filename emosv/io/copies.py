"""Whether two audio files hold one recording, perhaps through different codecs."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from emosv.errors import EmosvError
from emosv.io.audio import open_audio
from emosv.types import Array

RATE, COMPARED_S = 8000, 20
MIN_CORRELATION = 0.6  # a codec keeps the waveform, and another take of the same words does not


def _beginning(path: Path, channel: int | None) -> Array:
    with open_audio(path, channel) as recording:
        return recording.read(RATE, 0, min(COMPARED_S, recording.seconds))


def _peak_correlation(one: Array, other: Array) -> float:
    """The highest at any lag, since an encoder may add a delay."""
    size = next_fast_len(len(one) + len(other) + 2, real=True)
    peak = np.abs(irfft(rfft(one, size) * rfft(other, size).conj(), size)).max()
    norm = np.linalg.norm(one) * np.linalg.norm(other)
    return float(peak / norm) if norm else 0.0


def copy_correlation(one: Path, other: Path) -> float:
    """Of their mixes, or of their first channels if those cannot be mixed.

    The first difference leaves out low frequencies, at which a codec may shift the phase.
    """
    with suppress(EmosvError):
        return _peak_correlation(*(np.diff(_beginning(path, None)) for path in (one, other)))
    return _peak_correlation(*(np.diff(_beginning(path, 0)) for path in (one, other)))
