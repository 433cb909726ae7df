"""From the streams' vectors to the calibration's inputs.

These parts learn from speakers, so each fold of the held-out trials trains them anew.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from emosv.final.calibration import DURATION, SHARED_CHANNEL, Inputs
from emosv.final.channels import ChannelSubspace, thinned, train_bandwidth
from emosv.final.emotion import EmotionRegression
from emosv.final.subsystems import Layout, Normalisation, Subsystem
from emosv.models.regression import LogisticModel
from emosv.models.trials import TrialIndex
from emosv.models.vectors import run_means
from emosv.options import FinalOptions
from emosv.streams import AcousticStream
from emosv.systems.data import Recordings, TrainingSets, in_every_stream
from emosv.types import Array

Measures = dict[str, Array]  # by name, with a row for each recording or each speaker
TELLING_PRODUCT = 0.1  # of two sides in a channel subspace


def inverse_seconds(recordings: Recordings) -> Array:
    return 1 / (1 + recordings.seconds)


def _likeness(products: Array) -> Array:
    """It is flat for the small products that chance gives, and grows with the log of large ones."""
    return np.log1p(np.square(products.mean(0).clip(0) / TELLING_PRODUCT))


@dataclass(frozen=True)
class Ensemble:
    dimensions: dict[str, int]  # of each stream's vectors
    subsystems: dict[str, Subsystem]
    normalisations: dict[str, Normalisation]  # by subsystem
    subspaces: dict[str, ChannelSubspace]  # by stream
    bandwidth: LogisticModel | None  # on the stream `acoustics`
    emotion: EmotionRegression
    layout: Layout  # of a speaker's model

    @classmethod
    def train(
        cls,
        sets: TrainingSets,
        subsystems: Mapping[str, Subsystem],
        pretrained: Collection[str],
        emotions: Array,
        options: FinalOptions,
    ) -> Ensemble:
        subspaces = {
            name: ChannelSubspace.train(data, name in pretrained, options)
            for name, data in sets.items()
        }
        acoustics = sets.get(AcousticStream.name)
        scored = dict.fromkeys(subsystem.stream for subsystem in subsystems.values())
        labels, recordings = in_every_stream({name: sets[name] for name in scored})
        some = np.isin(labels.rows, thinned(labels).rows)
        ensemble = cls(
            {name: data.vectors.shape[1] for name, data in sets.items()},
            dict(subsystems),
            {
                name: Normalisation.train(each, sets[each.stream])
                for name, each in subsystems.items()
            },
            subspaces,
            train_bandwidth(acoustics) if acoustics else None,
            EmotionRegression.train(labels[some], recordings[some], emotions),
            Layout({}),
        )
        anyone = Recordings({name: data.vectors[:1] for name, data in sets.items()}, np.ones(1))
        shapes = {name: part.shape[1:] for name, part in ensemble._parts([anyone]).items()}
        return replace(ensemble, layout=Layout(shapes))

    @property
    def _scored(self) -> list[str]:
        return list(dict.fromkeys(subsystem.stream for subsystem in self.subsystems.values()))

    def measures(self, recordings: Recordings) -> Measures:
        """Return what is known of each recording by itself. An enrolment has their means."""
        vectors = recordings.vectors
        channels = {f"{name}_channel": self.subspaces[name](vectors[name]) for name in self._scored}
        lengths = [np.square(channel).sum(1) + 1e-6 for channel in channels.values()]
        distances = [space.domain_distance(vectors[name]) for name, space in self.subspaces.items()]
        # A plug-in's stream that no subsystem scores is a quality measure as it stands.
        others = [
            vectors[n] for n in self.subspaces if n not in (*self._scored, AcousticStream.name)
        ]
        narrow = np.zeros(len(recordings))
        if self.bandwidth:
            narrow = self.bandwidth(vectors[AcousticStream.name])
        return channels | {
            "channel_distance": np.log(lengths).mean(0),
            "domain_distances": np.column_stack(distances),
            "narrow": narrow,
            "other": np.hstack([np.empty((len(recordings), 0)), *others]),
        }

    def _parts(self, speakers: Sequence[Recordings]) -> Measures:
        counts = np.array([len(speaker) for speaker in speakers])
        measures = self.measures(Recordings.joined(speakers))
        parts = {name: subsystem.enroll(speakers) for name, subsystem in self.subsystems.items()}
        parts |= {name: run_means(rows, counts) for name, rows in measures.items()}
        return parts | {"inverse_count": 1 / counts}

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        """Return a row for each speaker."""
        return self.layout.join(self._parts(speakers))

    def domain_distances(self, models: Array, tests: Recordings, trials: TrialIndex) -> Array:
        """Return the sum of both sides' distances in each stream, as a last axis."""
        enrolled, tested = self.layout.split(models), self.measures(tests)
        return enrolled["domain_distances"][trials.model] + tested["domain_distances"][trials.test]

    def scorer(self, tests: Recordings) -> Callable[[Array, TrialIndex], Inputs]:
        """Do the work on the tests once, for any number of blocks of models."""
        scorers = {name: subsystem.scorer(tests) for name, subsystem in self.subsystems.items()}
        tested = self.measures(tests)

        def inputs(models: Array, trials: TrialIndex) -> Inputs:
            enrolled = self.layout.split(models)

            def sides(name: str) -> tuple[Array, Array]:
                return enrolled[name][trials.model], tested[name][trials.test]

            channels = (f"{name}_channel" for name in self._scored)
            products = (trials.inner_products(enrolled[name], tested[name]) for name in channels)
            measures = {
                SHARED_CHANNEL: _likeness(np.array(list(products))),
                DURATION: inverse_seconds(tests)[trials.test],
                "inverse_count": enrolled["inverse_count"][trials.model],
            }
            for side, distance, other in zip(
                ("enrolment", "test"), sides("channel_distance"), sides("other"), strict=True
            ):
                measures[f"{side}_distance"] = distance
                measures |= {f"{side}_{n}": other[..., n] for n in range(other.shape[-1])}
            enrolment_is_narrow, test_is_narrow = sides("narrow")
            scores = {
                name: self.normalisations[name](scorer(enrolled[name], trials))
                for name, scorer in scorers.items()
            }
            return Inputs(scores, 1 - (1 - enrolment_is_narrow) * (1 - test_is_narrow), measures)

        return inputs
