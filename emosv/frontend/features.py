"""From a signal to the frames that the models see. The recipe and the recognizer both come here."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from emosv.errors import UnusableAudio
from emosv.frontend import mfcc
from emosv.frontend.vad import detect_speech
from emosv.options import FeatureOptions
from emosv.types import Array

SILENCE = 1e-10  # a peak below this is rounding error


class Speech(NamedTuple):
    frames: Array  # (frames, options.dimension)
    seconds: float


def peak_of(signal: Array) -> float:
    """The largest magnitude, of a signal that is neither empty, silent nor broken."""
    if len(signal) == 0:
        raise UnusableAudio("no samples")
    if not np.isfinite(peak := max(float(signal.max()), -float(signal.min()))):
        raise UnusableAudio("a sample is NaN or infinite")
    if peak < SILENCE:
        raise UnusableAudio("silence")
    return peak


def speech_features(
    signal: Array, options: FeatureOptions, alter: Callable[[Array], Array] | None = None
) -> Speech:
    """`alter` may change the power spectra, (frames, bins), on their way to the filterbank."""
    peak = peak_of(signal)
    spectra = mfcc.power_spectra(signal, options, 1 / peak)
    blocks = [alter(np.vstack(list(spectra)))] if alter else spectra
    static = np.vstack([mfcc.cepstra(block, options) for block in blocks])

    margin = round(options.speech_margin_ms / options.shift_ms)
    level, speech, kept = detect_speech(static[:, 0], options.speech_range_db, margin)
    seconds = round(int(speech.sum()) * options.shift / options.sample_rate, 3)
    if seconds < options.min_speech_s:
        raise UnusableAudio(f"{seconds:g} s of speech, and {options.min_speech_s:g} s is needed")
    static[:, 0] += -level if options.normalise_level else 2 * np.log(peak)

    columns = [static]
    for _ in range(options.deltas):
        columns.append(mfcc.delta(columns[-1][:, : options.delta_cepstra]))
    frames = np.hstack(columns)[kept]
    if options.normalise_mean:
        frames -= frames.mean(0)
    return Speech(frames, seconds)
