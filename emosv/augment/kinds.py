"""The names of augmentations, and the table that leads from each to its original utterance."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emosv.io.tables import read_table

AUGMENTED = "augmented"  # the folder beside train, enroll and test
PLAIN, DENOISE, PITCH = "plain", "denoise", "pitch"
# Channels: a room or a noise, a band limit or a codec, and both at once.
ROOM, NARROWBAND, NARROWBAND_ROOM = "room", "narrowband", "narrowband_room"
# An overdriven input, and audio that is read at a wrong sampling rate.
CLIPPED, WRONG_RATE = "clipped", "wrong_rate"
NOISY_KINDS, NARROW_KINDS = (ROOM, NARROWBAND_ROOM), (NARROWBAND, NARROWBAND_ROOM)
CHANNEL_KINDS = (ROOM, *NARROW_KINDS, CLIPPED, WRONG_RATE)


def seeded_by(name: str, seed: int) -> np.random.Generator:
    """The same numbers in whichever shard they are drawn."""
    return np.random.default_rng(
        int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:16])
    )


@dataclass(frozen=True, slots=True)
class Augmentation:
    """One augmented version of a training utterance."""

    utterance: str
    speed: float
    kind: str
    number: int = 1
    channel: int = 0  # the number of a channel that it shares with other speakers' utterances

    @property
    def id(self) -> str:
        shared = f"-channel{self.channel}" if self.channel else ""
        return f"{self.utterance}-speed{self.speed:g}-{self.kind}{self.number}{shared}"

    def __str__(self) -> str:
        return f"{self.utterance} {self.speed} {self.kind} {self.number} {self.channel}"

    def rng(self, seed: int) -> np.random.Generator:
        return seeded_by(self.id, seed)


def read_augmentations(path: Path) -> dict[str, Augmentation]:
    rows = ((key, *value.split()) for key, value in read_table(path).items())
    return {
        key: Augmentation(utterance, float(speed), kind, int(number), int(channel))
        for key, utterance, speed, kind, number, channel in rows
    }
