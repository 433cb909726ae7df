"""The calibrations of format 5, and the gates that blend them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emosv.models.regression import Standardiser, with_one
from emosv.models.trials import TrialIndex
from emosv.types import Array

Measures = dict[str, Array]  # by name, each (n,) or (n, columns)


@dataclass(frozen=True)
class ScoresAndQuality:
    trials: TrialIndex
    scores: dict[str, Array]  # each in the trials' shape, or broadcasting to it
    test_quality: Measures  # a row for each test
    enrolment_quality: Measures  # a row for each model


def _table(measures: Measures, names: Sequence[str], index: Array) -> Array:
    if not names:
        return np.empty((index.max() + 1, 0))
    return np.column_stack([measures[name] for name in names])


@dataclass(frozen=True)
class Inputs:
    """The names of the scores and the quality measures that one calibration reads."""

    scores: tuple[str, ...]
    test_quality: tuple[str, ...]
    enrolment_quality: tuple[str, ...]


@dataclass(frozen=True)
class BilinearCalibration:
    inputs: Inputs
    weights: Array  # of (1, the scores) x (1, the test's quality measures, the enrolment's)
    test: Standardiser
    enrolment: Standardiser

    def __call__(self, known: ScoresAndQuality) -> Array:
        trials, inputs = known.trials, self.inputs
        tests = with_one(self.test(_table(known.test_quality, inputs.test_quality, trials.test)))
        enrolments = _table(known.enrolment_quality, inputs.enrolment_quality, trials.model)
        for_test, for_enrolment = np.hsplit(self.weights, [tests.shape[1]])
        scores = [1, *(known.scores[name] for name in inputs.scores)]
        llrs = np.zeros(trials.shape)
        for score, by_test, by_enrolment in zip(
            scores, for_test @ tests.T, for_enrolment @ self.enrolment(enrolments).T, strict=True
        ):
            llrs += score * (by_test[trials.test] + by_enrolment[trials.model])
        return llrs


@dataclass(frozen=True)
class Ramp:
    """It goes from 0 to 1 with a measure of the enrolment, of the test, or the sum of both."""

    measure: str
    limits: Array  # the values at which it is 0 and 1, in either order
    of_enrolment: bool
    of_test: bool

    def __call__(self, known: ScoresAndQuality) -> Array:
        total = np.zeros(())
        if self.of_enrolment:
            total = total + known.enrolment_quality[self.measure][known.trials.model]
        if self.of_test:
            total = total + known.test_quality[self.measure][known.trials.test]
        order = np.argsort(self.limits, kind="stable")
        return np.interp(total, self.limits[order], order)


@dataclass(frozen=True)
class Condition:
    """A calibration that takes over from those before it, by the product of its ramps."""

    ramps: list[Ramp]
    calibration: BilinearCalibration
    reliability_shift: float  # in log odds

    def gate(self, known: ScoresAndQuality) -> Array:
        share = np.ones(())
        for ramp in self.ramps:
            share = share * ramp(known)
        return share


@dataclass(frozen=True)
class QualityLogistic:
    """A logistic model on some quality measures of a test."""

    measures: tuple[str, ...]
    standardise: Standardiser
    weights: Array

    def log_odds(self, measures: Measures) -> Array:
        rows = np.column_stack([measures[name] for name in self.measures])
        return with_one(self.standardise(rows)) @ self.weights
