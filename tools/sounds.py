"""Synthetic sounds that are not speech. Each kind draws a new example from a random generator."""

from collections.abc import Callable

import numpy as np
from scipy import signal as dsp

from emosv.types import Array

RATE = 16000
Rng = np.random.Generator


def coloured_noise(rng: Rng, samples: int, slope: float) -> Array:
    """Return noise of power 1.

    It falls as frequency to the power of `slope`: 0 is white, 1 pink, 2 brown.
    """
    hertz = np.fft.rfftfreq(samples, 1 / RATE).clip(20)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(samples)) / hertz ** (slope / 2), samples)
    return noise / noise.std()


def _tone(hertz: Array, harmonics: int = 1, fall: float = 1) -> Array:
    """Return a tone at a pitch given for each sample.

    Harmonic h has the amplitude 1 / h ** fall.
    """
    phase = (2 * np.pi * (np.cumsum(hertz / RATE) % 1)).astype(np.float32)
    orders = range(1, max(1, min(harmonics, int(RATE / 2 / hertz.max()))) + 1)
    return np.sum([np.sin(order * phase) / order**fall for order in orders], 0)


def _gate(time: Array, period: float, share: float) -> Array:
    return time % period < share * period


def _steps(time: Array, period: float, values: Array, rng: Rng) -> Array:
    """Return a new one of the values in each period."""
    index = (time / period).astype(int)
    return rng.choice(values, index[-1] + 1)[index]


def _wander(time: Array, per_second: float, rng: Rng) -> Array:
    """Return a random curve within -1 and 1."""
    knots = np.arange(0, time[-1] + 1 / per_second, 1 / per_second)
    return np.interp(time, knots, rng.uniform(-1, 1, len(knots)))


def _knocks(rng: Rng, time: Array, starts: Array, decay_s: float, kinds: int) -> Array:
    """Bursts of noise that die away, each through one of a few resonances."""
    sound, burst = np.zeros(len(time)), np.exp(-np.arange(0, 6, 1 / (decay_s * RATE)))
    bodies = [dsp.iirpeak(150 * 30 ** rng.random(), rng.uniform(1, 8), RATE) for _ in range(kinds)]
    for start in (starts[starts < time[-1]] * RATE).astype(int):
        knock = dsp.lfilter(*bodies[rng.integers(kinds)], burst * rng.standard_normal(len(burst)))
        sound[start : start + len(knock)] += rng.uniform(0.3, 1) * knock[: len(time) - start]
    return sound


def fading_hiss(rng: Rng, time: Array) -> Array:
    fade = (time / (time[-1] * rng.uniform(0.4, 1))).clip(0, 1) ** rng.uniform(1, 3)
    return coloured_noise(rng, len(time), rng.uniform(0, 2)) * fade


def noise_bursts(rng: Rng, time: Array) -> Array:
    """Return bursts of noise at the rate of syllables."""
    swell = np.sin(np.pi * rng.uniform(2, 6) * time + _wander(time, 2, rng)) ** 2
    return coloured_noise(rng, len(time), rng.uniform(0, 2)) * swell


def waves(rng: Rng, time: Array) -> Array:
    parts = [
        coloured_noise(rng, len(time), slope)
        * 10 ** (0.6 * _wander(time, rng.uniform(0.5, 3), rng))
        for slope in (0, 1, 2)
    ]
    return np.sum(parts, 0)


def typing(rng: Rng, time: Array) -> Array:
    return _knocks(rng, time, np.cumsum(rng.uniform(0.05, 0.3, 150)), rng.uniform(0.004, 0.04), 6)


def ticking(rng: Rng, time: Array) -> Array:
    starts = np.arange(0.1, time[-1], rng.uniform(0.2, 1))
    return _knocks(rng, time, starts, rng.uniform(0.005, 0.06), 2)


def crackling(rng: Rng, time: Array) -> Array:
    """Return crackling, as of fire or rain."""
    starts = np.cumsum(rng.exponential(rng.uniform(0.02, 0.2), 400))
    drops = _knocks(rng, time, starts, rng.uniform(0.001, 0.006), 12)
    return drops + drops.std() * rng.uniform(0.1, 2) * coloured_noise(rng, len(time), 1.5)


def rotor(rng: Rng, time: Array) -> Array:
    beats = (1.1 + np.sin(2 * np.pi * rng.uniform(4, 25) * time)) ** 2
    passing = 10 ** (0.5 * _wander(time, 0.5, rng))
    return coloured_noise(rng, len(time), rng.uniform(1, 2)) * beats * passing


def engine(rng: Rng, time: Array) -> Array:
    """Return an engine that revs, in the range of a voice's pitch."""
    revs = _wander(time, rng.uniform(0.5, 2), rng)
    sound = _tone(rng.uniform(50, 200) * 1.4**revs, 30, rng.uniform(0.3, 1.2))
    noise = sound.std() * rng.uniform(0.1, 1) * coloured_noise(rng, len(time), 1)
    return (sound + noise) * 2.5**revs


def ringing(rng: Rng, time: Array) -> Array:
    """Return a telephone line's two tones, or a bell's warble."""
    pairs = [(440, 480), (400, 450), (480, 620), (350, 440), (425, 425), (1000, 1300), (900, 2200)]
    low, high = pairs[rng.integers(len(pairs))]
    sound = np.sin(2 * np.pi * low * time) + np.sin(2 * np.pi * high * time)
    warble = 1 + rng.integers(2) * np.sin(2 * np.pi * rng.uniform(10, 25) * time)
    return sound * warble * _gate(time, rng.uniform(0.4, 2), rng.uniform(0.4, 0.7))


