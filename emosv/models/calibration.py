"""From scores to log-likelihood ratios, with a scale and an offset that follow side information.

llr = offset + scale * (sum over k of weight_k * score_k), where the offset and the scale are
linear in the test's side information and the enrolment's.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emosv.models.regression import Standardiser, logistic, with_one
from emosv.types import Array

PLAIN_PENALTY = 1e-4  # keeps the weights finite when no trial is wrong


@dataclass(frozen=True)
class Evidence:
    """What is known about a matrix of trials."""

    scores: list[Array]  # each (S, T), or broadcasting to it
    test_side: Array  # (T, F)
    model_side: Array  # (S, G)
    novelty: Array | None = None  # as a score: how unlike the training corpus the speech is


@dataclass(frozen=True)
class Labelled:
    evidence: Evidence
    is_target: Array  # (S, T)
    weights: Array  # (S, T); 0 leaves a trial out


@dataclass(frozen=True)
class _Rows:
    """The trials of some blocks, a row each. Targets and nontargets have equal weight in all."""

    scores: Array
    test_side: Array
    model_side: Array
    is_target: Array
    weights: Array

    @classmethod
    def of(cls, blocks: Sequence[Labelled]) -> "_Rows":
        columns = []
        for block in blocks:
            model, test = used = np.nonzero(block.weights)
            evidence, shape = block.evidence, block.weights.shape
            scores = np.column_stack([np.broadcast_to(s, shape)[used] for s in evidence.scores])
            sides = evidence.test_side[test], evidence.model_side[model]
            columns.append((scores, *sides, block.is_target[used], block.weights[used]))
        *known, is_target, weights = map(np.concatenate, zip(*columns, strict=True))
        totals = np.where(is_target, weights[is_target].sum(), weights[~is_target].sum())
        return cls(known[0], known[1], known[2], is_target, weights / totals / 2)

    def regress(self, scores: Array, side: Array, side_penalty: float) -> Array:
        """Weights of (1, scores) x (1, side) by logistic regression, which minimises Cllr."""
        mean = self.weights @ scores
        spread = np.sqrt(self.weights @ (scores - mean) ** 2) + 1e-6
        products = with_one((scores - mean) / spread)[:, :, None] * with_one(side)[:, None]
        penalties = np.full(products.shape[1:], side_penalty, float)
        penalties[:, 0] = PLAIN_PENALTY
        design = products.reshape(len(side), -1)
        fitted = logistic(design, self.is_target, self.weights, penalties.ravel())
        offset, *slopes = fitted.reshape(penalties.shape)
        raw = np.array(slopes) / spread[:, None]
        return np.vstack([offset - mean @ raw, raw])


@dataclass(frozen=True)
class Calibration:
    weights: Array  # of (1, the K scores) x (1, the F + G columns of side information)
    test_side: Standardiser
    model_side: Standardiser

    @classmethod
    def fit(
        cls, blocks: Sequence[Labelled], side_penalty: float, fusion: Array | None = None
    ) -> "Calibration":
        """First the scores' weights, unless `fusion` gives them, and then the side information's.

        A few dozen speakers cannot teach each score its own response to the side information.
        """
        rows = _Rows.of(blocks)
        test_side = Standardiser.fit(np.vstack([block.evidence.test_side for block in blocks]))
        model_side = Standardiser.fit(np.vstack([block.evidence.model_side for block in blocks]))
        side = np.hstack([test_side(rows.test_side), model_side(rows.model_side)])
        if fusion is None:
            fusion = rows.regress(rows.scores, side[:, :0], 0)[1:, 0]
        offset, scale = rows.regress(rows.scores @ fusion[:, None], side, side_penalty)
        return cls(np.vstack([offset, np.outer(fusion, scale)]), test_side, model_side)

    def __call__(self, evidence: Evidence) -> Array:
        tests, models = (
            with_one(self.test_side(evidence.test_side)),
            self.model_side(evidence.model_side),
        )
        for_test, for_model = np.hsplit(self.weights, [tests.shape[1]])
        llrs = np.zeros((len(models), len(tests)))
        for score, by_test, by_model in zip(
            [1, *evidence.scores], for_test, for_model, strict=True
        ):
            llrs += score * (tests @ by_test + (models @ by_model)[:, None])
        return llrs
