"""WAV, SPHERE, AIFF and their like, read by libsndfile, which can go straight to any sample."""

import os
import re
import shutil
import tempfile
from contextlib import ExitStack
from typing import IO

import numpy as np
import soundfile
import soxr

from emosv.io.recording import BLOCK_SAMPLES, Recording, damaged, truncated
from emosv.types import Array

STREAMED_SIZE = 0x7EFF0000  # a size from here up is "unknown": sox puts about 0x7F000000 in AIFF
_SIZE_FIELDS = {"AIFF": "SSND", "AU": "Data Size", "RF64": "Riff size", "W64": "riff"}
# How Ogg, FLAC, MP3 and AAC begin. libsndfile would open most of them, and misread some.
_COMPRESSED = re.compile(rb"OggS|fLaC|ID3|\xff[\xe0-\xff]")


class UncompressedRecording(Recording):
    def __init__(self, name: str, sound: soundfile.SoundFile, channel: int | None) -> None:
        super().__init__(name, sound.samplerate, sound.frames / sound.samplerate, channel)
        self._sound = sound

    def _read(self, rate: int, start: float, end: float) -> Array:
        first, last = (round(time * self.rate) for time in (start, end))
        try:
            return self._read_samples(first, last, rate)
        except soundfile.LibsndfileError as cause:
            raise damaged(self.name, cause.error_string) from None

    def _read_samples(self, first: int, last: int, rate: int) -> Array:
        if first == last:
            return np.zeros(0, np.float32)
        if self._sound.tell() != first:
            self._sound.seek(first)
        # numpy converts 16-bit samples several times as fast as libsndfile does.
        kind = "int16" if self._sound.subtype == "PCM_16" else "float32"
        stream = None if self.rate == rate else soxr.ResampleStream(self.rate, rate, 1)
        signal, filled = np.empty((last - first) * rate // self.rate + 2, np.float32), 0
        for position in range(first, last, BLOCK_SAMPLES):
            wanted = min(BLOCK_SAMPLES, last - position)
            block = self._downmix.mono(self._sound.read(wanted, kind, always_2d=True), self.rate)
            if len(block) < wanted:
                raise truncated(self.name)
            if stream:
                block = stream.resample_chunk(block, last=position + wanted == last)
            signal[filled : filled + len(block)] = block
            filled += len(block)
        return signal[:filled]


def _with_open_length(file: IO[bytes], size_at: int) -> IO[bytes]:
    """Return a copy of a WAV that gives its data size as 0.

    The copy is marked for libsndfile to read to the end.
    """
    copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(size_at)
    copy.write(b"\xff" * 4)
    copy.seek(0)
    return copy


def _decoded(sound: soundfile.SoundFile) -> IO[bytes]:
    """Return a plain copy of telephone speech, such as GSM or G.721.

    libsndfile cannot seek in those codings.
    """
    copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    with soundfile.SoundFile(copy, "w", sound.samplerate, sound.channels, format="RF64") as plain:
        for block in sound.blocks(BLOCK_SAMPLES, frames=sound.frames, dtype="int16"):
            plain.write(block)
    copy.seek(0)
    return copy


def _is_truncated(sound: soundfile.SoundFile, head: bytes) -> bool:
    """libsndfile reads what is left of a cut file, and says so only in its log."""
    if sound.format == "NIST" and (count := re.search(rb"sample_count -i (\d+)", head)):
        return sound.frames < int(count[1])
    field = _SIZE_FIELDS.get(sound.format, "data")
    sizes = re.search(rf"{field} *: (\d+) \(should be (\d+)\)", sound.extra_info)
    return bool(sizes and int(sizes[2]) + 1 < int(sizes[1]) < STREAMED_SIZE)


def open_uncompressed(
    name: str, file: IO[bytes], head: bytes, channel: int | None, stack: ExitStack
) -> Recording | None:
    """Return the recording, open for as long as `stack` is; None if it is in some other format."""
    if _COMPRESSED.match(head):
        return None
    if head.startswith(b"RIFF") and (data_at := head.find(b"data\0\0\0\0")) > 0:
        file = stack.enter_context(_with_open_length(file, data_at + 4))  # it was streamed
    try:
        sound = stack.enter_context(soundfile.SoundFile(os.dup(file.fileno())))
    except soundfile.LibsndfileError:
        return None
    if _is_truncated(sound, head):
        raise truncated(name)
    if sound.subtype.startswith("MPEG"):  # a WAV may hold MP3
        return None
    if not sound.seekable():
        sound = stack.enter_context(soundfile.SoundFile(stack.enter_context(_decoded(sound))))
    return UncompressedRecording(name, sound, channel)
