"""Simulated microphones and rooms for testing, built another way than those of `augment`.

Training hears smooth equalisers, noise-burst reverberation and steady noise. These are resonant
capsules, shoebox rooms by the image method, hum, fluctuating noise and soft clipping.
"""

import itertools

import numpy as np
from scipy import signal as dsp

from emosv.types import Array

SOUND_SPEED = 343.0
IMAGE_ORDER = 8


def shoebox(rng: np.random.Generator, rate: int) -> Array:
    """Allen and Berkley's impulse response, for a talker 0.3 to 1.2 m from the microphone."""
    size = rng.uniform([3.5, 3.5, 2.4], [8, 6, 3.5])
    microphone = np.append(rng.uniform(1.3, size[:2] - 1.3), 1.2)
    angle = rng.uniform(0, 2 * np.pi)
    talker = microphone + rng.uniform(0.3, 1.2) * np.array([np.cos(angle), np.sin(angle), 0.2])
    cells = np.array(list(itertools.product(range(-IMAGE_ORDER, IMAGE_ORDER + 1), repeat=3)))
    images = cells * size + np.where(cells % 2, size - talker, talker)
    distances = np.linalg.norm(images - microphone, axis=1)
    gains = (-rng.uniform(0.6, 0.85)) ** np.abs(cells).sum(1) * distances.min() / distances
    delays = np.round((distances - distances.min()) / SOUND_SPEED * rate).astype(int)
    return np.bincount(delays, gains)


def _capsule(rng: np.random.Generator, rate: int) -> Array:
    """Second-order sections: a pass band, and four peaks or dips of up to 8 dB."""
    band = rng.uniform(60, 250), rng.uniform(0.55, 0.95) * rate / 2
    sections = [dsp.butter(2, band, "bandpass", fs=rate, output="sos")]
    for hz in np.exp(rng.uniform(np.log(200), np.log(0.4 * rate), 4)):
        numerator, denominator = dsp.iirpeak(hz, rng.uniform(1.3, 3), fs=rate)
        boost = 10 ** (rng.uniform(-8, 8) / 20) - 1
        sections.append(np.concatenate([denominator + boost * numerator, denominator])[None])
    return np.vstack(sections)


def unseen_channel(signal: Array, rate: int, rng: np.random.Generator) -> Array:
    """The signal as a random other room and microphone would record it, 15 to 30 dB over noise."""
    heard = dsp.fftconvolve(signal, shoebox(rng, rate))[: len(signal)]
    time = np.arange(len(heard)) / rate
    noise = dsp.lfilter([1], [1, -rng.uniform(0.5, 0.98)], rng.standard_normal(len(heard)))
    noise *= 1 + 0.5 * np.sin(2 * np.pi * rng.uniform(0.3, 3) * time)
    noise += noise.std() * rng.random() * np.sin(2 * np.pi * rng.choice([50, 60, 120]) * time)
    noise *= heard.std() / noise.std() * 10 ** (-rng.uniform(15, 30) / 20)
    recorded = dsp.sosfilt(_capsule(rng, rate), heard + noise)
    peak = max(np.abs(recorded).max(), 1e-12)
    return (rng.uniform(0.05, 0.9) * np.tanh(recorded / peak)).astype(np.float32)
