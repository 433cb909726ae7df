"""Training examples for the VAD: speech, backgrounds and other sounds, mixed as band powers.

The labels are derived: a clean recording's loud frames are its speech. Powers add, so each clip is
analysed once and can then appear in any number of scenes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import soxr
from scipy import ndimage
from sounds import RATE, Rng, coloured_noise

from emosv.augment.channels import Channel, ripple
from emosv.augment.codecs import Codec
from emosv.corpus import synthetic
from emosv.frontend import vad
from emosv.types import Array

SCENE_FRAMES = 300
CENTRES_HZ = np.geomspace(700 + vad.LOW_HZ, 700 + vad.HIGH_HZ, vad.BANDS) - 700
VOICE_BANDS = (CENTRES_HZ > 200) & (CENTRES_HZ < 4000)


class Clip(NamedTuple):
    powers: Array  # (frames, bands); the loud frames sum to about 1
    is_speech: Array


def _decibels(rng: Rng, low: float, high: float) -> float:
    return 10 ** (rng.uniform(low, high) / 10)


def _any_of(clips: Sequence[Clip], rng: Rng) -> Clip:
    return clips[int(rng.integers(len(clips)))]


def _level(energy: Array) -> float:
    return float(energy @ energy / energy.sum())


def _speech_frames(powers: Array) -> Array:
    """Mark frames 6 dB over the background and within 32 dB of the loud ones.

    Short gaps are closed.
    """
    energy = powers[:, VOICE_BANDS].sum(1, dtype=np.float64)
    level = _level(energy)
    loud = energy > np.clip(4 * np.quantile(energy, 0.08), level / 10**3.2, level / 10**0.8)
    closed = ndimage.binary_closing(np.pad(loud, 9), np.ones(9))[9:-9]
    runs = vad.run_numbers(closed)
    # A breath or a click is a short run that stays far below the voice.
    return closed & (np.bincount(runs, energy > level / 10**1.8)[runs] >= 2)


def _recorded(signal: Array, rng: Rng) -> Array:
    """Return the signal as it is, or through a room, a codec or a converter that clips."""
    match rng.choice(["plain", "channel", "codec", "clipped"], p=[0.45, 0.35, 0.15, 0.05]):
        case "channel":
            return Channel.draw(RATE, rng, noisy=True, narrow=rng.random() < 0.2)(signal, rng)
        case "codec":
            fastest = {"compression_level": "0"}
            return Codec("libopus", RATE, int(6000 * 6 ** rng.random()), fastest)(signal, RATE)
        case "clipped":
            limit = signal.std() * rng.uniform(0.3, 2)
            return signal.clip(-limit, limit)
    return signal


def clip_of(signal: Array, is_speech: bool, rng: Rng) -> Clip:
    """Return a random stretch, at a random speed and through a random channel."""
    # Speech is mostly sped up, toward a shout's pitch. A baby's cry slowed down would be a shout.
    speed = np.exp(rng.uniform(-0.15, 0.35) if is_speech else rng.uniform(-0.25, 0.4))
    length = int(SCENE_FRAMES * vad.SHIFT_S * RATE * speed)
    start = rng.integers(max(1, len(signal) - length))
    if not signal[start : start + length].any():
        start = np.flatnonzero(signal)[0]
    signal = soxr.resample(signal[start : start + length].astype("f4"), RATE * speed, RATE, "LQ")
    signal = np.pad(signal / np.abs(signal).max(), 320)
    powers = vad.band_powers(_recorded(signal, rng), RATE).astype(np.float64)
    labels = _speech_frames(vad.band_powers(signal, RATE)) if is_speech else np.zeros(len(powers))
    return Clip((powers / _level(powers.sum(1))).astype(np.float32), labels.astype(bool))


def synthetic_voice(rng: Rng) -> Array:
    """Return one of the demo's voices, or harmonics under a gliding envelope, as in the tests."""
    if rng.random() < 0.55:
        emotion = str(rng.choice(list(synthetic.EMOTIONS)))
        traits = synthetic.Voice.draw(rng).take(emotion, synthetic.EMOTIONS[emotion][0], rng)
        return synthetic.speak(traits, rng.integers(6, size=rng.integers(4, 13)), rng)
    time, orders = (
        np.arange(2 * RATE, dtype=np.float32) / RATE,
        np.arange(1, 50, dtype="f4")[:, None],
    )
    phase = 2 * np.pi * rng.uniform(90, 230) * (time + 0.01 * np.sin(rng.uniform(3, 7) * time))
    gains = (1.2 + np.cos(orders / rng.uniform(1.5, 3) + rng.uniform(2, 14) * time)) / orders
    voice = (gains * np.sin(orders * phase)).sum(0) * np.sin(rng.uniform(5, 12) * time) ** 2
    return voice + rng.uniform(0, 0.03) * rng.standard_normal(len(time))


