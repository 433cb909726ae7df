"""From audio to the vectors of a packed model's streams."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from emosv.errors import EmosvError, UnusableAudio
from emosv.frontend.features import find_speech, peak_of, speech_features
from emosv.frontend.fingerprint import fingerprint, is_original
from emosv.io.audio import Audio, Signal, load_audio
from emosv.options import FeatureOptions
from emosv.streams import Stream, Waveform
from emosv.systems import Recordings
from emosv.threads import in_threads, one_blas_thread
from emosv.types import Array

BATCH_RECORDINGS, BATCH_FRAMES = 32, 20_000  # at most
NOT_CLEAR = (
    "it is too noisy, or not clearly speech. Record a whole sentence in a calm voice, close to the "
    "microphone"
)

Source = Callable[[int], Signal]  # reads one recording at the rate that it is given


@dataclass(frozen=True)
class Take(Recordings):
    """One recording."""

    fingerprint: Array
    refusal: str  # why it may be tested and not enrolled, if so

    def for_enrolment(self) -> Take:
        if self.refusal:
            raise UnusableAudio(self.refusal)
        return self


Extracted = Take | EmosvError  # or why it cannot be used


def without_copies(takes: Sequence[Take]) -> Recordings:
    """A quieter or re-encoded copy of a recording is no second take. The first one stays."""
    is_kept = is_original(np.array([take.fingerprint for take in takes]))
    return Recordings.joined(list(itertools.compress(takes, is_kept)))


def source_of(audio: Audio, sample_rate: float | None = None, channel: int | None = None) -> Source:
    return partial(load_audio, audio, sample_rate=sample_rate, channel=channel)


def pooled(sources: Sequence[Source], rate: int) -> Signal:
    """Several clips as one recording, each at the same level, and with no copy among them."""
    signals = [source(rate) for source in sources]
    if not signals:
        raise EmosvError("there is no recording to verify")
    if len(signals) == 1:
        return signals[0]
    clips = []
    for samples, name in signals:
        try:
            peak_of(samples)
            clips.append((centred := samples - samples.mean()) / np.float32(peak_of(centred)))
        except UnusableAudio as cause:
            raise UnusableAudio(f"{name} is refused: {cause}") from None
    is_kept = is_original(np.array([fingerprint(clip, rate) for clip in clips]))
    return Signal(np.concatenate(list(itertools.compress(clips, is_kept))), "the pooled audio")


def already_read(result: Signal | EmosvError, _rate: int) -> Signal:
    """With its first argument bound, the source of a signal or of a failure to read one."""
    if isinstance(result, EmosvError):
        raise EmosvError(str(result))
    return result


@dataclass(frozen=True)
class _Analysed:
    """All that is kept of a recording once its signal is gone."""

    frames: Array
    seconds: float
    vectors: dict[str, Array]  # of the streams that read the signal
    fingerprint: Array
    refusal: str


class StreamExtractor:
    """The recipe's own front end and streams. It may be called from several threads at once."""

    def __init__(
        self, features: FeatureOptions, streams: Mapping[str, Stream], cache: bool
    ) -> None:
        self._features, self._streams = features, streams
        self._extract = {
            name: (stream.open_cached if cache else stream.open)()
            for name, stream in streams.items()
        }

    def _analyse(self, source: Source, require_speech: bool = True) -> _Analysed:
        signal, name = source(rate := self._features.sample_rate)
        try:
            samples, is_kept, is_clear = find_speech(
                signal, self._features, required=require_speech
            )
            speech = speech_features(samples, self._features)
            vectors = {
                stream: extract([Waveform(samples, rate)])[0]
                for stream, extract in self._extract.items()
                if self._streams[stream].reads == "signal"
            }
        except UnusableAudio as cause:
            raise UnusableAudio(f"{name} is refused: {cause}") from None
        refusal = "" if is_clear else f"{name} is refused for enrolment: {NOT_CLEAR}"
        return _Analysed(
            speech.frames, speech.seconds, vectors, fingerprint(signal, rate, is_kept), refusal
        )

    def _finish(self, batch: Sequence[_Analysed]) -> list[Take]:
        vectors = {}
        for name, extract in self._extract.items():
            if self._streams[name].reads == "frames":
                vectors[name] = np.asarray(extract([clip.frames for clip in batch]), np.float32)
            else:
                vectors[name] = np.array([clip.vectors[name] for clip in batch], np.float32)
        made = Recordings(vectors, np.array([clip.seconds for clip in batch], np.float32))
        rows = (made[row : row + 1] for row in range(len(batch)))
        pairs = zip(rows, batch, strict=True)
        return [
            Take(row.vectors, row.seconds, clip.fingerprint, clip.refusal) for row, clip in pairs
        ]

    @one_blas_thread
    def one(self, source: Source) -> Take:
        """In the caller's thread. The same audio gives the same bits."""
        return self._finish([self._analyse(source)])[0]

    def batch(self, sources: Sequence[Source], require_speech: bool = True) -> list[Extracted]:
        """In the caller's thread. A corpus's labels vouch for its speech, so none is required."""
        results, waiting = dict[int, Extracted](), dict[int, _Analysed]()
        for number, source in enumerate(sources, 1):
            try:
                waiting[number] = self._analyse(source, require_speech)
            except EmosvError as error:
                results[number] = error.with_traceback(None)  # which would keep the signal
            frames = sum(len(clip.frames) for clip in waiting.values())
            if waiting and (number == len(sources) or frames > BATCH_FRAMES):
                results |= zip(waiting, self._finish(list(waiting.values())), strict=True)
                waiting.clear()
        return [results[number] for number in sorted(results)]

    def each(self, sources: Iterable[Source], threads: int) -> Iterator[Extracted]:
        """In order. Batches start small, so that a few long recordings still fill the threads."""
        rest = iter(sources)
        sizes = (min(BATCH_RECORDINGS, 1 + count // threads) for count in itertools.count())
        batches = itertools.takewhile(bool, (list(itertools.islice(rest, size)) for size in sizes))
        for results in in_threads(self.batch, batches, threads):
            yield from results
