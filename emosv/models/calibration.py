"""Calibration: from any named scores to log-likelihood ratios.

llr = offset + scale * (sum over k of weight_k * score_k), where the offset and the scale are
linear in quality measures of the test and of the enrolment.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from emosv.models.fusion import fused
from emosv.models.regression import LEAST_PENALTY, Standardiser, logistic, with_one
from emosv.models.trials import TrialIndex
from emosv.types import Array

Measures = dict[str, Array]  # by name, each (n,) or (n, columns)


def columns(measures: Measures, names: Sequence[str], rows: int) -> Array:
    """The named measures side by side."""
    return np.column_stack([np.empty((rows, 0)), *(measures[name] for name in names)])


@dataclass(frozen=True)
class Evidence:
    """What is known about some trials before calibration, all by name."""

    trials: TrialIndex
    scores: dict[str, Array]  # each in the trials' shape, or broadcasting to it
    test_quality: Measures  # a row for each test
    enrolment_quality: Measures  # a row for each model


@dataclass(frozen=True)
class Inputs:
    """The names of the scores and the quality measures that one calibration reads."""

    scores: tuple[str, ...]
    test_quality: tuple[str, ...] = ()
    enrolment_quality: tuple[str, ...] = ()

    def of_tests(self, evidence: Evidence) -> Array:
        return _table(evidence.test_quality, self.test_quality, evidence.trials.test)

    def of_enrolments(self, evidence: Evidence) -> Array:
        return _table(evidence.enrolment_quality, self.enrolment_quality, evidence.trials.model)


def _table(measures: Measures, names: Sequence[str], index: Array) -> Array:
    return columns(measures, names, len(measures[names[0]]) if names else index.max() + 1)


@dataclass(frozen=True)
class Calibration:
    inputs: Inputs
    weights: Array  # of (1, the scores) x (1, the test's quality measures, the enrolment's)
    standardise_test: Standardiser
    standardise_enrolment: Standardiser

    @classmethod
    def fit(
        cls,
        evidence: Evidence,
        is_target: Array,
        weights: Array,
        inputs: Inputs,
        fusion: Mapping[str, float],
        quality_penalty: float,
    ) -> Calibration:
        """The offset and the scale of a given fusion, by logistic regression, which minimises Cllr.

        A few dozen speakers cannot teach each score its own response to the quality measures.
        """
        tables = (
            inputs.of_tests(evidence)[evidence.trials.test],
            inputs.of_enrolments(evidence)[evidence.trials.model],
        )
        of_test, of_enrolment = (Standardiser.fit(table) for table in tables)
        quality = with_one(np.hstack([of_test(tables[0]), of_enrolment(tables[1])]))
        score = fused(fusion, evidence.scores)
        mean = weights @ score
        spread = np.sqrt(weights @ (score - mean) ** 2) + 1e-6
        design = np.hstack([quality, quality * ((score - mean) / spread)[:, None]])
        penalties = np.tile(np.append(LEAST_PENALTY, [quality_penalty] * (quality.shape[1] - 1)), 2)
        offset, scale = logistic(design, is_target, weights, penalties).reshape(2, -1)
        shares = [fusion[name] / spread for name in inputs.scores]
        table = np.vstack([offset - mean / spread * scale, np.outer(shares, scale)])
        return cls(inputs, table, of_test, of_enrolment)

    def __call__(self, evidence: Evidence) -> Array:
        """Log-likelihood ratios, in the trials' shape."""
        tests = with_one(self.standardise_test(self.inputs.of_tests(evidence)))
        enrolments = self.standardise_enrolment(self.inputs.of_enrolments(evidence))
        for_test, for_enrolment = np.hsplit(self.weights, [tests.shape[1]])
        trials, llrs = evidence.trials, np.zeros(evidence.trials.shape)
        scores = [1, *(evidence.scores[name] for name in self.inputs.scores)]
        for score, by_test, by_enrolment in zip(
            scores, for_test @ tests.T, for_enrolment @ enrolments.T, strict=True
        ):
            llrs += score * (by_test[trials.test] + by_enrolment[trials.model])
        return llrs
