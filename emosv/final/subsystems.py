"""Subsystems: any back end on any stream, as `final.subsystems` chooses them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from emosv.augment.kinds import WRONG_RATE
from emosv.errors import CannotTrain, EmosvError, nearest
from emosv.options import ORIGINAL, Config
from emosv.streams import Stream, chosen_streams
from emosv.systems.base import BackEnd, Scorer
from emosv.systems.data import Recordings, TrainingSet, TrainingSets
from emosv.types import Array

NORMALISATION_ROWS, LARGEST_COSINE = 400, 0.99999


@dataclass(frozen=True)
class Subsystem:
    stream: str
    back_end: BackEnd

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        return self.back_end.enroll([speaker.vectors[self.stream] for speaker in speakers])

    def scorer(self, tests: Recordings) -> Scorer:
        return self.back_end.scorer(tests.vectors[self.stream])


@dataclass(frozen=True)
class Normalisation:
    """It puts a subsystem's scores on one scale, however much data trained its back end.

    Otherwise a calibration from the folds' back ends would not suit the last one.
    """

    of_cosines: bool  # Their arctanh spreads out those near 1.
    spread: float

    @classmethod
    def train(cls, subsystem: Subsystem, data: TrainingSet) -> Normalisation:
        """Take the deviation of scores among some clean training recordings."""
        vectors, back_end = data.vectors[data.is_original], subsystem.back_end
        vectors = vectors[:: 1 + len(vectors) // NORMALISATION_ROWS]
        scores = back_end.score(back_end.enroll(list(vectors[::2, None])), vectors[1::2])
        return cls(
            back_end.gives_cosines, float(cls(back_end.gives_cosines, 1)(scores).std() + 1e-6)
        )

    def __call__(self, scores: Array) -> Array:
        if self.of_cosines:
            scores = np.arctanh(scores.clip(-LARGEST_COSINE, LARGEST_COSINE))
        return scores / self.spread


@dataclass(frozen=True)
class Layout:
    """How the named parts of a speaker's model lie side by side in a row of float32."""

    shapes: dict[str, tuple[int, ...]]  # of one row's part of each

    def join(self, parts: Mapping[str, Array]) -> Array:
        flat = [parts[name].reshape(len(parts[name]), -1) for name in self.shapes]
        return np.hstack(flat, dtype=np.float32)

    def split(self, rows: Array) -> dict[str, Array]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        parts = zip(self.shapes.items(), np.hsplit(rows, ends[:-1]), strict=True)
        return {name: part.reshape(len(rows), *shape) for (name, shape), part in parts}


def chosen_subsystems(config: Config) -> dict[str, tuple[str, type[BackEnd]]]:
    """Return the stream and the back end of each subsystem, by its name: <stream>_<back end>."""
    streams = {name: kind for name, kind in chosen_streams(config).items() if kind.scored}
    if config.finetune.steps:  # The encoder as it was is there for the report alone.
        del streams[ORIGINAL]
    groups = {name: [name] * (name in streams) for name in (*Stream.registry, *streams)}
    groups[""] = list(streams)
    groups["pretrained"] = [name for name in streams if streams[name].pretrained]
    groups["trained"] = [name for name in streams if not streams[name].pretrained]
    chosen: dict[str, tuple[str, type[BackEnd]]] = {}
    for entry in config.final.subsystems:
        group, _, name = entry.rpartition(".")
        if group not in groups:
            hint = nearest(group, filter(None, groups))
            raise EmosvError(f"final.subsystems: no stream is called '{group}'; {hint}")
        if name == "displacement":
            raise EmosvError(f"final.subsystems: delete '{entry}', which the calibration replaces")
        back_end = BackEnd.named(name)
        chosen |= {f"{stream}_{name}": (stream, back_end) for stream in groups[group]}
    return chosen


def streams_of_final(config: Config) -> list[str]:
    """Return those that a subsystem scores, and those that serve the quality measures."""
    scored = {stream for stream, _ in chosen_subsystems(config).values()}
    return [n for n, kind in chosen_streams(config).items() if n in scored or not kind.scored]


def train_subsystem(
    stream: str, kind: type[BackEnd], data: TrainingSet, config: Config
) -> Subsystem:
    """The back end meets every kind of channel, as it will be scored in all of them."""
    try:
        return Subsystem(stream, kind.train(data.without([WRONG_RATE]), config))
    except CannotTrain as reason:
        raise CannotTrain(f"its subsystem {stream}_{kind.name} is left out: {reason}") from None


def train_subsystems(config: Config, sets: TrainingSets) -> dict[str, Subsystem]:
    return {
        name: train_subsystem(stream, kind, sets[stream], config)
        for name, (stream, kind) in chosen_subsystems(config).items()
    }
