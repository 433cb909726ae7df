"""A packed model in use: vectors for recordings, and scores for trials among them."""

import os
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from emosv.deploy.bare_encoder import open_model
from emosv.deploy.extraction import (
    Extracted,
    Source,
    StreamExtractor,
    Take,
    source_of,
    without_copies,
)
from emosv.errors import EmosvError, UnusableAudio, nearest
from emosv.io.audio import Audio, each_recording
from emosv.models.trials import Tile, TrialIndex
from emosv.registry import load_plugins
from emosv.systems import Recordings
from emosv.systems.base import FullSystem, Scores
from emosv.threads import cores, in_threads, one_blas_thread
from emosv.types import Array

PathLike = str | os.PathLike[str]
Many = Audio | Iterable[Audio]

ENROLMENTS_AT_ONCE = 256  # their sparse codes stay in the processor's cache
MODELS_AT_ONCE, TESTS_AT_ONCE = 8192, 2560  # of a list of trials
CELLS_AT_ONCE = 2**18  # of a matrix


def progress(items: Iterable[Any], title: str, total: int | None = None) -> Iterable[Any]:
    """Show a bar on a terminal, once the work has lasted two seconds."""
    from tqdm import tqdm  # a single trial need not wait for it

    return tqdm(items, title, total, leave=False, delay=2, disable=None)


def _runs(count: int, size: int) -> list[slice]:
    return [slice(start, min(count, start + size)) for start in range(0, count, size)]


def _mention(audio: Audio) -> Hashable:
    """Return a key that is equal for two mentions of one recording."""
    if isinstance(audio, str | os.PathLike):
        return os.path.abspath(os.path.expanduser(audio))
    return id(audio)


def _skip_or_raise(error: EmosvError, skip_bad: bool) -> None:
    if not skip_bad:
        raise error
    warnings.warn(f"skipped {error}", stacklevel=1)


