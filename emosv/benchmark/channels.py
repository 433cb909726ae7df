"""The parts of the benchmark's channels, at 16 kHz. A channel maps a signal and a generator.

Training has noise-burst rooms, coloured noises, band limits, Opus and MP3. It has none of the
shoebox rooms, µ-law, GSM, ADPCM, AAC, G.722, clipping or wrong rates that are here.
"""

import io
from collections.abc import Callable

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy import signal as dsp

from emosv.augment.channels import looped
from emosv.augment.codecs import Codec
from emosv.augment.unseen_channels import shoebox, unseen_channel
from emosv.types import Array

RATE = 16000
NOISE_SAMPLES = 5 * RATE

Channel = Callable[[Array, Generator], Array]
Sound = Callable[[Generator], Array]  # draws a noise or a room's impulse response


def saved_as(subtype: str, rate: int) -> Channel:
    """Return a channel that writes and reads a WAV file of this coding and rate."""

    def channel(signal: Array, _rng: Generator) -> Array:
        samples, file = soxr.resample(signal, RATE, rate).clip(-1, 1), io.BytesIO()
        soundfile.write(file, samples, rate, subtype, format="WAV")
        file.seek(0)
        return soxr.resample(soundfile.read(file, dtype="float32")[0], rate, RATE)[: len(signal)]

    return channel


def coded(encoder: str, bit_rate: int) -> Channel:
    return lambda signal, _rng: Codec(encoder, RATE, bit_rate)(signal, RATE)


def telephone(signal: Array, rng: Generator) -> Array:
    band = dsp.butter(6, (300, 3400), "bandpass", fs=RATE, output="sos")
    return saved_as("ULAW", 8000)(dsp.sosfilt(band, signal), rng)


def microphone(signal: Array, rng: Generator) -> Array:
    return unseen_channel(signal, RATE, rng)


def clipped_below_peak(decibels: float) -> Channel:
    return lambda signal, _rng: (signal * 10 ** (decibels / 20) / np.abs(signal).max()).clip(-1, 1)


def clipped_at_rms(signal: Array, _rng: Generator) -> Array:
    return signal.clip(-signal.std(), signal.std())


def misread(rate: int) -> Channel:
    """Return a channel that records at this rate and reads at 16 kHz.

    That changes pitch, formants and length.
    """
    return lambda signal, _rng: soxr.resample(signal, RATE, rate)


def with_noise(noise: Array, snr_db: float) -> Channel:
    def channel(signal: Array, rng: Generator) -> Array:
        gain = signal.std() / np.sqrt(np.mean(noise**2)) * 10 ** (-snr_db / 20)
        return signal + gain * looped(noise, len(signal), rng)

    return channel


def in_room(response: Array) -> Channel:
    def channel(signal: Array, _rng: Generator) -> Array:
        reverberant = dsp.fftconvolve(signal, response)[: len(signal)]
        return reverberant * (signal.std() / max(reverberant.std(), 1e-12))

    return channel


def noisy_room(room: Sound, noise: Sound) -> Channel:
    """Each recording gets another room, and another noise at an SNR of 10 to 20 dB."""

    def channel(signal: Array, rng: Generator) -> Array:
        reverberant = in_room(room(rng))(signal, rng)
        return with_noise(noise(rng), rng.uniform(10, 20))(reverberant, rng)

    return channel


def far_room(rng: Generator) -> Array:
    """Return a shoebox's early reflections, and a darker diffuse tail half as strong."""
    early, time = shoebox(rng, RATE), np.arange(RATE) / RATE
    tail = dsp.lfilter([1], [1, -0.6], rng.standard_normal(RATE))
    tail *= (time > 0.02) * 10 ** (-3 * time / rng.uniform(0.3, 0.9))
    tail *= 0.5 * np.linalg.norm(early) / np.linalg.norm(tail)
    return tail + np.pad(early, (0, RATE))[:RATE]


def buzz(hertz: float | Array) -> Array:
    """Return a sawtooth of a steady or a changing pitch."""
    return dsp.sawtooth(2 * np.pi * np.cumsum(np.broadcast_to(hertz, NOISE_SAMPLES)) / RATE)


def _band(signal: Array, low: float, high: float) -> Array:
    return dsp.sosfilt(dsp.butter(1, (low, high), "bandpass", fs=RATE, output="sos"), signal)


def rain(rng: Generator) -> Array:
    """Drops on a surface that rings."""
    drops = rng.standard_t(3, NOISE_SAMPLES) * (rng.random(NOISE_SAMPLES) < 0.2)
    return _band(drops, rng.uniform(300, 900), rng.uniform(3000, 7000))


def engine(rng: Generator) -> Array:
    """Return a rough buzz whose speed drifts."""
    drift = np.sin(2 * np.pi * rng.uniform(0.2, 0.6) * np.arange(NOISE_SAMPLES) / RATE)
    firing = buzz(rng.uniform(60, 160) * (1 + 0.15 * drift))
    return _band(firing * (1 + rng.standard_normal(NOISE_SAMPLES)), 200, 3000)


def crying(rng: Generator) -> Array:
    """High wails that rise and fall, with pauses between them."""
    wail = np.sin(2 * np.pi * rng.uniform(0.6, 1) * np.arange(NOISE_SAMPLES) / RATE) + 0.5
    return _band(buzz(rng.uniform(350, 450) * (1 + 0.15 * wail)), 900, 3500) * wail.clip(0, 1)


def any_noise(rng: Generator) -> Array:
    return (rain, engine, crying)[rng.integers(3)](rng)
