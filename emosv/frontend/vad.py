"""The VAD that comes before every stream: a small network that tells speech from all other sound.

It gives each 20 ms frame one of three classes. Speech is kept, and so is a pause close to it, which
holds the weak consonants. Another sound, or digital silence, is never kept. tools/train_vad.py
fits the network, and docs/methods.md describes it.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from emosv.frontend.energy_vad import near
from emosv.frontend.fbank import mel_filters
from emosv.types import Array

PAUSE, SPEECH, OTHER = range(3)
FRAME_S, SHIFT_S = 0.032, 0.02
BANDS, LOW_HZ, HIGH_HZ = 64, 60, 7600
POWER_FLOOR = 1e-11  # for a signal of peak 1
DILATIONS = 1, 1, 2, 4, 8, 16  # of each convolution's three taps
BLOCK_FRAMES = 3000  # so that memory does not grow with the recording

# Probabilities of speech. A run of frames over LIKELY is speech if one of them is CLEAR, or among
# the recording's best. Those best must reach PLAUSIBLE for a test, and CLEAR for an enrolment.
LIKELY, PLAUSIBLE, CLEAR = 0.3, 0.7, 0.97


class Activity(NamedTuple):
    confidence: float  # the probability of speech that the recording's best frames reach
    speech: Array  # a flag for each frame
    other: Array

    def kept(self, margin_s: float, shortest_cut_s: float) -> Array:
        """Speech, and the pause on either side of it up to the margin or to another sound."""
        margin = near(self.speech, round(margin_s / SHIFT_S)) & ~near(self.other, 1)
        kept = _runs_with(margin | self.speech, self.speech)
        runs = run_numbers(kept)
        return kept | (np.bincount(runs)[runs] * SHIFT_S < shortest_cut_s)


def band_powers(signal: Array, rate: int, gain: float = 1) -> Array:
    """Return the power in each band, (frames, BANDS).

    Frame t is centred on the middle of the signal's t-th shift.
    """
    frame, shift = round(FRAME_S * rate), round(SHIFT_S * rate)
    count, fft_size = -(-len(signal) // shift), 1 << (frame - 1).bit_length()
    window = (np.hanning(frame) * gain / frame).astype(np.float32)
    filters = mel_filters(BANDS, rate, fft_size, LOW_HZ, HIGH_HZ)
    powers = np.empty((count, BANDS), np.float32)
    for first in range(0, count, BLOCK_FRAMES):
        start = first * shift - (frame - shift) // 2
        stop = start + (min(BLOCK_FRAMES, count - first) - 1) * shift + frame
        ends = max(0, -start), max(0, stop - len(signal))
        samples = np.pad(signal[max(0, start) : stop].astype(np.float32, copy=False), ends, "edge")
        frames = sliding_window_view(samples, frame)[::shift]
        spectra = np.fft.rfft((frames - frames.mean(1, keepdims=True)) * window, fft_size)
        powers[first : first + BLOCK_FRAMES] = np.square(np.abs(spectra)) @ filters
    return powers


def network_input(powers: Array) -> Array:
    """Log powers, scaled to about -2 to 2."""
    return (np.log(powers + np.float32(POWER_FLOOR)) + 14) / 5


@cache
def _weights() -> dict[str, Array]:
    with files("emosv.frontend").joinpath("vad.npz").open("rb") as file, np.load(file) as stored:
        return {name: stored[name].astype(np.float32) for name in stored.files}


def _network(hidden: Array) -> Array:
    """(frames, BANDS) to the classes' probabilities, (frames, 3)."""
    weights, count = _weights(), len(hidden)
    for layer, dilation in enumerate(DILATIONS):
        padded = np.zeros((count + 2 * dilation, hidden.shape[1]), np.float32)
        padded[dilation:-dilation] = hidden
        taps = np.hstack([padded[:count], hidden, padded[-count:]])
        output = np.maximum(taps @ weights[f"weight{layer}"] + weights[f"bias{layer}"], 0)
        hidden = hidden + output if layer else output
    logits = hidden @ weights["output_weight"] + weights["output_bias"]
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def class_probabilities(signal: Array, rate: int) -> Array:
    """Return the probabilities of PAUSE, SPEECH and OTHER, (frames, 3)."""
    gain = 2 / (float(np.ptp(signal)) or 1)  # Neither the level nor a DC offset has a say.
    powers, reach, blocks = band_powers(signal, rate, gain), sum(DILATIONS), []
    for first in range(0, len(powers), BLOCK_FRAMES):
        start = max(0, first - reach)
        block = _network(network_input(powers[start : first + BLOCK_FRAMES + reach]))
        blocks.append(block[first - start :][:BLOCK_FRAMES])
    is_digital_silence = ~powers.any(1, keepdims=True)
    return np.where(is_digital_silence, np.arange(3) == OTHER, np.vstack(blocks))


def run_numbers(flags: Array) -> Array:
    """Number each frame by its run of equal flags."""
    return np.cumsum(np.diff(flags, prepend=flags[:1]))


def _runs_with(flags: Array, marks: Array) -> Array:
    """Return the runs of set flags that hold a mark. Only set flags are marked."""
    runs = run_numbers(flags)
    return np.bincount(runs, marks)[runs] > 0


def detect_speech(signal: Array, rate: int, least_s: float) -> Activity:
    """The best frames are those that together last `least_s`."""
    probabilities, count = class_probabilities(signal, rate), max(1, round(least_s / SHIFT_S))
    of_speech = probabilities[:, SPEECH]
    confidence = float(np.sort(of_speech)[-count]) if len(of_speech) >= count else 0.0
    speech = _runs_with(of_speech > LIKELY, of_speech >= np.clip(confidence, PLAUSIBLE, CLEAR))
    is_other = ~speech & (probabilities[:, PAUSE] < probabilities[:, OTHER])
    return Activity(confidence, speech, is_other)
