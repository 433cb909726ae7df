"""Batches of short crops, each with the embedding that the encoder should give it.

A crop of an emotional corpus is drawn to its speaker's *prototype*: the original encoder's mean of
their neutral speech. A crop of calm speech is drawn to the original's embedding of that same crop,
so that the encoder keeps what it knew.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from stftpitchshift import StftPitchShift

from emosv.augment.channels import Channel, change_speed
from emosv.augment.kinds import seeded_by
from emosv.frontend.encoder import Encoder
from emosv.io.data import Utterance, by_speaker
from emosv.io.labels import NEUTRAL, UNKNOWN
from emosv.models.vectors import unit_length
from emosv.options import FinetuneOptions
from emosv.types import Array

PROTOTYPE_TAKES = 6  # at most
AROUSED = "anger", "fear", "happiness", "surprise"  # Their pitch is high already.
PITCH_FRAME_S, ENVELOPE_QUEFRENCY_S = 0.048, 0.0015

Read = Callable[[Utterance], Array]  # an utterance's speech


@dataclass(frozen=True)
class Batch:
    inputs: list[Array]  # the classified crops, and then the distilled ones
    classes: Array  # of the classified crops
    embeddings: Array  # the original's, of the distilled crops


def shift_pitch(signal: Array, rate: int, factor: float) -> Array:
    """Multiply the pitch, and keep the formants."""
    frame = 2 ** round(np.log2(PITCH_FRAME_S * rate))
    shifter, padded = StftPitchShift(frame, frame // 4, rate), np.pad(signal, frame, "reflect")
    return shifter.shiftpitch(padded, factor, ENVELOPE_QUEFRENCY_S)[frame:-frame]


@dataclass(frozen=True)
class Crops:
    """Batch n depends on the seed and on n alone, so a resumed run draws the same ones."""

    utterances: Sequence[Utterance]
    read: Read
    rate: int
    original: Encoder
    options: FinetuneOptions
    seed: int

    @cached_property
    def _speakers(self) -> tuple[list[list[Utterance]], list[list[Utterance]]]:
        """Return the speakers to classify, and those to distil on. Either may have to be both."""
        speakers = list(by_speaker(self.utterances).values())
        is_calm = [{u.emotion for u in takes} <= {NEUTRAL, UNKNOWN} for takes in speakers]
        emotional, calm = (
            [s for s, c in zip(speakers, is_calm, strict=True) if c == kind]
            for kind in (False, True)
        )
        return emotional or speakers, calm or speakers

    @property
    def classes(self) -> list[tuple[list[Utterance], float]]:
        """Return each class's recordings and speed. A speaker at another speed is another class."""
        speeds = sorted({1.0, *self.options.speeds})
        return [(takes, speed) for takes in self._speakers[0] for speed in speeds]

    def prototype(self, number: int) -> Array:
        takes, speed = self.classes[number]
        neutral = [u for u in takes if u.emotion == NEUTRAL] or takes
        chosen = neutral[:: -(-len(neutral) // PROTOTYPE_TAKES)]
        embeddings = [self.original(change_speed(self.read(u), speed), self.rate) for u in chosen]
        return unit_length(unit_length(np.array(embeddings)).mean(0))

    def _crop(self, utterance: Utterance, speed: float, rng: np.random.Generator) -> Array:
        signal, size = self.read(utterance), round(self.options.crop_s * self.rate)
        start = rng.integers(max(1, len(signal) - round(size * speed)))
        crop = np.resize(change_speed(signal[start : start + round(size * speed)], speed), size)
        return crop + 1e-6 * rng.standard_normal(size, np.float32)  # A crop may be digital silence.

    def _altered(self, crop: Array, emotion: str, rng: np.random.Generator) -> Array:
        options = self.options
        if emotion not in AROUSED and rng.random() < options.pitch_share:
            crop = shift_pitch(crop, self.rate, np.exp(rng.uniform(*np.log(options.pitch_factors))))
        if rng.random() < options.channel_share:
            is_narrow = rng.random() < 0.5
            channel = Channel.draw(self.rate, rng, noisy=not is_narrow, narrow=is_narrow)
            crop = channel(crop, rng)
        return next(self.original.inputs(crop, self.rate))

    def batch(self, number: int) -> Batch:
        rng, classes = seeded_by(f"batch {number}", self.seed), self.classes
        distilled = round(self.options.distil_share * self.options.batch)
        chosen = rng.integers(len(classes), size=self.options.batch - distilled)
        inputs, embeddings = [], []
        for takes, speed in (classes[index] for index in chosen):
            take = takes[rng.integers(len(takes))]
            inputs.append(self._altered(self._crop(take, speed, rng), take.emotion, rng))
        calm = self._speakers[1]
        for takes in (calm[index] for index in rng.integers(len(calm), size=distilled)):
            take = takes[rng.integers(len(takes))]
            embeddings.append(self.original(crop := self._crop(take, 1, rng), self.rate))
            inputs.append(self._altered(crop, take.emotion, rng))
        return Batch(inputs, chosen, np.array(embeddings, np.float32))
