"""The parts of `final` that are trained on speakers, and so are trained again for each fold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from emosv.errors import CannotTrain
from emosv.models.calibration import Evidence, Measures
from emosv.models.trials import TrialIndex
from emosv.options import Config
from emosv.streams import chosen_streams
from emosv.systems.base import Scorer
from emosv.systems.data import Recordings, TrainingSets
from emosv.systems.plda import AasrPlda, MixturePlda
from emosv.systems.quality import QualityMeasures
from emosv.systems.subsystems import Subsystem, chosen_subsystems
from emosv.systems.tnorm import AdaptiveTNorm, cohort_score
from emosv.types import Array


@dataclass(frozen=True)
class Layout:
    """How some named arrays lie side by side in rows of float32."""

    shapes: dict[str, tuple[int, ...]]  # of one row's part of each

    def join(self, parts: Mapping[str, Array]) -> Array:
        flat = [parts[name].reshape(len(parts[name]), -1) for name in self.shapes]
        return np.hstack(flat, dtype=np.float32)

    def split(self, rows: Array) -> dict[str, Array]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        parts = zip(self.shapes.items(), np.hsplit(rows, ends[:-1]), strict=True)
        return {name: part.reshape(len(rows), *shape) for (name, shape), part in parts}


@dataclass(frozen=True)
class Ensemble:
    """From the streams' vectors to named scores and quality measures."""

    dimensions: dict[str, int]  # of each stream's vectors
    subsystems: dict[str, Subsystem]
    t_norms: dict[str, AdaptiveTNorm]  # by subsystem
    quality: QualityMeasures
    layout: Layout  # of a speaker's model: each subsystem's, and the enrolment's quality measures

    @classmethod
    def train(cls, sets: TrainingSets, emotions: Array, config: Config) -> Ensemble:
        subsystems, t_norms, mixtures = {}, {}, {}
        streams = chosen_streams(config)
        for name, (stream, kind) in chosen_subsystems(config).items():
            try:
                back_end = kind.train(sets[stream].without(streams[stream].untrained_for), config)
            except CannotTrain as reason:
                raise CannotTrain(f"its subsystem {name} is left out: {reason}") from None
            subsystems[name] = Subsystem(stream, back_end)
            if kind.normalised:
                t_norms[name] = AdaptiveTNorm.train(back_end, sets[stream], config)
            if isinstance(back_end, MixturePlda) and kind in (MixturePlda, AasrPlda):
                mixtures[stream] = MixturePlda(back_end.project, back_end.emotions, back_end.plda)
        dimensions = {stream: data.vectors.shape[1] for stream, data in sets.items()}
        quality = QualityMeasures.train(sets, emotions, config, mixtures)
        anyone = Recordings({stream: d.vectors[:1] for stream, d in sets.items()}, np.ones(1))
        return cls(dimensions, subsystems, t_norms, quality, Layout({})).laid_out(anyone)

    def laid_out(self, anyone: Recordings) -> Ensemble:
        """With the layout that its parts need, as one enrolment shows it."""
        shapes = {name: part.shape[1:] for name, part in self._parts([anyone]).items()}
        return replace(self, layout=Layout(shapes))

    def _parts(self, speakers: Sequence[Recordings]) -> dict[str, Array]:
        models = {name: subsystem.enroll(speakers) for name, subsystem in self.subsystems.items()}
        return models | self.quality.of_enrolments(speakers)

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        """A row for each speaker."""
        return self.layout.join(self._parts(speakers))

    def examine(self, tests: Recordings) -> Examined:
        scorers = {name: subsystem.scorer(tests) for name, subsystem in self.subsystems.items()}
        means = {name: own.mean(scorers[name], len(tests)) for name, own in self.t_norms.items()}
        return Examined(self.layout, len(tests), scorers, means, self.quality.of_tests(tests))

    def evidence(
        self, models: Array, tests: Recordings, trials: TrialIndex | None = None
    ) -> Evidence:
        """Of the listed trials, or of every model against every test."""
        return self.examine(tests).evidence(models, trials)


@dataclass(frozen=True)
class Examined:
    """Some tests, ready to meet any number of blocks of models."""

    layout: Layout
    count: int
    scorers: dict[str, Scorer]  # by subsystem
    cohort_means: dict[str, Array]
    quality: Measures

    def evidence(self, models: Array, trials: TrialIndex | None = None) -> Evidence:
        trials = trials or TrialIndex.matrix(len(models), self.count)
        parts, scores = self.layout.split(models), {}
        for name, scorer in self.scorers.items():
            scores[name] = scorer(parts.pop(name), trials)
            if name in self.cohort_means:
                scores[cohort_score(name)] = self.cohort_means[name][trials.test]
        return Evidence(trials, scores, self.quality, parts)