def dtmf(rng: Rng, time: Array) -> Array:
    period, keys = (
        rng.uniform(0.12, 0.4),
        np.array([[697, 770, 852, 941], [1209, 1336, 1477, 1633]]),
    )
    low, high = (_tone(_steps(time, period, row, rng)) for row in keys)
    return (low + high) * _gate(time, period, rng.uniform(0.4, 0.8))


def beeps(rng: Rng, time: Array) -> Array:
    sound = _tone(np.full(len(time), 100 * 30 ** rng.random()), int(rng.choice([1, 5, 30])))
    return sound * _gate(time, rng.uniform(0.15, 1), rng.uniform(0.3, 0.7))


def siren(rng: Rng, time: Array) -> Array:
    sweep = np.sin(2 * np.pi * 0.2 * 25 ** rng.random() * time)
    sweep = np.sign(sweep) if rng.random() < 0.25 else sweep
    pitch = rng.uniform(350, 1100) * rng.uniform(1.15, 1.6) ** sweep
    return _tone(pitch, int(rng.choice([1, 3, 8]))) * 10 ** (0.7 * _wander(time, 1, rng))


def _notes(rng: Rng, time: Array, lowest: float, period: float) -> Array:
    """Return notes that are plucked or blown, at times with vibrato."""
    scale = lowest * 2 ** (np.array([0, 2, 4, 5, 7, 9, 11, 12]) / 12)
    vibrato = 1 + rng.choice([0, 0, 0.005, 0.015]) * np.sin(2 * np.pi * rng.uniform(4, 7) * time)
    pitch, within = _steps(time, period, scale, rng) * vibrato, time / period % 1
    shape = np.exp(-rng.uniform(1, 6) * within) if rng.random() < 0.5 else np.sin(np.pi * within)
    return _tone(pitch, int(rng.choice([1, 4, 8, 20])), rng.uniform(0.7, 2)) * shape


def chime(rng: Rng, time: Array) -> Array:
    """Return a few struck notes, whose partials need not be harmonic."""
    sound, lowest, gap = np.zeros(len(time)), 200 * 10 ** rng.random(), rng.uniform(0.08, 0.8)
    partials = np.append(1, rng.choice([1.5, 2, 2.76, 3, 4, 5.4], rng.integers(4)))[:, None]
    decay_s = 0.05 * 20 ** rng.random()
    for start in np.arange(0, time[-1], gap)[: rng.integers(1, 9)]:
        since = (time - start).clip(0)
        hertz = (lowest * 2 ** (rng.integers(13) / 12) * partials).clip(0, 7800)
        sound += (np.sin(2 * np.pi * hertz * since) / partials).sum(0) * np.exp(-since / decay_s)
    return sound


def hum(rng: Rng, time: Array) -> Array:
    """Return the hum of the mains, or of a buzzer."""
    return _tone(np.full(len(time), rng.choice([50, 60, 100, 120, rng.uniform(80, 300)])), 40)


def yelps(rng: Rng, time: Array) -> Array:
    """Calls with a pitch and with resonances that stay put, as an animal's do."""
    period = rng.uniform(0.2, 1.5)
    within = (time % period / (period * rng.uniform(0.3, 0.9))).clip(0, 1)
    pitch = rng.uniform(300, 900) * rng.uniform(1, 1.6) ** np.sin(np.pi * within)
    source = _tone(pitch * 1.1 ** _wander(time, 4, rng), 12, rng.uniform(0, 1))
    source += rng.uniform(0, 1) * rng.standard_normal(len(time))
    bodies = (dsp.iirpeak(rng.uniform(500, 3500), rng.uniform(2, 8), RATE) for _ in range(3))
    sound = np.sum([dsp.lfilter(*body, source) for body in bodies], 0)
    return sound * np.sin(np.pi * within ** rng.uniform(0.3, 1)).clip(0)


def melody(rng: Rng, time: Array) -> Array:
    return _notes(rng, time, 90 * 8 ** rng.random(), rng.uniform(0.12, 0.6))


def band(rng: Rng, time: Array) -> Array:
    """Three parts and a drum."""
    lowest, beat = rng.uniform(60, 160), rng.uniform(0.15, 0.4)
    parts = [_notes(rng, time, lowest * 2**part, beat * rng.choice([1, 2, 4])) for part in range(3)]
    drum = _knocks(rng, time, np.arange(0, time[-1], 2 * beat), 0.04, 2)
    return np.sum(parts, 0) + rng.uniform(0, 5) * drum


KINDS: list[Callable[[Rng, Array], Array]] = [
    fading_hiss, noise_bursts, waves, typing, ticking, crackling, rotor, engine,
    ringing, dtmf, beeps, siren, melody, band, chime, hum, yelps,
]  # fmt: skip


def synthesise(kind: Callable[[Rng, Array], Array], seed: int) -> Array:
    """Return 2 to 6 s of a synthetic sound."""
    rng = np.random.default_rng([seed, *kind.__name__.encode()])
    sound = kind(rng, np.arange(rng.integers(4, 13) * RATE // 2) / RATE)
    return (0.5 * sound / np.abs(sound).max()).astype(np.float32)
