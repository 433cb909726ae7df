"""From a signal to the frames that the models see. The recipe and the recognizer both come here."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from emosv.errors import UnusableAudio
from emosv.frontend import mfcc, vad
from emosv.frontend.energy_vad import Activity, detect_speech
from emosv.options import FeatureOptions
from emosv.types import Array

SILENCE = 1e-10  # a peak below this is rounding error
DROWNED_DB = 10  # from the background to the loud frames
VOWEL_BAND_HZ = (100, 1000)
HARMLESS_OFFSET = 0.1  # A DC offset under this share of the standard deviation stays in.


class Speech(NamedTuple):
    frames: Array  # (frames, options.dimension)
    seconds: float


def peak_of(signal: Array) -> float:
    """Return the largest magnitude, of a signal that is neither empty, silent nor broken."""
    if len(signal) == 0:
        raise UnusableAudio("no samples")
    if not np.isfinite(peak := max(float(signal.max()), -float(signal.min()))):
        raise UnusableAudio("a sample is NaN or infinite")
    if peak < SILENCE:
        raise UnusableAudio("silence")
    return peak


def _too_noisy(cause: str) -> UnusableAudio:
    return UnusableAudio(
        f"too noisy, or not speech: {cause}. Record a whole sentence in a quieter place, "
        "or closer to the microphone"
    )


class Found(NamedTuple):
    """What the VAD keeps of a signal."""

    samples: Array
    is_kept: Array | bool  # for each sample of the signal, or for all
    is_clear: bool  # It is clearly enough speech to enrol.


def find_speech(signal: Array, options: FeatureOptions, *, required: bool) -> Found:
    """A signal with too little speech is refused if speech is `required`. Otherwise a corpus's
    label vouches for it, and it is kept whole."""
    if options.vad == "energy":
        return Found(signal, True, True)
    peak_of(signal)
    activity = vad.detect_speech(signal, options.sample_rate, options.min_speech_s)
    is_kept: Array | bool = True
    if activity.confidence >= vad.PLAUSIBLE:
        frames = activity.kept(options.speech_margin_ms / 1000, options.shortest_cut_s)
        is_kept = np.repeat(frames, round(vad.SHIFT_S * options.sample_rate))[: len(signal)]
        signal = signal[is_kept]
    elif required:
        speech_features(signal, options)  # This names a plainer cause, if there is one.
        raise _too_noisy(f"under {options.min_speech_s:g} s of it sounds like speech")
    if abs(offset := signal.mean()) > HARMLESS_OFFSET * signal.std():
        signal = signal - offset
    return Found(signal, is_kept, activity.confidence >= vad.CLEAR or not required)


def speech_samples(signal: Array, options: FeatureOptions, *, required: bool) -> Array:
    """Return the samples that the VAD keeps. No stream is given any others."""
    return find_speech(signal, options, required=required).samples


def _seconds(frames: Array, options: FeatureOptions) -> float:
    return round(int(frames.sum()) * options.shift / options.sample_rate, 3)


def _detect(energy: Array, options: FeatureOptions) -> Activity:
    margin = round(options.speech_margin_ms / options.shift_ms)
    return detect_speech(energy, options.speech_range_db, margin)


def _is_drowned(activity: Activity, options: FeatureOptions) -> bool:
    """Return whether there is enough sound, but too little of it above a loud background."""
    enough = _seconds(activity.audible, options) >= options.min_speech_s
    lacking = _seconds(activity.speech, options) < options.min_speech_s
    return enough and lacking and activity.contrast_db < DROWNED_DB


def _vowel_energy(signal: Array, options: FeatureOptions, gain: float) -> Array:
    """Return each frame's log energy where vowels are strongest, which hiss drowns last."""
    low, high = (round(hertz * options.fft_size / options.sample_rate) for hertz in VOWEL_BAND_HZ)
    blocks = [block[:, low:high].sum(1) for block in mfcc.power_spectra(signal, options, gain)]
    return np.log(np.concatenate(blocks) + mfcc.POWER_FLOOR)


def speech_features(
    signal: Array, options: FeatureOptions, alter: Callable[[Array], Array] | None = None
) -> Speech:
    """Return the frames of `speech_samples`, without those that lie far below the loud ones.

    `alter` may change the power spectra, (frames, bins), on their way to the filterbank.
    """
    peak = peak_of(signal)
    spectra = mfcc.power_spectra(signal, options, 1 / peak)
    blocks = [alter(np.vstack(list(spectra)))] if alter else spectra
    static = np.vstack([mfcc.cepstra(block, options) for block in blocks])

    activity = _detect(static[:, 0], options)
    static[:, 0] += -activity.level if options.normalise_level else 2 * np.log(peak)
    drowned = _is_drowned(activity, options)
    # It is safe to look harder for speech in noise where the neural VAD has found some.
    if drowned and options.vad == "neural":
        activity = _detect(_vowel_energy(signal, options, 1 / peak), options)
    if (seconds := _seconds(activity.speech, options)) < options.min_speech_s:
        if drowned:
            raise _too_noisy("too little stands out from a steady sound")
        raise UnusableAudio(f"{seconds:g} s of speech, and {options.min_speech_s:g} s is needed")

    columns = [static]
    for _ in range(options.deltas):
        columns.append(mfcc.delta(columns[-1][:, : options.delta_cepstra]))
    frames = np.hstack(columns)[activity.kept]
    if options.normalise_mean:
        frames -= frames.mean(0)
    return Speech(frames, seconds)
