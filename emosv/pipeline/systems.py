"""Each kind of system, loaded from its folder and fed from an experiment's archives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from emosv.errors import EmosvError
from emosv.final.encoder_cosine import STREAM, EncoderCosine
from emosv.formats import schema  # noqa: F401  It registers the systems of stored models.
from emosv.io.archives import Index, load, read_scp
from emosv.io.arrays import load_model
from emosv.io.data import Utterance
from emosv.io.tables import read_numbers
from emosv.models.trials import TrialIndex
from emosv.models.ubm import Ubm
from emosv.options import Config
from emosv.pipeline.choices import chosen_systems
from emosv.pipeline.streams import streams_in
from emosv.pipeline.training import find_model, left_out_in, system_name
from emosv.registry import load_plugins
from emosv.streams import standalone_streams
from emosv.systems import BackEnd, Recordings, System
from emosv.systems.base import FullSystem
from emosv.systems.cosine import PlainCosine
from emosv.systems.gmm_ubm import GmmUbm
from emosv.types import Array

ASNORM = "_asnorm"  # follows the name of the system whose scores it normalises


@dataclass(frozen=True)
class Inputs:
    """Some utterances: where their frames and vectors lie, and their seconds of speech."""

    keys: Sequence[str]
    feats: Index
    streams: dict[str, Index]
    seconds: dict[str, float]

    @classmethod
    def of_part(cls, feats: Path, folders: Sequence[Path], part: str) -> Inputs:
        streams = {name: read_scp(scp) for name, scp in streams_in(folders, part).items()}
        seconds = read_numbers(feats / part / "utt2speech")
        return cls(list(seconds), read_scp(feats / part / "feats.scp"), streams, seconds)

    def select(self, keys: Sequence[str]) -> Inputs:
        streams = {name: {key: index[key] for key in keys} for name, index in self.streams.items()}
        feats = {key: self.feats[key] for key in keys}
        return Inputs(keys, feats, streams, {key: self.seconds[key] for key in keys})

    def usable(self, utterances: Iterable[Utterance]) -> Inputs:
        """Select those that the front end did not skip."""
        return self.select([u.id for u in utterances if u.id in self.seconds])

    def frames(self) -> list[Array]:
        return list(load(self.feats[key] for key in self.keys))

    def vectors(self, stream: str) -> Array:
        if stream not in self.streams:
            raise EmosvError(f"none of the folders given holds the stream {stream}; see stage 5")
        return np.stack(list(load(self.streams[stream][key] for key in self.keys)))

    def recordings(self, streams: Iterable[str]) -> Recordings:
        vectors = {stream: self.vectors(stream) for stream in streams}
        return Recordings(vectors, np.array([self.seconds[key] for key in self.keys]))


@dataclass(frozen=True)
class Output:
    scores: Array  # in the trials' shape
    parts: dict[str, Array] = field(default_factory=dict)  # the scores on the way there, by name
    tables: dict[str, list[str]] = field(default_factory=dict)  # a value for each test, by name


class Scorer(Protocol):
    def __call__(self, speakers: Sequence[Inputs], tests: Inputs, trials: TrialIndex) -> Output: ...


@dataclass(frozen=True)
class VectorScorer:
    stream: str
    system: BackEnd

    def __call__(self, speakers: Sequence[Inputs], tests: Inputs, trials: TrialIndex) -> Output:
        models = self.system.enroll([each.vectors(self.stream) for each in speakers])
        if trials.is_matrix:
            return Output(self.system.score(models, tests.vectors(self.stream)))
        return Output(self.system.score_list(models, tests.vectors(self.stream), trials))


@dataclass(frozen=True)
class FrameScorer:
    system: GmmUbm

    def __call__(self, speakers: Sequence[Inputs], tests: Inputs, trials: TrialIndex) -> Output:
        models, frames = self.system.enroll(each.frames() for each in speakers), tests.frames()
        if trials.is_matrix:
            return Output(self.system.score(models, frames))
        scores = np.empty(trials.shape)
        for test, rows in TrialIndex(trials.test, trials.model).by_model():  # that is, by test
            scores[rows] = self.system.score(models[trials.model[rows]], frames[test])[:, 0]
        return Output(scores)


def _lines(values: Array) -> list[str]:
    if values.dtype.kind == "U":
        return values.tolist()
    rows = values.reshape(len(values), -1).tolist()
    return [" ".join(f"{value:.6f}" for value in row) for row in rows]


@dataclass(frozen=True)
class FullSystemScorer:
    system: FullSystem

    def __call__(self, speakers: Sequence[Inputs], tests: Inputs, trials: TrialIndex) -> Output:
        system = self.system
        enrolled = [speaker.recordings(system.dimensions) for speaker in speakers]
        models = system.completed(system.enroll(enrolled), enrolled)
        scores = system.score(models, tests.recordings(system.dimensions), trials)
        tables = {name: _lines(values) for name, values in scores.tables().items()}
        return Output(scores.values, scores.parts, tables)


@dataclass(frozen=True)
class Trained:
    """One row of the results: a system, its model, and its stream if it has only one."""

    name: str
    system_name: str  # not the class, which a cluster's worker may have yet to load
    model: Path
    stream: str = ""

    @property
    def system(self) -> type[System]:
        return System.named(self.system_name)

    @property
    def asnorm_name(self) -> str:
        return self.name + ASNORM

    def has_asnorm(self, config: Config) -> bool:
        return self.system_name in config.asnorm

    def back_end(self, config: Config) -> BackEnd:
        """Of a system that `is_back_end`."""
        load_plugins(config.plugin_files)
        return PlainCosine() if self.system is EncoderCosine else load_model(self.model, BackEnd)

    def scorer(self, config: Config) -> Scorer:
        load_plugins(config.plugin_files)
        match self.system.inputs:
            case "vectors":
                return VectorScorer(self.stream, self.back_end(config))
            case "frames":
                return FrameScorer(GmmUbm(load_model(self.model, Ubm).gmm, config.gmm_ubm))
            case "streams":
                return FullSystemScorer(load_model(self.model, FullSystem))


def is_back_end(system: type[System]) -> bool:
    """A bare encoder's whole system is the back end `plain_cosine`."""
    return issubclass(system, BackEnd | EncoderCosine)


def _rows(config: Config) -> list[tuple[str, str, str]]:
    """The name, system and stream of each row: those on the frames, those on each stream in turn,
    and last those on all of the streams."""
    systems = chosen_systems(config)

    def taking(inputs: str) -> list[str]:
        return [name for name, kind in systems.items() if kind.inputs == inputs]

    rows = [(name, name, "") for name in taking("frames")]
    for stream in standalone_streams(config):
        rows += [(system_name(stream, name), name, stream) for name in taking("vectors")]
    return rows + [(name, name, STREAM * is_back_end(systems[name])) for name in taking("streams")]


def trained_systems(config: Config, folders: Sequence[Path]) -> list[Trained]:
    """Every system that training did not leave out."""

    def model(name: str, system: str) -> Path:
        if System.named(system).inputs == "frames":
            path = next((f / "ubm.npz" for f in folders if (f / "ubm.npz").exists()), None)
        else:
            path = find_model(folders, name)
        if path is None:
            raise EmosvError(f"none of the folders given holds the model of {name}")
        return path

    left_out = left_out_in(folders)
    return [
        Trained(name, system, model(name, system), stream)
        for name, system, stream in _rows(config)
        if name not in left_out
    ]
