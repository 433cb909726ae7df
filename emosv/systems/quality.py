"""Quality measures: what is known of a test or of an enrolment by itself, under these names.

of a test        log_seconds, emotion, emotion_odds, emotion_margin, surprise, distinctness,
                 attributes, augmented, out_of_domain, noisy, narrow, unfamiliar, <stream>_vector
of an enrolment  out_of_domain, inverse_count, emotion, noisy, narrow, unfamiliar, <stream>_vector
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from emosv.augment.kinds import CHANNEL_KINDS
from emosv.models.calibration import Measures
from emosv.models.vectors import run_means
from emosv.options import Config
from emosv.streams import AcousticStream, chosen_streams
from emosv.systems.channel import ChannelDetector
from emosv.systems.data import Recordings, TrainingSets, in_every_stream
from emosv.systems.domain import EnrolmentStatistics, InDomain, RecordingStatistics
from emosv.systems.emotion import AttributeRegression, EmotionClassifier
from emosv.systems.plda import MixturePlda
from emosv.types import Array

OUT_OF_DOMAIN = "out_of_domain"


@dataclass(frozen=True)
class QualityMeasures:
    emotion: EmotionClassifier
    regression: AttributeRegression
    domain: dict[str, InDomain]  # by stream; with none there is no out-of-domain score
    unscored: tuple[str, ...]  # the streams whose vectors are quality measures as they stand
    channel: ChannelDetector | None  # if training had the acoustics of some channels

    @classmethod
    def train(
        cls,
        sets: TrainingSets,
        emotions: Array,
        config: Config,
        trained: Mapping[str, MixturePlda],
    ) -> QualityMeasures:
        """`trained` has any stream's mixture that a subsystem has trained already."""
        streams = {name: kind for name, kind in chosen_streams(config).items() if name in sets}
        scored = {name: kind for name, kind in streams.items() if kind.scored}
        # Only a stream that covers the augmentations can teach what a channel does.
        teachers = [name for name in scored if scored[name].covers_augmented()] or list(scored)
        mixtures = {n: trained.get(n) or MixturePlda.train(sets[n], config) for n in teachers}
        labels, recordings = in_every_stream({name: sets[name] for name in teachers})
        classifier = EmotionClassifier.of(mixtures, emotions, recordings[labels.is_original])
        regression = AttributeRegression.train(classifier.project(recordings), labels)

        domain: dict[str, InDomain]
        if pretrained := [name for name in scored if scored[name].pretrained]:
            domain = {name: RecordingStatistics.fit(sets[name]) for name in pretrained}
        else:
            coarse = [name for name in scored if not scored[name].fine_spectra]
            domain = {name: EnrolmentStatistics.fit(sets[name]) for name in coarse}
        unscored = [name for name in streams if name not in scored]
        channel = None
        if (name := AcousticStream.name) in unscored:
            unscored.remove(name)
            if np.isin(sets[name].augmentations, CHANNEL_KINDS).any():
                channel = ChannelDetector.train(name, sets[name])
        return cls(classifier, regression, domain, tuple(unscored), channel)

    @property
    def stream_measures(self) -> dict[str, str]:
        """The measure that each unscored stream gives, with the stream's name."""
        return {f"{stream}_vector": stream for stream in self.unscored}

    def _of_either_side(self, recordings: Recordings) -> Measures:
        measures = {name: recordings.vectors[s] for name, s in self.stream_measures.items()}
        if self.channel:
            measures |= self.channel.measures(recordings.vectors[self.channel.stream])
        return measures

    def of_tests(self, tests: Recordings) -> Measures:
        projected = self.emotion.project(tests)
        measures = {"log_seconds": np.log(tests.seconds)}
        measures |= self.emotion.measures(projected) | self.regression.measures(projected)
        if self.domain:
            each = [own.of_tests(tests.vectors[stream]) for stream, own in self.domain.items()]
            measures[OUT_OF_DOMAIN] = np.mean(each, 0)
        return measures | self._of_either_side(tests)

    def of_enrolments(self, speakers: Sequence[Recordings]) -> Measures:
        """A neutral voice may sound angry to the model, and its tests are judged beside that."""
        measures, recordings = {}, Recordings.joined(speakers)
        counts = np.array([len(speaker) for speaker in speakers])
        if self.domain:
            vectors = recordings.vectors
            each = [own.of_enrolments(vectors[name], counts) for name, own in self.domain.items()]
            measures[OUT_OF_DOMAIN] = np.mean(each, 0)
        measures["inverse_count"] = 1 / counts
        averaged = {"emotion": self.emotion.posteriors(self.emotion.project(recordings))}
        averaged |= self._of_either_side(recordings)
        return measures | {name: run_means(rows, counts) for name, rows in averaged.items()}
