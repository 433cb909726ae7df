"""Trials among training speakers, each scored by subsystems that were trained without them."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from emosv.augment.kinds import CHANNEL_KINDS, ROOM
from emosv.errors import CannotTrain
from emosv.models.trials import TrialIndex
from emosv.options import Config
from emosv.streams import chosen_streams
from emosv.systems.data import Recordings, TrainingSet, TrainingSets, fullest, in_every_stream
from emosv.systems.ensemble import Ensemble
from emosv.systems.held_out import HeldOut
from emosv.systems.plda import MixturePlda
from emosv.types import Array

ENROLMENT_SIZES = (1, 3, 6)
FOLD_SPEAKERS, FOLD_TESTS = 40, 3000  # at most; more would only cost time
IMPOSTORS = 8  # with a clean enrolment, for each test, on average
SIMULATED_CORPORA, SIMULATED_TESTS = 8, 250  # in each fold, and of each corpus


def fold_count(data: TrainingSet, config: Config) -> int:
    """Each fold needs two speakers, so that each has an impostor, and leaves two to train on."""
    if (count := min(config.final.folds, len(np.unique(data.speakers)) // 2)) < 2:
        raise CannotTrain("it needs four training speakers or more")
    return count


def emotion_names(sets: TrainingSets) -> Array:
    return np.array(MixturePlda.classes(fullest(sets))[0])


def _texts(data: TrainingSet) -> Array:
    """Numbers that an enrolment and its test must not share: of the text, or else the utterance."""
    if len(np.unique(data.texts)) == 1:
        return data.utterances
    return np.where(data.texts >= 0, data.texts, data.texts.max() + 1 + data.utterances)


def _enrolments(data: TrainingSet, rng: np.random.Generator) -> Iterator[Array]:
    """Each speaker's neutral rows: clean on either half of the texts, and in each channel."""
    neutral, half = data.neutral, _texts(data) % 2
    for speaker in np.unique(data.speakers):
        own = rng.permutation(np.flatnonzero(neutral & (data.speakers == speaker)))
        clean = own[~data.augmented[own]]
        for rows in (clean[half[clean] == 0], clean[half[clean] == 1]):
            yield from (rows[:size] for size in ENROLMENT_SIZES if len(rows))
        for channel in np.unique(data.channels[own][data.channels[own] > 0]):
            yield own[data.channels[own] == channel][: rng.integers(1, 5)]


def _draw_trials(
    data: TrainingSet, enrolments: list[Array], tests: Array, rng: np.random.Generator
) -> tuple[TrialIndex, Array]:
    """All that share a channel, all targets of clean enrolments, and a few of each other kind."""
    first, texts = np.array([rows[0] for rows in enrolments]), _texts(data)
    is_target = data.speakers[first, None] == data.speakers[tests]
    is_clean = data.channels[first, None] == 0
    allowed = np.array([~np.isin(texts[tests], texts[rows]) for rows in enrolments])
    drawn = allowed & np.where(
        is_clean, is_target, data.channels[first, None] == data.channels[tests]
    )
    for kind, count in (
        (is_clean & ~is_target, IMPOSTORS),
        (~is_clean & is_target, 1),
        (~is_clean & ~is_target, 1),
    ):
        rest = kind & allowed
        drawn |= rest & (rng.random(rest.shape) * rest.sum(0) < count)
    return TrialIndex(*np.nonzero(drawn)), is_target[drawn]


