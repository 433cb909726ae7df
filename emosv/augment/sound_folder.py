"""A folder of recorded noises or room responses, for training's channels and the benchmark's."""

import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from emosv.errors import EmosvError, UnusableAudio
from emosv.frontend.features import peak_of
from emosv.io.audio import open_audio
from emosv.io.audio_files import find_files, is_audio
from emosv.io.files import digest
from emosv.io.tables import composed
from emosv.types import Array

NOISE_SECONDS, ROOM_SECONDS = 20, 2  # that are read of one file, at most


@dataclass(frozen=True)
class SoundFolder:
    """Files are read as they are drawn, and only their first channel."""

    folder: Path
    names: tuple[str, ...]  # relative to it, so that a draw is the same wherever it lies

    @property
    def identity(self) -> str:
        """Of the files' names and sizes."""
        return digest([(composed(n), (self.folder / n).stat().st_size) for n in self.names])[:8]

    def named(self, pattern: str) -> SoundFolder | None:
        """The files whose relative paths match, if any do."""
        names = tuple(name for name in self.names if re.search(pattern, name, re.IGNORECASE))
        return replace(self, names=names) if names else None

    def _read(self, name: str, rate: int, seconds: float, place: float = 0) -> Array:
        """A stretch with a peak of 1. `place` runs from 0, the file's start, to 1, its end."""
        with open_audio(self.folder / name, channel=0) as recording:
            start = place * max(0, recording.seconds - seconds)
            samples = recording.read(rate, start, min(start + seconds, recording.seconds))
        try:
            return samples / np.float32(peak_of(samples))
        except UnusableAudio as cause:
            raise EmosvError(
                f"{self.folder / name} cannot be used from {start:.0f} s on: {cause}. Remove it"
            ) from None

    def check(self, rate: int) -> None:
        """Refuse a bad file now, and not when it is drawn."""
        for name in self.names:
            self._read(name, rate, NOISE_SECONDS)

    def _draw_name(self, rng: np.random.Generator) -> str:
        return self.names[rng.integers(len(self.names))]

    def noise(self, rng: np.random.Generator, rate: int) -> Array:
        return self._read(self._draw_name(rng), rate, NOISE_SECONDS, rng.random())

    def room(self, rng: np.random.Generator, rate: int) -> Array:
        """An impulse response with unit energy, from a millisecond before its peak."""
        response = self._read(self._draw_name(rng), rate, ROOM_SECONDS)
        response = response[max(0, np.abs(response).argmax() - rate // 1000) :]
        return response / np.linalg.norm(response)


@cache
def open_sounds(folder: str | Path | None) -> SoundFolder | None:
    """The audio files at any depth."""
    if folder is None:
        return None
    if not (folder := Path(folder)).is_dir():
        raise EmosvError(f"there is no folder {folder} of noises or room responses")
    names = [file.relative_to(folder).as_posix() for file in find_files(folder, is_audio)]
    if not names:
        raise EmosvError(f"{folder} holds no audio, and should hold noises or room responses")
    return SoundFolder(folder, tuple(sorted(names, key=composed)))
