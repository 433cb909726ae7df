"""MP3, AAC, Opus, FLAC, the sound of a video and whatever else FFmpeg decodes, through PyAV."""

import os
from array import array
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, groupby
from typing import IO, NamedTuple

import av
import numpy as np
import soxr
from av.container import InputContainer
from av.stream import Disposition

from emosv.io.recording import Recording, damaged, require_within_limit, truncated
from emosv.types import Array

BLOCK_SAMPLES = 2**18
MAX_SHORTFALL_S = 0.25  # a header may count an encoder's delay and padding
OGG_PAGE_BYTES = 27 + 255 + 255 * 255  # at most: header, segment sizes, segments


class _Bytes:
    """A file as FFmpeg sees it: with no name to trust, and a position of its own."""

    def __init__(self, file: IO[bytes], extra_size: int = 0) -> None:
        self._descriptor, self._position = file.fileno(), 0
        self._size = os.fstat(self._descriptor).st_size + extra_size

    def read(self, size: int) -> bytes:
        data = os.pread(self._descriptor, size, self._position)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def tell(self) -> int:
        return self._position


@contextmanager
def _container(name: str, source: _Bytes) -> Iterator[InputContainer]:
    # With no protocol allowed, a playlist cannot have FFmpeg open another file or a URL.
    options = {"protocol_whitelist": "none"}
    try:
        with av.open(source, "r", container_options=options) as container:
            yield container
    except av.FFmpegError as cause:
        raise damaged(name, cause.strerror or str(cause)) from None


def _sound_track(name: str, container: InputContainer) -> av.AudioStream:
    """Return the default audio stream among those that can be decoded, or else the first."""
    streams = [
        s for s in container.streams.audio if s.codec_context and s.codec_context.sample_rate
    ]
    if not streams:
        raise damaged(name, "it holds no sound that can be decoded")
    return max(streams, key=lambda stream: Disposition.default in stream.disposition)


class _Timing(NamedTuple):
    """What a stream's packets say of it, in seconds."""

    packed: float  # the sum of their durations
    start: float
    end: float

    @property
    def length(self) -> float:
        """Durations may be missing or rounded down, and times start again in joined files."""
        return max(self.packed, self.end - self.start)


def _timings(container: InputContainer) -> list[_Timing]:
    """Return each stream's timing, which takes no decoding."""
    packed, start, end = defaultdict[int, int](int), dict[int, int](), defaultdict[int, int](int)
    for packet in container.demux():
        index, duration = packet.stream_index, packet.duration or 0
        packed[index] += duration
        if packet.pts is not None:
            start.setdefault(index, packet.pts)
            end[index] = max(end[index], packet.pts + duration)
    ticks = (float(stream.time_base or 0) for stream in container.streams)
    return [
        _Timing(packed[index] * tick, start.get(index, 0) * tick, end[index] * tick)
        for index, tick in enumerate(ticks)
    ]


def _length_is_guessed(name: str, file: IO[bytes], container: InputContainer) -> bool:
    """Where a file states no length, FFmpeg guesses one from its size, and does not say so."""
    with _container(name, _Bytes(file, extra_size=1)) as larger:
        return larger.duration != container.duration


def _ends_inside_ogg_page(file: IO[bytes]) -> bool:
    """Ogg states no length, and FFmpeg drops a last page that was cut without a word."""
    size = os.fstat(file.fileno()).st_size
    tail = os.pread(file.fileno(), OGG_PAGE_BYTES, max(0, size - OGG_PAGE_BYTES))
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _require_whole(
    name: str, file: IO[bytes], container: InputContainer, timings: list[_Timing]
) -> None:
    """FFmpeg decodes whatever is left of a cut or damaged file."""
    kind, end = container.format.name, max(max(t.length, t.end) for t in timings)
    falls_short = end + MAX_SHORTFALL_S < (container.duration or 0) / av.time_base
    if falls_short and not _length_is_guessed(name, file, container):
        raise truncated(name)
    if kind == "ogg" and _ends_inside_ogg_page(file):
        raise truncated(name)
    # These two count time in samples. In other formats, a gap may be a pause of the recorder.
    sound = timings[_sound_track(name, container).index]
    if kind in ("flac", "ogg") and (gap := sound.length - sound.packed) > MAX_SHORTFALL_S:
        raise damaged(name, f"{gap:.1f} s are missing inside it")


def _frames(container: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    for packet in container.demux(stream):
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:
            # An MP3 may have tags between its frames, as two files have when they are joined.
            if stream.codec_context.codec.canonical_name != "mp3":
                raise


def _blocks(frames: Iterable[av.AudioFrame]) -> Iterator[Array]:
    """Frames of one format as float blocks of shape (samples, channels)."""
    converter = av.AudioResampler("flt", frame_size=BLOCK_SAMPLES)
    for frame in chain(frames, [None]):
        for block in converter.resample(frame):
            yield block.to_ndarray().reshape(block.samples, -1)


class CompressedRecording(Recording):
    """Decoded from the front, since seeking is inexact. Stretches in order take one pass."""

    def __init__(self, name: str, file: IO[bytes], channel: int | None) -> None:
        with _container(name, _Bytes(file)) as container:
            stream, timings = _sound_track(name, container), _timings(container)
            _require_whole(name, file, container, timings)
            seconds = timings[stream.index].length
            super().__init__(name, stream.codec_context.sample_rate, seconds, channel)
        self._file = file
        self._decoder: Generator[Array] | None = None
        # What was decoded from the start of the last stretch on, since the next may overlap it.
        self._kept, self._kept_from, self._kept_rate = np.zeros(0, np.float32), 0, 0

    def _decode(self, rate: int) -> Generator[Array]:
        with _container(self.name, _Bytes(self._file)) as container:
            frames = _frames(container, _sound_track(self.name, container))
            # The rate and the channels may change where two files were joined.
            runs = groupby(frames, lambda f: (f.sample_rate, f.layout.name, f.format.name))
            for (source_rate, *_), run in runs:
                blocks = map(partial(self._downmix.mono, rate=source_rate), _blocks(run))
                if source_rate == rate:
                    yield from blocks
                else:
                    resampler = soxr.ResampleStream(source_rate, rate, 1)
                    yield from map(resampler.resample_chunk, blocks)
                    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)

    def _read(self, rate: int, start: float, end: float) -> Array:
        first = round(start * rate)
        count = round(end * rate) - first if end < self.seconds else None  # None: to the very end
        if not self._decoder or rate != self._kept_rate or first < self._kept_from:
            self.close()
            self._decoder = self._decode(rate)
            self._kept, self._kept_from, self._kept_rate = self._kept[:0], 0, rate
        samples, position = array("f"), self._kept_from
        for block in chain([self._kept], self._decoder):
            samples.frombytes(block[max(0, first - position) :].tobytes())
            position += len(block)
            if count is not None and position >= first + count:
                break
            require_within_limit(self.name, len(samples) / rate)  # packets may misstate it
        self._kept, self._kept_from = np.frombuffer(samples, np.float32), first
        return self._kept[:count]

    def close(self) -> None:
        if self._decoder:
            self._decoder.close()