def score_trials(
    ensemble: Ensemble,
    data: TrainingSet,
    recordings: Recordings,
    rng: np.random.Generator,
    simulated: bool = False,
) -> Iterator[HeldOut]:
    """One block of trials, or none if the speakers have too little to enrol and test on."""
    if not (enrolments := list(_enrolments(data, rng))):
        return
    # Each speaker's rows take turns, so that the limit cuts those who said most.
    order = rng.permutation(len(data.rows))
    order = order[np.argsort(data.speakers[order], kind="stable")]
    turn = np.arange(len(order)) - np.searchsorted(data.speakers[order], data.speakers[order])
    tests = order[np.argsort(turn, kind="stable")][: SIMULATED_TESTS if simulated else FOLD_TESTS]
    trials, is_target = _draw_trials(data, enrolments, tests, rng)
    if not len(is_target):
        return
    models = ensemble.enroll([recordings[rows] for rows in enrolments])
    first = np.array([rows[0] for rows in enrolments])
    yield HeldOut(
        ensemble.evidence(models, recordings[tests], trials),
        is_target,
        {"kind": data.augmentations[first], "channel": data.channels[first]},
        {
            "kind": data.augmentations[tests],
            "channel": data.channels[tests],
            "speaker": data.speakers[tests],
            "emotion": data.emotions[tests],
            "simulated": np.full(len(tests), simulated),
        },
    )


def in_another_corpus(
    data: TrainingSet, recordings: Recordings, config: Config, rng: np.random.Generator
) -> Recordings:
    """Every vector moved as another studio or language moves them all, and as a new session does.

    The first shift looks like a likeness of voice, and the second like a difference. A pretrained
    stream has been through many corpora and sessions, and moves less.
    """
    count, options, streams = len(recordings), config.final, chosen_streams(config)
    session = np.unique(2 * data.speakers + _texts(data) % 2, return_inverse=True)[1]
    of_corpus = rng.normal(0, np.sqrt(rng.uniform(0, options.corpus_shift)), count)
    of_sessions = rng.normal(
        0, np.sqrt(rng.uniform(0, options.session_shift)), (session.max() + 1, count)
    )
    # A random mixture of the vectors themselves has their covariance, in all streams at once.
    mixtures = ((of_corpus + of_sessions) / np.sqrt(count)).astype(np.float32)
    mixtures -= mixtures.mean(1, keepdims=True)
    moved = {}
    for name, vectors in recordings.vectors.items():
        share = options.pretrained_shift if streams[name].pretrained else 1
        moved[name] = vectors + share**0.5 * (mixtures @ vectors)[session]
    return Recordings(moved, recordings.seconds)


def _tested_speakers(data: TrainingSet, rng: np.random.Generator) -> Array:
    """Those who share channels come first."""
    speakers = rng.permutation(np.unique(data.speakers))
    sharing = np.isin(speakers, data.speakers[data.channels > 0])
    return speakers[np.argsort(~sharing, kind="stable")][:FOLD_SPEAKERS]


def hold_out(sets: TrainingSets, config: Config, fold: int) -> list[HeldOut]:
    """The trials of one fold, whose speakers are contiguous in order of name.

    Neighbours were often recorded alike, so these trials are like those of new speakers in a new
    place. In folds that are dealt out in turn, impostors are too easy to reject.
    """
    labels, rng = fullest(sets), np.random.default_rng([config.seed, fold])
    speakers = np.array_split(np.unique(labels.speakers), fold_count(labels, config))[fold]
    others = {name: data[~np.isin(data.speakers, speakers)] for name, data in sets.items()}
    ensemble = Ensemble.train(others, emotion_names(sets), config)

    tested = _tested_speakers(labels[np.isin(labels.speakers, speakers)], rng)
    data, recordings = in_every_stream(
        {name: own[np.isin(own.speakers, tested) & (own.speeds == 1)] for name, own in sets.items()}
    )
    blocks = list(score_trials(ensemble, data, recordings, rng))
    clean = ~np.isin(data.augmentations, CHANNEL_KINDS)
    if not (config.final.fallback and ensemble.quality.domain):
        return blocks
    # Where speakers share a channel, that is their one session.
    one_session = replace(config, final=replace(config.final, session_shift=0))
    noisy = (data.channels > 0) & (data.augmentations == ROOM)
    for rows, settings in ((clean, config), (noisy, one_session)):
        for _ in range(SIMULATED_CORPORA if rows.any() else 0):
            corpus = in_another_corpus(data[rows], recordings[rows], settings, rng)
            blocks += score_trials(ensemble, data[rows], corpus, rng, simulated=True)
    return blocks