class Model:
    """A packed model, or a bare encoder. It may be used from several threads at once.

        model = Model("exp/cremad/default/model")
        vectors = model.embed(["a.wav", "b.wav"])
        llrs = model.score([["a1.wav", "a2.wav"], "b.wav"], ["x.wav", "y.wav", "z.wav"])

    A recording is a path, a file's bytes, an open file, a pair of samples and their rate, or
    samples with `sample_rate`. `channel` takes one channel, from 0, in place of their mix.
    `plugins` are the Python files of any streams and back ends of your own that the model uses.
    Work on many recordings uses `threads`, by default one for each core.
    `identity` names an earlier model that the folder keeps; a speakers file records its model's.
    With `cache`, an encoder's embeddings are kept on disk, and taken from there.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        plugins: Iterable[PathLike] = (),
        threads: int | None = None,
        identity: str | None = None,
        cache: bool = False,
    ) -> None:
        load_plugins(map(Path, [plugins] if isinstance(plugins, str | os.PathLike) else plugins))
        self.packed = open_model(folder, identity)
        self.threads = threads or cores()
        self.extractor = StreamExtractor(
            self.packed.manifest.features, self.packed.parameters.streams, cache
        )

    @property
    def streams(self) -> dict[str, int]:
        """The length of each stream's vector."""
        return dict(self.system.dimensions)

    @property
    def sample_rate(self) -> int:
        return self.packed.manifest.features.sample_rate

    @property
    def gives_llrs(self) -> bool:
        """A bare encoder gives cosines."""
        return self.system.gives_llrs

    @property
    def has_encoder(self) -> bool:
        return any(stream.pretrained for stream in self.packed.parameters.streams.values())

    @property
    def system(self) -> FullSystem:
        return self.packed.parameters.final

    def embed(
        self,
        recordings: Many,
        *,
        sample_rate: float | None = None,
        channel: int | None = None,
        stream: str | None = None,
        skip_bad: bool = False,
    ) -> Array:
        """Return one stream's vectors, or all scored streams' side by side: (recordings,
        dimension).

        With `skip_bad`, a recording that cannot be used gives a warning and a row of NaN.
        """
        names = self.streams_to_embed(stream)
        missing = np.full(sum(self.streams[name] for name in names), np.nan, np.float32)
        sources = (source_of(audio, sample_rate, channel) for audio in each_recording(recordings))
        total = len(recordings) if isinstance(recordings, list) else None
        rows = [
            np.concatenate([take.vectors[name][0] for name in names]) if take else missing
            for take in self._usable(sources, total, skip_bad)
        ]
        return np.array(rows, np.float32).reshape(-1, len(missing))

    def score(
        self,
        enrolments: Audio | Iterable[Any],
        tests: Many,
        *,
        sample_rate: float | None = None,
        channel: int | None = None,
        skip_bad: bool = False,
    ) -> Array:
        """Return log-likelihood ratios, or a bare encoder's cosines: (enrolments, tests).

        An enrolment is a recording or a list of them.
        With `skip_bad`, a recording that cannot be used gives a warning, and a score that is left
        with no enrolment or no test is NaN.
        """
        groups = [list(each_recording(group)) for group in each_recording(enrolments)]
        if not all(groups):
            raise EmosvError("an enrolment needs at least one recording")
        groups.append(list(each_recording(tests)))
        distinct = {_mention(audio): audio for group in groups for audio in group}
        sources = (source_of(audio, sample_rate, channel) for audio in distinct.values())
        made = dict(zip(distinct, self._usable(sources, len(distinct), skip_bad), strict=True))

        *enrolled, tested = ([_mention(audio) for audio in group] for group in groups)
        clear = {key: take for key, take in made.items() if take and not take.refusal}
        for unclear in (made[key] for keys in enrolled for key in keys if key not in clear):
            if unclear:
                _skip_or_raise(UnusableAudio(unclear.refusal), skip_bad)
        usable = ([clear[key] for key in keys if key in clear] for keys in enrolled)
        rows = {row: without_copies(takes) for row, takes in enumerate(usable) if takes}
        columns = {column: take for column, key in enumerate(tested) if (take := made[key])}
        llrs = np.full((len(enrolled), len(tested)), np.nan, np.float32)
        if rows and columns:
            matrix = self.score_matrix(list(rows.values()), Recordings.joined([*columns.values()]))
            llrs[np.ix_(list(rows), list(columns))] = matrix
        return llrs

    # What follows works on vectors. The commands and `Recognizer` are built on it.

    def streams_to_embed(self, stream: str | None) -> list[str]:
        streams = self.packed.parameters.streams
        if stream and stream not in streams:
            raise EmosvError(f"the model has no stream '{stream}'; {nearest(stream, streams)}")
        return [stream] if stream else [name for name in streams if streams[name].scored]

    def extract(self, sources: Iterable[Source], total: int | None = None) -> Iterable[Extracted]:
        """Return each recording's vectors, or why it cannot be used."""
        return progress(self.extractor.each(sources, self.threads), "recordings", total)

    def _usable(
        self, sources: Iterable[Source], total: int | None, skip_bad: bool
    ) -> Iterator[Take | None]:
        for number, made in enumerate(self.extract(sources, total), 1):
            if isinstance(made, Take):
                yield made
            else:
                _skip_or_raise(type(made)(f"recording {number}: {made}"), skip_bad)
                yield None

    @one_blas_thread
    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        """Return a row of float32 for each speaker."""
        return self.system.completed(self.system.enroll(speakers), speakers)

    @one_blas_thread
    def compare(self, models: Array, tests: Recordings, trials: TrialIndex | None = None) -> Scores:
        return self.system.score(
            models, tests, trials or TrialIndex.matrix(len(models), len(tests))
        )

    def _enroll_many(self, speakers: Sequence[Recordings]) -> Array:
        runs = (speakers[run] for run in _runs(len(speakers), ENROLMENTS_AT_ONCE))
        return np.vstack(list(in_threads(self.enroll, runs, self.threads)))

    def score_matrix(self, speakers: Sequence[Recordings], tests: Recordings) -> Array:
        models, runs = (
            self._enroll_many(speakers),
            _runs(len(tests), max(64, CELLS_AT_ONCE // len(speakers))),
        )

        def score(run: slice) -> Array:
            return self.compare(models, tests[run]).values.astype(np.float32)

        return np.hstack(list(progress(in_threads(score, runs, self.threads), "scores", len(runs))))

    def score_list(
        self, speakers: Sequence[Recordings], tests: Recordings, trials: TrialIndex
    ) -> Array:
        """Score the listed trials alone. Only a block of the speakers' models is held at a time."""
        llrs = np.empty(trials.shape, np.float32)

        def tiles() -> Iterator[tuple[Tile, Array, Tile]]:
            for block in trials.tiles_of_models(MODELS_AT_ONCE):
                models = self._enroll_many([speakers[number] for number in block.models])
                for tile in block.trials.tiles_of_tests(TESTS_AT_ONCE):
                    yield block, models, tile

        def score(work: tuple[Tile, Array, Tile]) -> None:
            block, models, tile = work
            tested = tests[block.tests[tile.tests]]
            scores = self.compare(models[tile.models], tested, tile.trials.to_score())
            llrs[block.rows[tile.rows]] = tile.trials.listed(scores.values)

        for _ in progress(in_threads(score, tiles(), self.threads), "blocks of trials"):
            pass
        return llrs