def steady_noise(rng: Rng) -> Clip:
    noise = coloured_noise(rng, int(SCENE_FRAMES * vad.SHIFT_S * RATE), rng.uniform(-0.3, 2.2))
    powers = vad.band_powers(noise, RATE)
    return Clip(powers / powers.sum(1).mean(), np.zeros(len(powers), bool))


def _response(rng: Rng, decibels: float) -> Array:
    return 10 ** (ripple(rng, CENTRES_HZ, 12, rng.uniform(0, decibels)) / 10)


def _processed(powers: Array, rng: Rng) -> Array:
    """Return the signal as it is, or as a noise gate or a compressor would change it."""
    loudness = powers.sum(1, keepdims=True).clip(1e-9, 1)
    return powers * loudness ** rng.uniform(-0.3, 0.8) if rng.random() < 0.35 else powers


def _band_limit(rng: Rng) -> Array:
    low, high = rng.uniform(1, 350), rng.choice([3400, 3900, 3900, 5400, 7000])
    above = ((CENTRES_HZ - high) / rng.uniform(150, 600)).clip(0, 1)
    return 10 ** (-rng.uniform(4, 9) * above) / (1 + (low / CENTRES_HZ) ** 8)


@dataclass(frozen=True)
class Scenes:
    speech: Sequence[Clip]
    sounds: Sequence[Clip]
    steady: Sequence[Clip]

    def _background(self, rng: Rng) -> Array:
        noise = _any_of(self.steady, rng).powers * _response(rng, 6)
        return noise * (_decibels(rng, -25, 0) if rng.random() < 0.3 else _decibels(rng, -80, -25))

    def _sound(self, rng: Rng) -> Array:
        powers = _any_of(self.sounds, rng).powers
        return _processed(powers, rng)[:: -1 if rng.random() < 0.15 else 1] * _response(rng, 6)

    def __getitem__(self, seed: int) -> tuple[Array, Array]:
        """Return the input and each frame's class.

        Speech and sounds take turns over a background.
        """
        rng = np.random.default_rng(seed)
        voice, events = np.zeros((2, SCENE_FRAMES, vad.BANDS))
        is_speech, is_recorded = np.zeros((2, SCENE_FRAMES), bool)
        share_of_speech, position = rng.choice([0, 0.6, 0.6, 1]), rng.choice([0, rng.integers(40)])
        while position < SCENE_FRAMES:
            if speaks := rng.random() < share_of_speech:
                powers, labels = _any_of(self.speech, rng)
                powers = _processed(powers, rng) * _response(rng, 6) * _decibels(rng, -8, 0)
            else:
                powers = self._sound(rng) * _decibels(rng, -25, 8)
            start = rng.choice([0, 0, rng.integers(len(powers))])
            length = rng.choice([len(powers), rng.integers(15, 150)])
            length = min(length, len(powers) - start, SCENE_FRAMES - position)
            taken, placed = slice(start, start + length), slice(position, position + length)
            (voice if speaks else events)[placed] = powers[taken]
            if speaks:
                is_speech[placed], is_recorded[placed] = labels[taken], True
            position += length + rng.choice([0, 0, rng.integers(60)])
        if is_speech.any() and rng.random() < 0.25:
            events += np.resize(self._sound(rng), events.shape) * _decibels(rng, -30, -6)
        # In half of the scenes the pieces are spliced, with digital silence between them.
        background = self._background(rng) * (is_recorded[:, None] | (rng.random() < 0.5))
        rest = voice + background
        is_other = ((events > 2 * rest).sum(1) >= 2) | ~rest.any(1)
        classes = np.select([is_speech, is_other], [vad.SPEECH, vad.OTHER], vad.PAUSE)
        powers = (rest + events) * (_band_limit(rng) if rng.random() < 0.35 else 1)
        # The loudest frame of a signal of peak 1 has about this power, or less beside a click.
        gain = _decibels(rng, -42, -12) / max(powers.sum(1).max(), 1e-12)
        return vad.network_input((gain * powers).astype(np.float32)), classes
