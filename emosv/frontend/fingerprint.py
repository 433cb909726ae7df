"""An audio fingerprint, after Haitsma and Kalker: equal for two copies of one recording.

It holds the differences of band energies over time and frequency, in the telephone band. A change
of level, rate or codec leaves those alone, and a second take of the sentence does not.
"""

from contextlib import suppress
from pathlib import Path

import numpy as np

from emosv.errors import EmosvError
from emosv.frontend import vad
from emosv.io.audio import load_audio
from emosv.types import Array

FRAMES, BANDS = 100, slice(8, 41)  # two seconds, from about 330 to 3,000 Hz
SHAPE = FRAMES, BANDS.stop - BANDS.start - 1
FILE_RATE = 8000
LEAST_CORRELATION = 0.72  # of two copies; benchmarks/enrolment.py measures it


def fingerprint(signal: Array, rate: int, is_speech: Array | bool = True) -> Array:
    """Return a fingerprint of the speech around the median of its energy: int8, of shape SHAPE.

    Other sound is muted and not cut out, since the VAD may cut two copies in different places.
    """
    shift = round(vad.SHIFT_S * rate)
    speech = np.pad(signal, (0, -len(signal) % shift + shift))
    speech[: len(signal)] *= is_speech
    energy = np.cumsum(speech.reshape(-1, shift).var(1))
    first, length = (
        max(0, int(np.searchsorted(energy, energy[-1] / 2)) - FRAMES // 2),
        (FRAMES + 4) * shift,
    )
    middle = speech[first * shift :][:length]
    powers = vad.band_powers(np.pad(middle, (0, length - len(middle))), rate)[: FRAMES + 4, BANDS]
    slopes = np.diff(powers**0.25, axis=1)
    # Two frames are pooled on either side, so that a copy may be half a frame out of step.
    changes = slopes[4:] + slopes[3:-1] - slopes[1:-3] - slopes[:-4]
    return np.round(127 * changes / (np.abs(changes).max() or 1)).astype(np.int8)


def of_file(path: Path) -> Array:
    """Return the fingerprint of a file's mix or, if its channels cannot be mixed, of the first."""

    def of_channel(channel: int | None) -> Array:
        return fingerprint(load_audio(path, FILE_RATE, channel=channel).samples, FILE_RATE)

    with suppress(EmosvError):
        return of_channel(None)
    return of_channel(0)


def correlations(new: Array, known: Array) -> Array:
    """Return the correlation of one fingerprint with each of several, at the best lag."""
    spectra = np.fft.rfft(np.concatenate([new[None], known]).astype(np.float32), 2 * FRAMES, axis=1)
    at_lags = np.fft.irfft((spectra * spectra[0].conj()).sum(2), axis=1)
    norms = np.linalg.norm(np.concatenate([new[None], known]).astype(np.float32), axis=(1, 2))
    return (at_lags.max(1) / (norms * norms[0] + 1e-6))[1:]


def is_original(fingerprints: Array) -> Array:
    """Return whether each fingerprint is no copy of an earlier one."""
    earlier = (correlations(new, fingerprints[:row]) for row, new in enumerate(fingerprints))
    return np.array([(each < LEAST_CORRELATION).all() for each in earlier])
