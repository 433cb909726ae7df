"""Trials among speakers whom the ensemble was not trained on: clean, and through channels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from emosv.augment.kinds import WRONG_RATE
from emosv.final.calibration import Inputs
from emosv.final.ensemble import Ensemble, Measures
from emosv.models.trials import TrialIndex
from emosv.options import FinalOptions
from emosv.systems.data import Recordings, TrainingSet
from emosv.types import Array

ENROLMENT_SIZES = (1, 3, 6)
MAX_TESTS = 4000  # among one group of speakers; more would only cost time
IMPOSTORS = 2  # for each test, on average, of each kind that is sampled
CLEAN, SHARED, MISMATCHED = range(3)  # how a trial's two channels are related


def _stacked(tables: Sequence[Measures]) -> Measures:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


@dataclass(frozen=True)
class HeldOut:
    """A list of trials. Every array has a row for each."""

    inputs: Inputs
    labels: Measures  # as `score_trials` names them

    @property
    def is_target(self) -> Array:
        return self.labels["is_target"]

    @classmethod
    def joined(cls, blocks: Sequence[HeldOut]) -> HeldOut:
        inputs = Inputs(
            _stacked([block.inputs.scores for block in blocks]),
            np.concatenate([block.inputs.narrow for block in blocks]),
            _stacked([block.inputs.measures for block in blocks]),
        )
        return cls(inputs, _stacked([block.labels for block in blocks]))

    def weights(self, options: FinalOptions) -> Array:
        """Each condition has its share. Within it, targets and nontargets weigh alike, and so
        does every speaker, however much they said."""
        shared, mismatched = options.shared_share, options.mismatch_share
        condition = self.labels["condition"]
        cell = 2 * condition + self.is_target
        speaker_cell = 6 * self.labels["speaker"] + cell
        weights = 1 / np.bincount(speaker_cell)[speaker_cell]
        weights /= np.bincount(cell, weights)[cell]
        weights *= np.array([1 - shared - mismatched, shared, mismatched])[condition]
        return weights / np.bincount(self.is_target, weights)[self.is_target.astype(int)] / 2


def _texts(data: TrainingSet) -> Array:
    """Return numbers that an enrolment and its test must not share: of the text or else, if the
    speaker has only one, of the utterance."""
    spoken = np.unique(np.column_stack([data.speakers, data.texts]), axis=0)[:, 0]
    has_others = (np.bincount(spoken)[data.speakers] > 1) & (data.texts >= 0)
    return np.where(has_others, data.texts, data.texts.max() + 1 + data.utterances)


def _enrolments(data: TrainingSet, rng: np.random.Generator) -> Iterator[Array]:
    """Yield each speaker's neutral rows: clean on either half of the texts, and in each channel."""
    neutral, half = data.neutral, _texts(data) % 2
    for speaker in np.unique(data.speakers):
        takes = rng.permutation(np.flatnonzero(neutral & (data.speakers == speaker)))
        clean, channels = takes[~data.augmented[takes]], data.channels[takes]
        for rows in (clean[half[clean] == 0], clean[half[clean] == 1]):
            yield from (rows[:size] for size in ENROLMENT_SIZES if len(rows))
        for channel in np.unique(channels[channels > 0]):
            yield takes[channels == channel][: rng.integers(1, 5)]


def _tests(data: TrainingSet, rng: np.random.Generator) -> Array:
    """The speakers take turns, so that the limit cuts those who said most."""
    order = rng.permutation(len(data.rows))
    order = order[np.argsort(data.speakers[order], kind="stable")]
    turn = np.arange(len(order)) - np.searchsorted(data.speakers[order], data.speakers[order])
    return order[np.argsort(turn, kind="stable")][:MAX_TESTS]


def _draw(
    data: TrainingSet, enrolments: list[Array], tests: Array, rng: np.random.Generator
) -> tuple[TrialIndex, Array]:
    """Return all trials that share a channel and a sample of the others, with their conditions."""
    first, texts = np.array([rows[0] for rows in enrolments])[:, None], _texts(data)
    is_target = data.speakers[first] == data.speakers[tests]
    is_shared = (data.channels[first] == data.channels[tests]) & (data.channels[first] > 0)
    is_clean = ~(data.in_channel[first] | data.in_channel[tests])
    allowed = np.array([~np.isin(texts[tests], texts[rows]) for rows in enrolments])
    # At a wrong rate, a voice is another's to any recording but those of the same channel.
    is_misread = data.augmentations == WRONG_RATE
    allowed &= is_shared | ~(is_misread[first] | is_misread[tests])
    drawn = allowed & (is_shared | is_clean & is_target)
    has_clean_enrolment = ~data.in_channel[first]
    for kind, count in (
        (is_clean & ~is_target, 4 * IMPOSTORS),
        (has_clean_enrolment & ~is_clean & ~is_target, IMPOSTORS),
        (has_clean_enrolment & ~is_clean & is_target, IMPOSTORS),
        (~has_clean_enrolment & ~is_shared & ~is_target, IMPOSTORS / 4),
        (~has_clean_enrolment & ~is_shared & is_target, IMPOSTORS / 4),
    ):
        candidates = kind & allowed
        drawn |= candidates & (rng.random(candidates.shape) * candidates.sum(0) < count)
    conditions = np.select([is_clean, is_shared], [CLEAN, SHARED], MISMATCHED)
    return TrialIndex(*np.nonzero(drawn)), conditions[drawn]


def score_trials(
    ensemble: Ensemble, data: TrainingSet, recordings: Recordings, rng: np.random.Generator
) -> Iterator[HeldOut]:
    """Yield one block of trials, or none if the speakers have too little to enrol and test on."""
    if not (enrolments := list(_enrolments(data, rng))):
        return
    trials, conditions = _draw(data, enrolments, tests := _tests(data, rng), rng)
    if not len(conditions):
        return
    models, tested = ensemble.enroll([recordings[rows] for rows in enrolments]), recordings[tests]
    enrolment, test = np.array([rows[0] for rows in enrolments])[trials.model], tests[trials.test]
    labels = {
        "is_target": data.speakers[enrolment] == data.speakers[test],
        "condition": conditions,
        "speaker": data.speakers[test],
        "emotion": data.emotions[test],
        "emotion_scores": ensemble.emotion.scores(tested)[trials.test],
        "is_original": data.is_original[enrolment] & data.is_original[test],
        "domain_distances": ensemble.domain_distances(models, tested, trials),
    }
    yield HeldOut(ensemble.scorer(tested)(models, trials), labels)
