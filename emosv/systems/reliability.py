"""How far `final` can be trusted on a recording: its decision, and its emotion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emosv.augment.kinds import PITCH, PLAIN
from emosv.models.calibration import Measures
from emosv.models.regression import Standardiser, log_odds, logistic, ridge, sigmoid, with_one
from emosv.models.vectors import class_means
from emosv.systems.channel import NARROW, NOISY, UNFAMILIAR
from emosv.systems.held_out import HeldOut
from emosv.types import Array

RIDGE, PENALTY = 0.02, 1e-4
LEAST_RISK = 1e-6
OF_VOICE = ("log_seconds", "emotion_odds", "distinctness")
OF_MISMATCH = (NOISY, NARROW, UNFAMILIAR)  # each is one column
CLEAN_QUANTILE = 0.9  # below it, a measure of mismatch holds only noise


def _columns(measures: Measures, names: Sequence[str]) -> Array:
    return np.column_stack([measures[name] for name in names])


@dataclass(frozen=True)
class Chance:
    """A probability that follows some quality measures of a test."""

    measures: tuple[str, ...]
    standardise: Standardiser
    weights: Array

    def log_odds(self, measures: Measures) -> Array:
        return with_one(self.standardise(_columns(measures, self.measures))) @ self.weights


@dataclass(frozen=True)
class Outcomes:
    """The held-out trials of one condition, with their log-likelihood ratios."""

    trials: HeldOut
    llrs: Array

    @property
    def _has_several(self) -> Array:
        """Whether each trial's enrolment has several recordings, if any has."""
        evidence = self.trials.evidence
        several = evidence.enrolment_quality["inverse_count"][evidence.trials.model] < 1
        return several if several.any() else ~several

    def _balanced_means(self, values: Array, used: Array) -> Array:
        trials, cells = self.trials, 2 * len(self.trials.tests["kind"])
        cell = (2 * trials.evidence.trials.test + trials.is_target)[used]
        with np.errstate(invalid="ignore"):
            means = np.bincount(cell, values[used], cells) / np.bincount(cell, None, cells)
        return means.reshape(-1, 2).mean(1)

    def by_test(self, values: Array) -> Array:
        """Each test's mean over its targets and its nontargets alike; NaN if it lacks either.

        The enrolments are clean, and of several recordings where the test met such.
        """
        clean = self.trials.of_enrolment("kind") == PLAIN
        best, any_size = (
            self._balanced_means(values, u) for u in (clean & self._has_several, clean)
        )
        return np.where(np.isnan(best), any_size, best)

    def is_right(self, threshold: float) -> Array:
        return (self.llrs > threshold) == self.trials.is_target

    def shift(self, chance: Chance, threshold: float, single: bool = False) -> float:
        """How far, in log odds, these trials go worse than their tests alone foretell.

        With `single`, those whose enrolment is one recording; else the others.
        """
        evidence, chosen = self.trials.evidence, self._has_several != single
        if not chosen.any():
            return 0.0
        foretold = sigmoid(chance.log_odds(evidence.test_quality))[evidence.trials.test]
        right, expected = (
            np.average(each[chosen], weights=self.trials[chosen].weights())
            for each in (self.is_right(threshold), foretold)
        )
        return min(0.0, float(log_odds(right) - log_odds(expected)))


def _ease_of_voice(quality: Array, risks: Array, speakers: Array) -> Array:
    """Weights for what makes one recording easier than the same speaker's others.

    A speaker is hard mostly for having a near twin in the fold, which no measure can foretell.
    """
    ease = -np.log(np.maximum(risks, LEAST_RISK))[:, None]
    usual, speaker = class_means(ease, speakers)
    return ridge(quality, ease - usual[speaker], RIDGE)[1:, 0]


def _fit_chance(design: Array, shares: Array, offsets: Array | float = 0) -> Array:
    even = np.full(len(design), 1 / len(design))
    return logistic(design, shares, even, np.full(design.shape[1], PENALTY), offsets)


def _mismatch(measures: Measures) -> tuple[str, ...]:
    return tuple(name for name in OF_MISMATCH if name in measures)


def of_decisions(conditions: Sequence[Outcomes], threshold: float) -> Chance:
    """That a decision is right, on true and false claims alike. In domain comes first."""
    in_domain, labels = conditions[0], conditions[0].trials.tests
    measures = in_domain.trials.evidence.test_quality
    mismatch = _mismatch(measures)
    quality = _columns(measures, OF_VOICE + mismatch)
    right = np.full(len(quality), np.nan)
    for own in conditions:
        right = np.where(np.isnan(right), own.by_test(1.0 * own.is_right(threshold)), right)
    # Pitch-shifted tests are far harder than the corpus's speech, and would swamp the fit.
    used = ~np.isnan(right) & (labels["kind"] != PITCH) & ~labels["simulated"]
    clean = used & (labels["kind"] == PLAIN)

    standardise, voice = Standardiser.fit(quality[used]), quality.shape[1] - len(mismatch)
    standardise.low[voice:] = np.quantile(quality[clean, voice:], CLEAN_QUANTILE, axis=0)
    of_voice, of_mismatch = np.hsplit(standardise(quality), [voice])
    wrong = sigmoid(np.where(in_domain.trials.is_target, -1, 1) * in_domain.llrs)
    ease = _ease_of_voice(
        of_voice[clean], in_domain.by_test(wrong)[clean], labels["speaker"][clean]
    )
    offset, of_ease = _fit_chance(with_one(of_voice @ ease[:, None])[clean], right[clean])
    weights = np.hstack([offset, of_ease * ease, np.zeros(len(mismatch))])
    if mismatch:
        # Measured from their least, so that they leave a clean recording's chance as it is.
        least, known = of_mismatch[clean].min(0), with_one(of_voice) @ weights[: 1 + voice]
        weights[1 + voice :] = _fit_chance((of_mismatch - least)[used], right[used], known[used])
        weights[0] -= least @ weights[1 + voice :]
    return Chance(OF_VOICE + mismatch, standardise, weights)


def of_emotions(held_out: HeldOut, emotions: Array) -> Chance:
    """That the likeliest emotion is the one on the label."""
    measures, labels = held_out.evidence.test_quality, held_out.tests
    names = ("emotion_margin", *_mismatch(measures))
    used = (labels["kind"] != PITCH) & ~labels["simulated"]
    standardise = Standardiser.fit(quality := _columns(measures, names)[used])
    is_right = emotions[measures["emotion"].argmax(1)] == labels["emotion"]
    return Chance(names, standardise, _fit_chance(with_one(standardise(quality)), is_right[used]))
