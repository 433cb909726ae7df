"""The system to use: normalised, fused, calibrated, and with a reliability for each recording.

Calibration and reliability are learned from trials among training speakers, each scored by back
ends that were trained without those speakers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from emosv.errors import CannotTrain
from emosv.models.calibration import Calibration, Evidence, Labelled
from emosv.models.regression import Standardiser, logistic, sigmoid, with_one
from emosv.options import Config
from emosv.systems.base import TrainingSet
from emosv.systems.evidence import Recordings, Witnesses
from emosv.systems.plda import AasrPlda
from emosv.types import Array

ENROLMENT_SIZES = (1, 3, 6)
FOLD_PEOPLE, FOLD_TESTS = 40, 3000  # at most; more would only cost time
IMPOSTORS = 10  # for each test, on average
RELIABILITY_PENALTY = 1e-3
FALLBACK_QUANTILES = (0.9, 0.95)  # of the held-out trials' novelty


def fold_count(data: TrainingSet, config: Config) -> int:
    """Each fold needs two people, so that each has an impostor, and leaves two to train on."""
    if (count := min(config.final.folds, len(np.unique(data.people)) // 2)) < 2:
        raise CannotTrain("it needs four training speakers or more")
    return count


def _emotions(sets: Sequence[TrainingSet]) -> Array:
    return np.array(AasrPlda.classes(sets[0])[0])


def _heard_by_all(sets: Sequence[TrainingSet]) -> tuple[TrainingSet, Recordings]:
    """The rows at their own speed that have every kind of vector."""
    data = sets[0][(sets[0].speeds == 1) & np.isin(sets[0].rows, sets[-1].rows)]
    vectors = [each.vectors[np.isin(each.rows, data.rows)] for each in sets]
    return data, Recordings(vectors, data.seconds)


def _weights(altered: Array, share: float) -> Array:
    """For each test, so that the altered ones together have that share."""
    count = int(altered.sum())
    each = share / max(1, count), (1 - share) / max(1, len(altered) - count)
    return len(altered) * np.where(altered, *each)


def _trials(witnesses: Witnesses, sets: list[TrainingSet], config: Config) -> Iterator[Labelled]:
    """Enrol calmly on one half of the texts, test on the other half, and then the other way."""
    (data, recordings), rng = _heard_by_all(sets), np.random.default_rng(config.seed)
    people = rng.permutation(np.unique(data.people))[:FOLD_PEOPLE]
    half = np.where(data.texts >= 0, data.texts, data.utterances) % 2
    if len(np.unique(half)) == 1:  # everyone says one sentence
        half = data.utterances % 2

    def shuffled(chosen: Array) -> Array:
        return rng.permutation(np.flatnonzero(chosen))

    for side in (0, 1):
        usable = data.calm & ~data.altered & (half == side)
        takes = [shuffled(usable & (data.people == person)) for person in people]
        enrolments = [rows[:size] for rows in takes if len(rows) for size in ENROLMENT_SIZES]
        tests = shuffled((half != side) & np.isin(data.people, people))[:FOLD_TESTS]
        if not enrolments or not len(tests):
            continue
        models, heard = witnesses.enroll([recordings[r] for r in enrolments]), recordings[tests]
        is_target = data.people[[rows[0] for rows in enrolments]][:, None] == data.people[tests]
        drawn = is_target | (rng.random(is_target.shape) < IMPOSTORS / len(enrolments))
        weights = drawn * _weights(data.altered[tests], config.final.mismatch_share)
        evidence = witnesses.evidence(models, heard, witnesses.listen(heard))
        yield Labelled(evidence, is_target, weights)


def held_out_trials(sets: Sequence[TrainingSet], config: Config, fold: int) -> list[Labelled]:
    """The trials of one fold, which is a run of neighbours in order of name.

    Neighbours were often recorded alike, so these trials are like those of new speakers in a new
    place. In folds that are dealt out in turn, impostors are too easy to reject.
    """
    people = np.array_split(np.unique(sets[0].people), fold_count(sets[0], config))[fold]
    own = [data[np.isin(data.people, people)] for data in sets]
    others = [data[~np.isin(data.people, people)] for data in sets]
    return list(_trials(Witnesses.train(others, _emotions(sets), config), own, config))


def _clues(evidence: Evidence) -> Array:
    """All that depends on the test alone: its side information and its cohort statistics."""
    return np.column_stack([evidence.test_side, *(s for s in evidence.scores if s.ndim == 1)])


@dataclass(frozen=True)
class Reliability:
    """The chance of a right answer that a recording can expect, over target and impostor trials."""

    standardise: Standardiser
    weights: Array

    @classmethod
    def fit(cls, blocks: Sequence[Labelled], calibration: Calibration) -> "Reliability":
        clues, chances = [], []
        for block in blocks:
            kinds = block.is_target, ~block.is_target
            right = sigmoid(np.where(block.is_target, 1, -1) * calibration(block.evidence))
            both = kinds[0].any(0) & kinds[1].any(0)
            chances.append(sum(right[:, both].mean(0, where=kind[:, both]) for kind in kinds) / 2)
            clues.append(_clues(block.evidence)[both])
        standardise = Standardiser.fit(rows := np.vstack(clues))
        design, even = with_one(standardise(rows)), np.full(len(rows), 1 / len(rows))
        penalties = np.append(1e-6, np.full(rows.shape[1], RELIABILITY_PENALTY))
        return cls(standardise, logistic(design, np.concatenate(chances), even, penalties))

    def __call__(self, evidence: Evidence) -> Array:
        return sigmoid(with_one(self.standardise(_clues(evidence))) @ self.weights)


def _cosine_alone(evidence: Evidence) -> Evidence:
    return Evidence(evidence.scores[-1:], evidence.test_side[:, :0], evidence.model_side[:, :0])


@dataclass(frozen=True)
class Fallback:
    """The encoder alone, for trials unlike any that the fusion was learned on."""

    calibration: Calibration
    ramp: Array  # the novelties at which it starts to take over, and has done so

    @classmethod
    def fit(cls, blocks: Sequence[Labelled]) -> "Fallback":
        alone = [replace(block, evidence=_cosine_alone(block.evidence)) for block in blocks]
        novelties = np.concatenate([np.asarray(block.evidence.novelty).ravel() for block in blocks])
        return cls(Calibration.fit(alone, 0), np.quantile(novelties, FALLBACK_QUANTILES))

    def blend(self, fused: Array, evidence: Evidence) -> Array:
        share = np.interp(np.asarray(evidence.novelty), self.ramp, [0, 1])
        return (1 - share) * fused + share * self.calibration(_cosine_alone(evidence))


@dataclass(frozen=True)
class Verdicts:
    llrs: Array  # (S, T)
    reliability: Array  # (T,)
    emotions: Array  # (T,), names
    attributes: Array  # (T, 3)


@dataclass(frozen=True)
class Final:
    witnesses: Witnesses
    calibration: Calibration
    reliability: Reliability
    fallback: Fallback | None

    @classmethod
    def train(
        cls, sets: Sequence[TrainingSet], held_out: Sequence[Labelled], config: Config
    ) -> "Final":
        """`sets` has one for each kind of vector, and `held_out` has every fold's trials."""
        if not any((block.is_target.any(0) & ~block.is_target.all(0)).any() for block in held_out):
            raise CannotTrain("it needs training speakers with a calm utterance and another one")
        people = len(np.unique(sets[0].people))
        calibration = Calibration.fit(held_out, config.final.side_penalty / people)
        witnesses = Witnesses.train(sets, _emotions(sets), config)
        fallback = Fallback.fit(held_out) if config.has_embeddings else None
        return cls(witnesses, calibration, Reliability.fit(held_out, calibration), fallback)

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        return self.witnesses.enroll(speakers)

    def judge(self, models: Array, tests: Recordings) -> Verdicts:
        impression = self.witnesses.listen(tests)
        evidence = self.witnesses.evidence(models, tests, impression)
        llrs = self.calibration(evidence)
        if self.fallback:
            llrs = self.fallback.blend(llrs, evidence)
        emotions = self.witnesses.emotions[impression.emotions.argmax(1)]
        return Verdicts(llrs, self.reliability(evidence), emotions, impression.attributes)
