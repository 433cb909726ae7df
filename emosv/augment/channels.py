"""Random recording channels for training: a room, a noise, a microphone, clipping and a codec.

A channel is drawn once and can then carry many recordings, as one telephone line carries many
speakers. Only the waveform of its noise is new each time.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import soxr
from scipy import fft

from emosv.augment.codecs import Codec
from emosv.types import Array

CURVE_POINTS = 513
CODEC_SHARE = 0.4  # of the narrowband channels
ECHO_SHARE = 0.15  # of the rooms, which have a few distinct reflections and no tail
TONE_SHARE = 0.4  # of the loud noises
RECORDED_SHARE = 0.5  # of the rooms and the loud noises, if recorded ones are given
SPEECH_BAND_HZ = (300, 4000)  # in which the signal-to-noise ratio is set

Recorded = Callable[[np.random.Generator, int], Array]  # draws a sound at a sampling rate


def change_speed(signal: Array, speed: float) -> Array:
    """Play faster or slower, which scales pitch and formants as another vocal tract would."""
    return signal if speed == 1 else soxr.resample(signal, speed, 1.0, quality="MQ")


def ripple(rng: np.random.Generator, hz: Array, terms: int, decibels: float) -> Array:
    """A smooth random curve in dB over the mel scale, with this standard deviation."""
    mel = np.log1p(hz / 700) / np.log1p(hz[-1] / 700)
    orders = np.arange(1, terms + 1)
    weights = rng.standard_normal(terms) / np.sqrt(orders * (1 / orders).sum() / 2)
    return decibels * weights @ np.cos(np.pi * orders[:, None] * mel)


def _amplitudes(decibels: Array, bins: int) -> Array:
    """A curve of CURVE_POINTS, as a factor for each bin of a spectrum."""
    places = np.arange(bins) * CURVE_POINTS // bins
    return (10 ** (decibels / 20)).astype(np.float32)[places]


def _room(rng: np.random.Generator, rate: int) -> Array:
    """An impulse response: the direct sound, then noise that dies away exponentially."""
    reverberation_s, direct_ratio_db = rng.uniform(0.15, 0.8), rng.uniform(-8, 8)
    time = np.arange(int(reverberation_s * rate * 2 / 3), dtype=np.float32) / rate
    response = rng.standard_normal(len(time), np.float32) * 10 ** (-3 * time / reverberation_s)
    response *= 10 ** (-direct_ratio_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


def _echoes(rng: np.random.Generator, rate: int) -> Array:
    """An impulse response with up to 30 reflections, which leave a fixed ripple in the spectrum."""
    response = np.zeros(int(rng.uniform(0.006, 0.1) * rate), np.float32)
    delays = rng.integers(rate // 1000, len(response), rng.integers(2, 30))
    response[delays] = rng.standard_normal(len(delays))
    response *= rng.uniform(0.4, 1.5) / np.linalg.norm(response)
    response[0] = 1
    return response


def _noise_colour(rng: np.random.Generator, hz: Array) -> Array:
    """Gain in dB: a slope with resonances."""
    return ripple(rng, hz, 32, rng.uniform(2, 6)) - rng.uniform(-3, 20) * np.log10(1 + hz / 100)


def _wandering(spread: float, size: int, rate: int, rng: np.random.Generator) -> Array:
    """A random curve about zero that takes a new value five times a second."""
    knots = rng.normal(0, spread, 2 + 5 * size // rate)
    return np.interp(np.linspace(0, len(knots) - 1, size), np.arange(len(knots)), knots)


@dataclass(frozen=True)
class Noise:
    colour_db: Array  # on CURVE_POINTS frequencies
    swing_db: float  # of its level over time
    motor_hz: float  # the rate of pulses that it also holds, or 0
    motor_swing: float  # of that rate, as a share

    @classmethod
    def draw(cls, hz: Array, rng: np.random.Generator, loud: bool) -> Noise:
        swing_db = rng.uniform(1, 8) if loud and rng.random() < 0.3 else 0
        motor_hz = rng.uniform(30, 300) if loud and rng.random() < 0.4 else 0
        return cls(_noise_colour(rng, hz), swing_db, motor_hz, 10 ** rng.uniform(-3, -1))

    def spectrum(self, size: int, rate: int, rng: np.random.Generator) -> Array:
        """Of a new stretch of it, at any level."""
        samples = rng.random(size, np.float32) - np.float32(0.5)  # the colour makes it Gaussian
        if self.motor_hz:
            turns = np.cumsum(
                self.motor_hz / rate * (1 + _wandering(self.motor_swing, size, rate, rng))
            )
            samples[1:] += np.diff(turns.astype(int)) * np.float32(
                np.sqrt(rate / self.motor_hz) / 2
            )
        if self.swing_db:
            samples *= 10 ** (_wandering(self.swing_db, size, rate, rng) / 20)
        return fft.rfft(samples) * _amplitudes(self.colour_db, size // 2 + 1)


@dataclass(frozen=True)
class Tone:
    """A hum, a whine or a wail: harmonics, with nothing between them."""

    colour_db: Array
    swing_db: float
    hz: float
    pitch_swing: float  # as a share

    @classmethod
    def draw(cls, hz: Array, rng: np.random.Generator) -> Tone:
        swing_db = rng.uniform(0, 10) * (rng.random() < 0.5)
        pitch_hz, pitch_swing = 50 * 14 ** rng.random(), 10 ** rng.uniform(-4, -0.8)
        return cls(_noise_colour(rng, hz), swing_db, pitch_hz, pitch_swing)

    def spectrum(self, size: int, rate: int, rng: np.random.Generator) -> Array:
        turns = np.cumsum(self.hz / rate * (1 + _wandering(self.pitch_swing, size, rate, rng)))
        pulses = np.diff(turns % 1, prepend=0) * 10 ** (
            _wandering(self.swing_db, size, rate, rng) / 20
        )
        return fft.rfft(pulses.astype(np.float32)) * _amplitudes(self.colour_db, size // 2 + 1)


def looped(noise: Array, size: int, rng: np.random.Generator) -> Array:
    """So many samples of a noise that repeats, from a random place."""
    return noise[(rng.integers(len(noise)) + np.arange(size)) % len(noise)]


@dataclass(frozen=True)
class RecordedNoise:
    samples: Array

    def spectrum(self, size: int, _rate: int, rng: np.random.Generator) -> Array:
        return fft.rfft(looped(self.samples, size, rng))


def _microphone(rng: np.random.Generator, hz: Array) -> Array:
    """Gain in dB: a random response, and at times a low cut."""
    gain = ripple(rng, hz, terms=16, decibels=rng.uniform(0, 6))
    if rng.random() < 0.5:
        gain -= 10 * np.log10(1 + (rng.uniform(50, 350) / (hz + 1)) ** (2 * rng.integers(1, 5)))
    return gain


def _band_limit(rng: np.random.Generator, hz: Array) -> Array:
    """Gain in dB: mostly a telephone's band, and else that of any low sampling rate."""
    edge = rng.uniform(3300, 4000) if rng.random() < 0.6 else rng.uniform(4000, 6000)
    return -rng.uniform(50, 100) * ((hz - edge) / rng.uniform(150, 700)).clip(0, 1)


