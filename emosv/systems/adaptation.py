"""Adapting `final` to another corpus, from as few as five labelled speakers.

The result is the old system with one more condition, the last. It fuses the old llr with the
adapted subsystems, and is calibrated on trials among speakers that those were adapted without. Its
gate closes in any channel that the corpus lacks, where the old llr stays.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from emosv.augment.kinds import PLAIN
from emosv.corpus.named import SESSION
from emosv.errors import EmosvError
from emosv.io.data import Utterance
from emosv.io.labels import ATTRIBUTES
from emosv.models import fusion
from emosv.models.calibration import Calibration, Evidence, Inputs
from emosv.models.regression import LEAST_PENALTY, logistic
from emosv.systems.adapted_ensemble import (
    ADAPTED,
    Corpus,
    adapted_ensemble,
    adapted_name,
    unadapted,
)
from emosv.systems.channel import NARROW, NOISY
from emosv.systems.data import Recordings, TrainingSet
from emosv.systems.final import EARLIER_LLR, Condition, Final
from emosv.systems.folds import FOLD_SPEAKERS, score_trials
from emosv.systems.gates import Ramp
from emosv.systems.held_out import HeldOut
from emosv.systems.quality import OUT_OF_DOMAIN
from emosv.systems.tnorm import cohort_score
from emosv.types import Array

LEAST_SPEAKERS, LEAST_TARGETS = 5, 30
FOLDS = 15  # at most; each holds out a quarter of the speakers
COHORT_WEIGHT, OLD_SHARE = 0.5, 0.3  # in the fusion, before the trials have their say
CALIBRATION_SPEAKERS = 1  # So many take the llr halfway from the old one to the fitted one.
FUSION_PENALTY, QUALITY_PENALTY = 20.0, 3.0  # divided by the number of speakers
TEST_QUALITY, ENROLMENT_QUALITY = ("log_seconds",), ("inverse_count",)
# Where the gate is shut and where it is open, in multiples of the start of a channel's own ramp.
# It shuts early on noise, which is often underrated; many a clean phone is a little narrow.
GATE_LIMITS = {NOISY: (0.6, 0.2), NARROW: (1.4, 1.0)}
USUAL = 0.25, 0.75  # the quantiles between which the corpus's noise and bandwidth count as its own


def require_speakers(count: int) -> None:
    if count < LEAST_SPEAKERS:
        raise EmosvError(f"calibration needs {LEAST_SPEAKERS} speakers or more, and has {count}")


def has_sessions(utterances: Sequence[Utterance]) -> bool:
    """Whether enough speakers have several to calibrate on trials across sessions alone."""
    sessions = {(u.speaker, u.labels[SESSION]) for u in utterances if SESSION in u.labels}
    counts = np.unique([speaker for speaker, _ in sessions], return_counts=True)[1]
    return bool((counts > 1).sum() >= 2)


def corpus_of(utterances: Sequence[Utterance], recordings: Recordings) -> Corpus:
    """An enrolment and its test will not share a session or, if those are unknown, a text."""

    def numbered(names: Sequence[str]) -> Array:
        return np.unique(names, return_inverse=True)[1]

    rows, speakers = np.arange(len(utterances)), numbered([u.speaker for u in utterances])
    if has_sessions(utterances):
        texts = numbered([f"{u.speaker} {u.labels.get(SESSION)}" for u in utterances])
    else:
        texts = numbered([u.text or u.id for u in utterances])
    labels = TrainingSet(
        vectors=np.empty((len(rows), 0)),
        rows=rows,
        utterances=rows,
        speakers=speakers,
        pseudo_speakers=speakers,
        emotions=np.array([u.emotion for u in utterances]),
        texts=texts,
        attributes=np.full((len(rows), len(ATTRIBUTES)), np.nan),
        seconds=recordings.seconds,
        speeds=np.ones(len(rows)),
        augmentations=np.full(len(rows), PLAIN),
        channels=np.zeros_like(rows),
    )
    return Corpus(labels, recordings)


@dataclass(frozen=True)
class Fold:
    speakers: Array
    trials: HeldOut  # among them; the scores include the old llr


def _held_out_speakers(speakers: Array, rng: np.random.Generator) -> list[Array]:
    size = min(max(2, round(len(speakers) / 4)), FOLD_SPEAKERS)
    if math.comb(len(speakers), size) <= FOLDS:
        return [np.array(group) for group in itertools.combinations(speakers, size)]
    count = len(speakers) // size
    orders = (rng.permutation(speakers)[: count * size] for _ in range(max(1, FOLDS // count)))
    return [group for order in orders for group in order.reshape(count, size)][:FOLDS]


def _trusted_elsewhere(final: Final) -> fusion.Fusion:
    """The subsystems that the model relies on out of domain, with their usual weights there."""
    elsewhere = final.conditions.get(OUT_OF_DOMAIN)
    calibration = elsewhere.calibration if elsewhere else final.calibration
    weights = zip(calibration.inputs.scores, calibration.weights[1:, 0].tolist(), strict=True)
    return {name: weight for name, weight in weights if name in final.ensemble.subsystems}


def _hold_out(old: Final, corpus: Corpus, speakers: Array) -> list[Fold]:
    others = corpus.of_speakers(np.setdiff1d(corpus.speakers, speakers))
    ensemble = adapted_ensemble(old.ensemble, _trusted_elsewhere(old), others)
    own, rng = corpus.of_speakers(speakers), np.random.default_rng(speakers)
    folds = []
    for trials in score_trials(ensemble, own.labels, own.recordings, rng):
        trials.evidence.scores[EARLIER_LLR] = old.calibrate(trials.evidence).values
        folds.append(Fold(speakers, trials))
    return folds


def _has_both_kinds(folds: Sequence[Fold], least: int = 1) -> bool:
    counts = sum(np.bincount(fold.trials.is_target, minlength=2) for fold in folds)
    return bool(np.min(counts) >= least)


def _calibration(final: Final, trials: HeldOut, speakers: int) -> Calibration:
    evidence, is_target, weights = trials.evidence, trials.is_target, trials.weights()
    prior = {EARLIER_LLR: OLD_SHARE}
    for name, weight in _trusted_elsewhere(final).items():
        prior[adapted_name(name)] = (1 - OLD_SHARE) * weight
        prior[cohort_score(adapted_name(name))] = -COHORT_WEIGHT * (1 - OLD_SHARE) * weight
    shares = fusion.learned(prior, evidence.scores, is_target, weights, FUSION_PENALTY / speakers)
    inputs = Inputs(tuple(shares), TEST_QUALITY, ENROLMENT_QUALITY)
    fitted = Calibration.fit(
        evidence, is_target, weights, inputs, shares, QUALITY_PENALTY / speakers
    )
    # Cllr is convex, so a step toward the old llr costs little and limits what a bad fit does.
    trust = speakers / (speakers + CALIBRATION_SPEAKERS)
    table = trust * fitted.weights
    table[1 + inputs.scores.index(EARLIER_LLR), 0] += 1 - trust
    return replace(fitted, weights=table)


def _ramps(final: Final, evidence: Evidence) -> list[Ramp]:
    """Each gate of a channel turned round, so that it shuts the adapted condition out."""
    ramps = {
        (ramp.measure, ramp.of_enrolment, ramp.of_test): ramp
        for condition in final.conditions.values()
        for ramp in condition.ramps
        if ramp.measure in GATE_LIMITS
    }
    turned = []
    for ramp in ramps.values():
        low, high = np.quantile(ramp.values(evidence), USUAL)
        if low >= ramp.limits[1]:  # The corpus itself is in that channel.
            turned.append(ramp)
        else:
            limits = ramp.limits[0] * np.array(GATE_LIMITS[ramp.measure])
            turned.append(replace(ramp, limits=limits + max(0, high - limits[1])))
    return turned


def _with_condition(final: Final, folds: Sequence[Fold], threshold: float) -> Final:
    trials = HeldOut.joined([fold.trials for fold in folds])
    speakers = len(np.unique(np.concatenate([fold.speakers for fold in folds])))
    evidence, calibration = trials.evidence, _calibration(final, trials, speakers)
    is_right = (calibration(evidence) > threshold) == trials.is_target
    foretold = final.reliability.log_odds(evidence.test_quality)[evidence.trials.test]
    shift = logistic(
        np.ones((len(is_right), 1)), is_right, trials.weights(), np.array([LEAST_PENALTY]), foretold
    )
    condition = Condition(_ramps(final, evidence), calibration, shift.item())
    return replace(final, conditions=final.conditions | {ADAPTED: condition})


@dataclass(frozen=True)
class Adaptation:
    final: Final
    # Cross-validated: each fold's trials are scored by a system that never met its speakers.
    is_target: Array
    before: Array
    after: Array


def adapt(
    final: Final,
    corpus: Corpus,
    threshold: float,
    progress: Callable[[Sequence[Array]], Iterable[Any]] = iter,
) -> Adaptation:
    """An earlier adaptation is replaced. `threshold` is the one that reliability refers to."""
    require_speakers(len(corpus.speakers))
    old = replace(final, conditions=unadapted(final.conditions))
    groups = _held_out_speakers(corpus.speakers, np.random.default_rng(0))
    folds = [fold for group in progress(groups) for fold in _hold_out(old, corpus, group)]
    new = replace(old, ensemble=adapted_ensemble(old.ensemble, _trusted_elsewhere(old), corpus))

    checked, after = [], []
    for fold in folds:
        others = [other for other in folds if not np.isin(other.speakers, fold.speakers).any()]
        if _has_both_kinds(others):
            checked.append(fold)
            after.append(_with_condition(new, others, threshold).calibrate(fold.trials.evidence))
    if not _has_both_kinds(checked, LEAST_TARGETS):
        raise EmosvError(
            "there are too few trials to calibrate on. Give each speaker a neutral recording to "
            "enrol on and several others, of other texts or sessions"
        )
    trials = HeldOut.joined([fold.trials for fold in checked])
    return Adaptation(
        _with_condition(new, folds, threshold),
        trials.is_target,
        trials.evidence.scores[EARLIER_LLR],
        np.concatenate([scores.values for scores in after]),
    )
