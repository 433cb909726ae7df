"""Training `final`, for stage 7 and for `emosv calibrate`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from emosv.errors import CannotTrain
from emosv.final.calibration import Calibration
from emosv.final.ensemble import Ensemble
from emosv.final.held_out import SHARED, HeldOut, score_trials
from emosv.final.reliability import Reliability
from emosv.final.subsystems import Subsystem
from emosv.final.system import Final
from emosv.options import Config
from emosv.systems.data import MIN_UTTERANCES, TrainingSet, TrainingSets, fullest, in_every_stream
from emosv.types import Array

GROUP_SPEAKERS, GROUPS = 10, 4  # A fold's trials lie within at most so many groups of neighbours.


def fit_calibration(trials: HeldOut, config: Config) -> Calibration:
    options, speakers = config.final, len(np.unique(trials.labels["speaker"]))
    return Calibration.fit(
        trials.inputs,
        trials.is_target,
        trials.weights(options),
        has_shared_channels=bool((trials.labels["condition"] == SHARED).any()),
        speakers=speakers,
        options=options,
    )


def _groups(labels: TrainingSet, speakers: Array) -> list[Array]:
    """Return groups of neighbours, and prefer those who went through the most shared channels."""
    groups = np.array_split(speakers, max(1, round(len(speakers) / GROUP_SPEAKERS)))
    in_channels = np.bincount(labels.speakers, labels.channels > 0)
    return sorted(groups, key=lambda group: -in_channels[group].sum())[:GROUPS]


@dataclass(frozen=True)
class FinalTraining:
    sets: TrainingSets
    pretrained: Collection[str]  # streams
    train_subsystems: Callable[[TrainingSets], Mapping[str, Subsystem]]
    config: Config

    @property
    def folds(self) -> list[Array]:
        """Return each fold's speakers, who are contiguous in order of name.

        Neighbours share a corpus and often a session, so these trials are like those of new
        speakers in a new place. In folds that are dealt out in turn, impostors are too easy.
        """
        speakers = np.unique(fullest(self.sets).speakers)
        if (count := min(self.config.final.folds, len(speakers) // 2)) < 2:
            raise CannotTrain("it needs four training speakers or more")
        return np.array_split(speakers, count)

    def _ensemble(self, sets: TrainingSets) -> Ensemble:
        emotions = np.array(fullest(self.sets).emotion_classes(MIN_UTTERANCES)[0])
        subsystems = self.train_subsystems(sets)
        return Ensemble.train(sets, subsystems, self.pretrained, emotions, self.config.final)

    def hold_out(self, fold: int) -> list[HeldOut]:
        """Return one fold's trials, as scored by an ensemble that never met its speakers."""
        speakers, sets = self.folds[fold], self.sets.items()
        ensemble = self._ensemble({n: data[~np.isin(data.speakers, speakers)] for n, data in sets})
        rng, blocks = np.random.default_rng([self.config.seed, fold]), list[HeldOut]()
        for group in _groups(fullest(self.sets), speakers):
            tested = {
                n: data[np.isin(data.speakers, group) & (data.speeds == 1)] for n, data in sets
            }
            blocks += score_trials(ensemble, *in_every_stream(tested), rng)
        return blocks

    def final(self, blocks: Sequence[HeldOut]) -> Final:
        kinds = {kind for b in blocks for kind in b.is_target[b.labels["is_original"]].tolist()}
        if len(kinds) < 2:
            raise CannotTrain("it needs training speakers with a neutral utterance and another one")
        ensemble, trials = self._ensemble(self.sets), HeldOut.joined(blocks)
        calibration = fit_calibration(trials, self.config)
        llrs, emotions = calibration(trials.inputs), ensemble.emotion.emotions
        return Final(ensemble, calibration, Reliability.fit(trials, llrs, emotions, self.config))
