"""Audio files and Kaldi's piped commands, as mono float32 at one rate."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import soundfile
import soxr

from emosv.errors import EmosvError
from emosv.types import Array

MAX_HOURS = 4
MIN_RATE, MAX_CHANNELS = 1000, 64  # of an array; beyond them it is in kHz, or transposed
MAX_OVERSHOOT_S = 0.5
BLOCK_SAMPLES = 2**20
STREAMED_SIZE = 0x7FFF0000  # a data size from here up stands for "unknown"
_HEAD_BYTES = 4096
_SIZE_FIELDS = {"AIFF": "SSND", "AU": "Data Size", "RF64": "Riff size", "W64": "riff"}


def _run(command: str, output: IO[bytes]) -> None:
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command.removesuffix("|")],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.PIPE,
        check=False,
    )
    if result.returncode:
        message = result.stderr.decode(errors="replace").strip()[-2000:]
        raise EmosvError(f"'{command}' ended with status {result.returncode}: {message}")


def _with_open_length(file: IO[bytes], size_at: int) -> IO[bytes]:
    """A copy of a WAV that gives its data size as 0, marked for libsndfile to read to the end."""
    copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(size_at)
    copy.write(b"\xff" * 4)
    copy.seek(0)
    return copy


def _decoded(sound: soundfile.SoundFile) -> IO[bytes]:
    """A plain copy of telephone speech, such as GSM or G.721, in which libsndfile cannot seek."""
    copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    with soundfile.SoundFile(copy, "w", sound.samplerate, sound.channels, format="RF64") as plain:
        for block in sound.blocks(BLOCK_SAMPLES, frames=sound.frames, dtype="int16"):
            plain.write(block)
    copy.seek(0)
    return copy


def _diagnose(head: bytes, cause: str) -> str:
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not audio. Install Git LFS and run `git lfs pull`"
    if head.startswith(b"NIST") and b"shorten" in head:
        return "it is shorten-coded SPHERE. Convert it, or list `sph2pipe -f wav FILE |` in wav.scp"
    return f"it is damaged, truncated or of no known format ({cause}). Copy it again, or convert it"


def _is_truncated(sound: soundfile.SoundFile, head: bytes) -> bool:
    """libsndfile reads what is left of a cut file, and says so only in its log."""
    field = _SIZE_FIELDS.get(sound.format, "data")
    sizes = re.search(rf"{field} *: (\d+) \(should be (\d+)\)", sound.extra_info)
    if sizes and int(sizes[2]) + 1 < int(sizes[1]) < STREAMED_SIZE:
        return True
    if sound.format == "NIST" and (count := re.search(rb"sample_count -i (\d+)", head)):
        return sound.frames < int(count[1])
    return sound.format == "OGG" and ("end-of-stream" in sound.extra_info or sound.frames > 2**62)


def _to_mono(samples: Array) -> Array:
    """(samples, channels) of any number type to (samples,), with full scale at 1."""
    mono = (
        samples[:, 0].astype(np.float32) if samples.shape[1] == 1 else samples.mean(1, np.float32)
    )
    if samples.dtype.kind != "f":
        mono *= 2.0 ** (1 - 8 * samples.itemsize)
    return mono - 1 if samples.dtype.kind == "u" else mono


def resample(signal: Array, rate: float, target_rate: int) -> Array:
    return signal if rate == target_rate else soxr.resample(signal, rate, target_rate)


def _require_within_limit(name: str, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise EmosvError(
            f"{name} lasts {seconds / 3600:.1f} hours, over the limit of {MAX_HOURS}. Cut it up; "
            "in a data folder, a segments file does that"
        )


def from_array(samples: Array, rate: float | None, target_rate: int) -> Array:
    """Samples, or samples by channels, of any number type."""
    samples = np.asarray(samples)
    if rate is None or not rate >= MIN_RATE:
        raise EmosvError(f"audio given as an array needs its sample_rate in Hz, not {rate}")
    columns = samples[:, None] if samples.ndim == 1 else samples
    if (
        samples.dtype.kind not in "iuf"
        or columns.ndim != 2
        or not 1 <= columns.shape[1] <= MAX_CHANNELS
    ):
        raise EmosvError(
            f"audio must be numbers of shape (samples,) or (samples, channels), not "
            f"{samples.dtype} of shape {samples.shape}"
        )
    _require_within_limit("the audio", len(samples) / rate)
    return resample(_to_mono(columns), rate, target_rate)


class Recording:
    """An open recording, from which any stretch can be read."""

    def __init__(self, name: str, sound: soundfile.SoundFile, head: bytes) -> None:
        self.name, self._sound = name, sound
        # An MP3's length is a guess, unless a Xing or Info frame states it.
        self._exact = sound.format != "MP3" or b"Xing" in head or b"Info" in head
        self.rate: int = sound.samplerate
        self.seconds: float = sound.frames / sound.samplerate

    def span(self, start: float = 0, end: float = -1) -> tuple[float, float]:
        """A stretch in seconds by Kaldi's rules: -1 is the end, a small overshoot is clipped."""
        if max(start, end) > self.seconds + MAX_OVERSHOOT_S:
            raise EmosvError(
                f"{self.name} lasts {self.seconds:.2f} s, but a segment runs from {start} s to "
                f"{end} s. Correct the segments file"
            )
        start, end = min(start, self.seconds), self.seconds if end < 0 else min(end, self.seconds)
        _require_within_limit(self.name, end - start)
        return start, end

    def read(self, rate: int, start: float = 0, end: float = -1) -> Array:
        """Mono samples at `rate`. Only the result is ever whole in memory."""
        first, last = (round(time * self.rate) for time in self.span(start, end))
        try:
            return self._decode(first, last, rate)
        except soundfile.LibsndfileError as cause:
            raise EmosvError(f"{self.name}: {_diagnose(b'', cause.error_string)}") from None

    def _decode(self, first: int, last: int, rate: int) -> Array:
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
            block = _to_mono(self._sound.read(wanted, kind, always_2d=True))
            if len(block) < wanted and self._exact:
                raise _truncated(self.name)
            if stream:
                block = stream.resample_chunk(block, last=position + wanted == last)
            signal[filled : filled + len(block)] = block
            filled += len(block)
        return signal[:filled]


def _truncated(name: str) -> EmosvError:
    return EmosvError(f"{name} is truncated: it ends before its header says. Copy it again")


@contextmanager
def open_audio(source: str | Path) -> Iterator[Recording]:
    """Open a file. A `str` that ends in | is a command from wav.scp; a `Path` never is."""
    with ExitStack() as stack:
        file: IO[bytes]
        if isinstance(source, str) and source.endswith("|"):
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            _run(source, file)
        else:
            try:
                file = stack.enter_context(open(source, "rb", buffering=0))
            except OSError as cause:
                raise EmosvError(f"{source}: {cause.strerror}. Correct the path") from None
        file.seek(0)
        head = file.read(_HEAD_BYTES)
        file.seek(0)
        if head.startswith(b"RIFF") and (data_at := head.find(b"data\0\0\0\0")) > 0:
            file = stack.enter_context(_with_open_length(file, data_at + 4))  # it was streamed
        try:
            sound = stack.enter_context(soundfile.SoundFile(os.dup(file.fileno())))
        except soundfile.LibsndfileError as cause:
            raise EmosvError(f"{source}: {_diagnose(head, cause.error_string)}") from None
        if _is_truncated(sound, head):
            raise _truncated(str(source))
        if not sound.seekable():
            sound = stack.enter_context(soundfile.SoundFile(stack.enter_context(_decoded(sound))))
        yield Recording(str(source), sound, head)
