"""Audio from files, Kaldi's piped commands and Python objects, as mono float32 at one rate."""

import io
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from numbers import Number, Real
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from emosv.errors import EmosvError
from emosv.io.recording import Downmix, Recording, require_within_limit, resample
from emosv.io.uncompressed import open_uncompressed
from emosv.types import Array

__all__ = ["Audio", "Recording", "Signal", "each_recording", "load_audio", "open_audio", "resample"]

MIN_RATE, MAX_CHANNELS = 1000, 64  # of an array; beyond them it is in kHz, or transposed
_HEAD_BYTES = 4096

Samples = Array | Sequence[float]
Audio = str | os.PathLike[str] | bytes | IO[bytes] | Samples | tuple[Samples, float]


class Signal(NamedTuple):
    samples: Array
    name: str  # for messages


def _run(command: str, output: IO[bytes]) -> None:
    """Any program of the pipe may fail it, but for one that the next stopped reading from."""
    script = f"""trap 'echo " ${{PIPESTATUS[*]}}" >&2' EXIT; {command.removesuffix("|")}"""
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.PIPE,
        check=False,
    )
    log = result.stderr.decode(errors="replace")
    # FFmpeg and Python do not die of SIGPIPE, but complain. The last status is the reader's.
    complained = "Broken pipe" in log and log.endswith(" 0\n")
    if result.returncode not in (0, 128 + signal.SIGPIPE) and not complained:
        message = log.rstrip().rpartition("\n")[0].strip()[-2000:]
        raise EmosvError(f"'{command}' ended with status {result.returncode}: {message}")


def _copied(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Return the rest of a stream as a file, in which decoders can seek."""
    copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy


def _recording(name: str, file: IO[bytes], channel: int | None, stack: ExitStack) -> Recording:
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if head.startswith(b"version https://git-lfs"):
        raise EmosvError(
            f"{name} is a Git LFS pointer, not audio. Install Git LFS and run `git lfs pull`"
        )
    if head.startswith(b"NIST") and b"shorten" in head:
        raise EmosvError(
            f"{name} is shorten-coded SPHERE. Convert it, or list `sph2pipe -f wav FILE |` in "
            "wav.scp"
        )
    if recording := open_uncompressed(name, file, head, channel, stack):
        return recording
    from emosv.io.compressed import CompressedRecording  # FFmpeg is slow to load

    return stack.enter_context(closing(CompressedRecording(name, file, channel)))


@contextmanager
def open_audio(source: str | Path, channel: int | None = None) -> Iterator[Recording]:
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
            if not file.seekable():
                file = _copied(file, stack)
        yield _recording(str(source), file, channel, stack)


def _used_bits(samples: Array) -> int | None:
    """Python's integers, and sums and casts in numpy, put 16-bit samples into a wider type."""
    if samples.dtype.kind != "i" or samples.itemsize <= 2:
        return None
    peak = max(-int(samples.min(initial=0)), int(samples.max(initial=0)))
    return next((bits for bits in (16, 32) if peak <= 2 ** (bits - 1)), None)


def _from_samples(given: Any, sample_rate: float | None, rate: int, channel: int | None) -> Array:
    try:
        samples = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as cause:
        raise EmosvError(f"the audio is not one array of samples: {cause}") from None
    if samples.dtype.kind not in "iuf" or not samples.ndim:
        raise EmosvError(
            "audio must be a path, bytes, an open file or an array of numbers, not this "
            f"{type(given).__name__}"
        )
    columns = samples[:, None] if samples.ndim == 1 else samples
    if columns.ndim != 2 or not 1 <= columns.shape[1] <= MAX_CHANNELS:
        raise EmosvError(
            f"audio must have the shape (samples,) or (samples, channels), not {samples.shape}"
        )
    if not isinstance(sample_rate, Real) or not MIN_RATE <= sample_rate < np.inf:
        raise EmosvError(f"audio given as samples needs its sample_rate in Hz, not {sample_rate!r}")
    require_within_limit("the audio", len(samples) / sample_rate)
    downmix = Downmix("the audio", channel)
    mono = downmix.mono(columns, sample_rate, _used_bits(samples))
    downmix.require_same_speech()
    return resample(mono, sample_rate, rate)


def _from_file(file: IO[bytes], rate: int, channel: int | None) -> Signal:
    """Read a whole open file, wherever it was left. A stream is read from where it stands."""
    name = path if isinstance(path := getattr(file, "name", None), str) else "the audio"
    if isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
        raise EmosvError(f"{name} must be open, and for reading bytes: open(path, 'rb')")
    if getattr(file, "seekable", bool)():
        file.seek(0)
    with ExitStack() as stack:
        return Signal(_recording(name, _copied(file, stack), channel, stack).read(rate), name)


def _as_pair(audio: object) -> tuple[Any, Any] | None:
    """Samples and rate, from soundfile.read's pair, or from scipy's, which has the rate first."""
    if isinstance(audio, tuple | list) and len(audio) == 2:
        for samples, rate in (audio, audio[::-1]):
            if isinstance(rate, Real) and not isinstance(samples, Number | str | os.PathLike):
                return samples, rate
    return None


def load_audio(
    audio: Audio, rate: int, sample_rate: float | None = None, channel: int | None = None
) -> Signal:
    """Return one recording at `rate`, in any form that the Python API takes.

    That is a path, a file's bytes, an open file, samples with their `sample_rate`, or a pair of
    samples and their rate. A path is never a command. Without a `channel`, counted from 0, the
    channels are mixed, unless they hold different speech.
    """
    if isinstance(audio, str | os.PathLike):
        with open_audio(Path(os.path.expanduser(audio)), channel) as recording:
            return Signal(recording.read(rate), recording.name)
    if isinstance(audio, bytes | bytearray | memoryview):
        return _from_file(io.BytesIO(audio), rate, channel)
    if hasattr(audio, "read"):
        return _from_file(audio, rate, channel)  # type: ignore[arg-type]
    samples, sample_rate = _as_pair(audio) or (audio, sample_rate)
    return Signal(_from_samples(samples, sample_rate, rate, channel), "the audio")


def _is_one_recording(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return bool(item) and (isinstance(item[0], Number) or _as_pair(item) is not None)
    if isinstance(item, np.ndarray):
        return item.dtype.kind not in "OU"  # which hold paths, as a data frame's column does
    is_file = isinstance(item, str | bytes | bytearray | memoryview) or hasattr(item, "read")
    return is_file or hasattr(item, "__dlpack__") or not isinstance(item, Iterable)


def each_recording(*items: Audio | Iterable[Audio]) -> Iterator[Audio]:
    """Yield the recordings among the arguments.

    Each holds one, or a list, tuple or generator of them.
    """
    for item in items:
        yield from [item] if _is_one_recording(item) else item  # type: ignore[misc]