def _codec(rng: np.random.Generator) -> Codec:
    if (lot := rng.random()) < 0.25:
        return Codec("g726", 8000, 8000 * int(rng.integers(2, 4)))
    if lot < 0.65:
        fastest = {"compression_level": "0", "application": "voip"}
        return Codec("libopus", 16000, int(rng.uniform(6000, 12000)), fastest)
    sample_rate, bit_rate = rng.choice([8000, 16000]), rng.choice([8000, 16000])
    return Codec("libmp3lame", int(sample_rate), int(bit_rate), {"compression_level": "7"})


@dataclass(frozen=True)
class Channel:
    rate: int
    room: Array | None
    noise: Noise | Tone | RecordedNoise
    snr_db: float
    response_db: Array
    codec: Codec | None
    overdrive_db: float  # by which the peak passes the input's range, or 0
    speed: float

    @classmethod
    def draw(
        cls,
        rate: int,
        rng: np.random.Generator,
        *,
        noisy: bool,
        narrow: bool,
        clipped: bool = False,
        wrong_rate: bool = False,
        noises: Recorded | None = None,
        rooms: Recorded | None = None,
    ) -> Channel:
        """A noisy channel has a room, a loud noise or both. Every channel has a microphone."""
        hz, mix = np.linspace(0, rate / 2, CURVE_POINTS), rng.random()
        draw_room = _echoes if rng.random() < ECHO_SHARE else _room
        room = draw_room(rng, rate) if noisy and mix < 0.5 else None
        is_loud = noisy and mix > 0.35
        snr_db = rng.uniform(4, 18) if is_loud else rng.uniform(25, 60)
        response = _microphone(rng, hz) + rng.uniform(-15, 5)
        codec = _codec(rng) if narrow and rng.random() < CODEC_SHARE else None
        if narrow and not codec:
            response += _band_limit(rng, hz)
        noise: Noise | Tone | RecordedNoise = Noise.draw(hz, rng, is_loud)
        if is_loud and rng.random() < TONE_SHARE:
            noise = Tone.draw(hz, rng)
        overdrive_db = rng.uniform(8, 28) * clipped
        speed = np.exp(rng.choice([-1, 1]) * rng.uniform(0.15, 0.4) * wrong_rate).item()
        # Recorded sounds are drawn last, so that the rest of the channel is the same without them.
        if rooms and room is not None and rng.random() < RECORDED_SHARE:
            room = rooms(rng, rate)
        if noises and is_loud and rng.random() < RECORDED_SHARE:
            noise = RecordedNoise(noises(rng, rate))
        return cls(rate, room, noise, snr_db, response, codec, overdrive_db, speed)

    def __call__(self, signal: Array, rng: np.random.Generator) -> Array:
        signal = change_speed(signal, self.speed)
        size = fft.next_fast_len(len(signal) + (0 if self.room is None else len(self.room)), True)
        spectrum = fft.rfft(signal, size)
        if self.room is not None:
            spectrum *= fft.rfft(self.room, size)
        noise = self.noise.spectrum(size, self.rate, rng)
        band = slice(*(size * hz // self.rate for hz in SPEECH_BAND_HZ))
        ratio = np.linalg.norm(spectrum[band]) / (np.linalg.norm(noise[band]) + 1e-12)
        spectrum += noise * np.float32(ratio * 10 ** (-self.snr_db / 20))
        spectrum *= _amplitudes(self.response_db, len(spectrum))
        recorded = fft.irfft(spectrum, size)[: len(signal)]
        if self.overdrive_db:
            limit = np.abs(recorded).max() * np.float32(10 ** (-self.overdrive_db / 20))
            recorded = recorded.clip(-limit, limit)
        return self.codec(recorded, self.rate) if self.codec else recorded
