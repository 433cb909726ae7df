"""Trials among training speakers, each scored by back ends that were trained without them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from emosv.errors import CannotTrain
from emosv.models.calibration import Labelled
from emosv.options import Config
from emosv.systems.base import TrainingSet
from emosv.systems.evidence import Recordings, Witnesses
from emosv.systems.plda import AasrPlda
from emosv.types import Array

ENROLMENT_SIZES = (1, 3, 6)
FOLD_PEOPLE, FOLD_TESTS = 40, 3000  # at most; more would only cost time
IMPOSTORS = 10  # for each test, on average
SHIFTS = np.linspace(0.02, 0.18, 6)  # of simulated corpora, as shares of the vectors' variance


@dataclass(frozen=True)
class HeldOut(Labelled):
    """With what reliability needs to know of each test."""

    clues: Array
    people: Array
    changes: Array


@dataclass(frozen=True)
class Fold:
    trials: list[HeldOut]
    shifted: list[HeldOut]  # the same as if from other corpora, if a fallback needs them


def fold_count(data: TrainingSet, config: Config) -> int:
    """Each fold needs two people, so that each has an impostor, and leaves two to train on."""
    if (count := min(config.final.folds, len(np.unique(data.people)) // 2)) < 2:
        raise CannotTrain("it needs four training speakers or more")
    return count


def emotion_names(sets: Sequence[TrainingSet]) -> Array:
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


def _trials(
    witnesses: Witnesses,
    sets: list[TrainingSet],
    config: Config,
    max_tests: int,
    rng: np.random.Generator,
) -> Iterator[HeldOut]:
    """Enrol calmly on one half of the texts, test on the other half, and then the other way."""
    data, recordings = _heard_by_all(sets)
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
        tests = shuffled((half != side) & np.isin(data.people, people))[:max_tests]
        if not enrolments or not len(tests):
            continue
        models, heard = witnesses.enroll([recordings[r] for r in enrolments]), recordings[tests]
        is_target = data.people[[rows[0] for rows in enrolments]][:, None] == data.people[tests]
        drawn = is_target | (rng.random(is_target.shape) < IMPOSTORS / len(enrolments))
        weights = drawn * _weights(data.altered[tests], config.final.mismatch_share)
        evidence = witnesses.evidence(models, heard, impression := witnesses.listen(heard))
        of_tests = np.asarray(impression.clues), data.people[tests], data.changes[tests]
        yield HeldOut(evidence, is_target, weights, *of_tests)


def _shifted(sets: list[TrainingSet], share: float, rng: np.random.Generator) -> list[TrainingSet]:
    """Every vector moved one random way, as another studio or language moves them all.

    Enrolments and tests then have that way in common, which looks like a likeness of voice.
    """
    count = len(sets[0].vectors)
    mix = rng.normal(0, np.sqrt(share / count), count).astype(np.float32)
    return [
        replace(each, vectors=each.vectors + (mix - mix.mean()) @ each.vectors) for each in sets
    ]


def hold_out(sets: Sequence[TrainingSet], config: Config, fold: int) -> Fold:
    """The trials of one fold, which is a run of neighbours in order of name.

    Neighbours were often recorded alike, so these trials are like those of new speakers in a new
    place. In folds that are dealt out in turn, impostors are too easy to reject.
    """
    people = np.array_split(np.unique(sets[0].people), fold_count(sets[0], config))[fold]
    own = [data[np.isin(data.people, people)] for data in sets]
    others = [data[~np.isin(data.people, people)] for data in sets]
    witnesses = Witnesses.train(others, emotion_names(sets), config)
    rng = np.random.default_rng([config.seed, fold])
    trials, shifted = list(_trials(witnesses, own, config, FOLD_TESTS, rng)), list[HeldOut]()
    for share in SHIFTS if witnesses.homes and config.final.fallback else ():
        corpus = _shifted(own, share, rng)
        shifted += _trials(witnesses, corpus, config, FOLD_TESTS // len(SHIFTS), rng)
    return Fold(trials, shifted)
