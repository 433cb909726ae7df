"""The audio behind the stored models' pinned answers: source-filter voices in channels.

Never change a formula here, and import nothing of emosv: the answers would no longer hold. The
draws come from RandomState, whose streams numpy has frozen.
"""

from functools import cache

import numpy as np
from numpy.random import RandomState

RATE, FRAME, HOP = 16000, 512, 256
HZ = np.fft.rfftfreq(FRAME, 1 / RATE)
VOWELS = np.array(  # F1 to F4
    [
        [730, 1090, 2440, 3400], [530, 1840, 2480, 3500], [270, 2290, 3010, 3700],
        [570, 840, 2410, 3300], [300, 870, 2240, 3300], [660, 1720, 2410, 3450],
    ]
)  # fmt: skip
# A voice is 12 traits: log pitch, log scale of each formant, tilt, breath, 5 ripples of timbre.
TRAIT_SPREAD = np.array([0.25, *[0.06] * 4, 0.3, 0.5, *[0.6] * 5])
AROUSED = np.array([0.12, 0.02, 0.008, 0, 0, -0.12, -0.15, 0, 0, 0, 0, 0])  # per point of arousal


def _envelopes(traits, vowels, frames):
    position, steps = np.linspace(0, len(vowels) - 1, frames), np.arange(len(vowels))
    tract = np.exp(0.25 * traits[0] + traits[1:5])
    gain = np.ones((frames, len(HZ)))
    for formants, width in zip((VOWELS[vowels] * tract).T, (90, 110, 160, 220), strict=True):
        centre = np.interp(position, steps, formants)[:, None]
        gain /= np.sqrt((1 - (HZ / centre) ** 2) ** 2 + (HZ * width / centre**2) ** 2)
    timbre = traits[7:] @ np.cos(np.arange(2, 7)[:, None] * np.pi * HZ / HZ[-1])
    return (gain + 0.05) * np.exp(timbre) / (1 + HZ / 300) ** (0.9 + traits[5])


def _speak(traits, vowels, rng):
    frames = 12 * len(vowels)
    time = np.linspace(0, 1, (frames + 1) * HOP)
    pitch = 150 * np.exp(traits[0] - 0.1 * time + 0.06 * np.sin(rng.uniform(4, 12) * time))
    source = np.diff(np.floor(np.cumsum(pitch) / RATE), prepend=0)
    source += 0.02 * np.exp(traits[6]) * rng.standard_normal(len(source))
    halves = (source * (0.15 + np.sin(np.pi * len(vowels) * time) ** 2)).reshape(-1, HOP)
    spectra = np.fft.rfft(np.hstack([halves[:-1], halves[1:]]) * np.hanning(FRAME + 1)[:-1])
    filtered = np.fft.irfft(spectra * _envelopes(traits, vowels, frames))
    speech = np.pad((filtered[1:, :HOP] + filtered[:-1, HOP:]).ravel(), RATE // 8)
    return speech + 0.025 * speech.std() * rng.standard_normal(len(speech))


def _filtered(signal, gain):
    hertz = np.fft.rfftfreq(len(signal), 1 / RATE)
    return np.fft.irfft(np.fft.rfft(signal) * gain(hertz), len(signal))


def _noise(signal, rng, snr_db=10):
    noise = _filtered(rng.standard_normal(len(signal)), lambda hertz: (1 + hertz / 500) ** -0.5)
    return signal + noise * signal.std() / noise.std() * 10 ** (-snr_db / 20)


def _room(signal, _):
    """One room for all takes."""
    response = 0.05 * RandomState(0).standard_normal(4000) * np.exp(-np.arange(4000) / 700)
    return signal + np.convolve(signal, response)[: len(signal)]


def _microphone(signal, _):
    """A smooth response that stands for another corpus."""
    return _filtered(signal, lambda hertz: np.exp(1.2 * np.cos(hertz / 260)))


CHANNELS = {
    "noise": _noise,
    "room": _room,
    "microphone": _microphone,
    "phone": lambda signal, _: _filtered(signal, lambda hertz: 1 / (1 + (hertz / 3500) ** 60)),
    "notch": lambda signal, _: _filtered(signal, lambda hertz: abs(hertz - 2000) > 500),
}


@cache
def take(voice, number, *channels, syllables=10, arousal=0):
    """One voice's take at 16 kHz, with zero mean. Each number has other vowels."""
    rng = RandomState([voice, number])
    traits = 0.6 * RandomState(voice).standard_normal(12) + rng.normal(0, 0.1, 12)
    vowels = rng.randint(len(VOWELS), size=syllables)
    signal = _speak(traits * TRAIT_SPREAD + arousal * AROUSED, vowels, rng)
    for channel in channels:
        signal = CHANNELS[channel](signal, rng)
    signal = signal - signal.mean()
    return (0.5 * signal / abs(signal).max()).astype(np.float32)
