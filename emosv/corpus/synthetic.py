"""Source-filter voices that speak parallel sentences with feeling. Synthetic, for the demo.

A take departs from its speaker's calm voice in proportion to its distance from neutral arousal,
partly as everyone does and partly in the speaker's own way. The analysis should find both.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile
from scipy import fft

from emosv.io.data import Utterance, write_data
from emosv.io.files import replacing
from emosv.io.labels import NEUTRAL
from emosv.types import Array

RATE, FRAME, HOP = 16000, 512, 256
HZ = np.linspace(0, RATE / 2, FRAME // 2 + 1, dtype=np.float32)
VOWELS = np.array(  # F1 to F4
    [
        [730, 1090, 2440, 3400], [530, 1840, 2480, 3500], [270, 2290, 3010, 3700],
        [570, 840, 2410, 3300], [300, 870, 2240, 3300], [660, 1720, 2410, 3450],
    ]
)  # fmt: skip
EMOTIONS = {  # typical arousal, valence and dominance
    NEUTRAL: (4.0, 4.0, 4.0),
    "anger": (6.0, 2.4, 5.6),
    "fear": (5.4, 2.8, 2.6),
    "happiness": (5.4, 5.8, 4.8),
    "sadness": (2.8, 2.8, 3.0),
}
# A voice is 12 traits: log pitch, log scale of each formant, tilt, breath, 5 ripples of timbre.
TRAIT_SPREAD = np.array([0.25, *[0.06] * 4, 0.3, 0.5, *[0.6] * 5])
AROUSED = np.array([0.12, 0.02, 0.008, 0, 0, -0.12, -0.15, 0, 0, 0, 0, 0])  # per point of arousal


@dataclass(frozen=True)
class Voice:
    traits: Array
    habits: dict[str, Array]  # the speaker's own way with each emotion, per point of arousal

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Voice:
        traits = rng.standard_normal(len(TRAIT_SPREAD))
        # Like voices show feeling alike, which is what aligned dictionaries count on.
        habits = {
            emotion: (0.18 * np.roll(traits, turn) + 0.08 * rng.standard_normal(len(traits)))
            for turn, emotion in enumerate(EMOTIONS, 1)
        }
        return cls(traits, habits)

    def take(self, emotion: str, arousal: float, rng: np.random.Generator) -> Array:
        drift = abs(arousal - 4) * self.habits[emotion] + rng.normal(0, 0.1, len(self.traits))
        return (self.traits + drift) * TRAIT_SPREAD + (arousal - 4) * AROUSED


def _envelopes(traits: Array, vowels: Array, frames: int) -> Array:
    """Return the vocal tract's gain, (frames, bins), gliding from vowel to vowel."""
    position, steps = np.linspace(0, len(vowels) - 1, frames), np.arange(len(vowels))
    tract = np.exp(0.25 * traits[0] + traits[1:5])
    gain = np.ones((frames, len(HZ)), np.float32)
    for formants, width in zip((VOWELS[vowels] * tract).T, (90, 110, 160, 220), strict=True):
        centre = np.interp(position, steps, formants).astype(np.float32)[:, None]
        gain /= np.sqrt((1 - (HZ / centre) ** 2) ** 2 + (HZ * width / centre**2) ** 2)
    timbre = traits[7:] @ np.cos(np.arange(2, 7)[:, None] * np.pi * HZ / HZ[-1])
    return (gain + 0.05) * (np.exp(timbre) / (1 + HZ / 300) ** (0.9 + traits[5])).astype(np.float32)


def speak(traits: Array, vowels: Array, rng: np.random.Generator) -> Array:
    """Return one syllable for each vowel, between short pauses, over a little noise."""
    frames = int(len(vowels) * rng.uniform(9, 14))
    time = np.linspace(0, 1, (frames + 1) * HOP)
    pitch = 150 * np.exp(traits[0] - 0.1 * time + 0.06 * np.sin(rng.uniform(4, 12) * time))
    source = np.diff(np.floor(np.cumsum(pitch) / RATE), prepend=0)
    source += 0.02 * np.exp(traits[6]) * rng.standard_normal(len(source), np.float32)
    source *= 0.15 + np.sin(np.pi * len(vowels) * time) ** 2
    halves = source.astype(np.float32).reshape(-1, HOP)
    window = np.hanning(FRAME + 1)[:-1].astype(np.float32)
    spectra = fft.rfft(np.hstack([halves[:-1], halves[1:]]) * window)
    filtered = fft.irfft(spectra * _envelopes(traits, vowels, frames))
    speech = np.pad((filtered[1:, :HOP] + filtered[:-1, HOP:]).ravel(), RATE // 8)
    speech += speech.std() * rng.uniform(0.01, 0.04) * rng.standard_normal(len(speech), np.float32)
    return speech * (rng.uniform(0.2, 0.9) / np.abs(speech).max())


def write_corpus(folder: Path, voices: int, sentences: int, seed: int = 0) -> list[Utterance]:
    """Write WAV files, and beside them the tables of a Kaldi data folder."""
    rng, utterances = np.random.default_rng(seed), []
    texts = [rng.integers(len(VOWELS), size=rng.integers(4, 13)) for _ in range(sentences)]
    for speaker in (f"s{number:02}" for number in range(1, voices + 1)):
        voice = Voice.draw(rng)
        for number, vowels in enumerate(texts, 1):
            for emotion, typical in EMOTIONS.items():
                felt = rng.normal(typical, 0.3 if emotion == NEUTRAL else 0.55).clip(1, 7).round(2)
                key = f"{speaker}-t{number:02}-{emotion}"
                path, traits = f"wav/{key}.wav", voice.take(emotion, felt[0], rng)
                with replacing(folder / path) as file:
                    soundfile.write(file, speak(traits, vowels, rng), RATE, "PCM_16", format="WAV")
                text = f"t{number:02}"
                utterances.append(
                    Utterance(key, speaker, path, emotion, text, tuple(felt.tolist()))
                )
    write_data(folder, utterances)
    return [replace(utterance, audio=str(folder / utterance.audio)) for utterance in utterances]
