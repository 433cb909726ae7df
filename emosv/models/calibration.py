"""From scores to log-likelihood ratios, with weights that depend on side information.

llr = sum over k of evidence_k * (w_k + u_k . test's side information + v_k . enrolment's)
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
    novelty: Array | None = None  # (S, T): how unlike the training set the two sides are


@dataclass(frozen=True)
class Labelled:
    evidence: Evidence
    is_target: Array  # (S, T)
    weights: Array  # (S, T); 0 leaves a trial out


@dataclass(frozen=True)
class Calibration:
    weights: Array  # (1 + K, 1 + F + G); the first row is the offset's
    test_side: Standardiser
    model_side: Standardiser

    @classmethod
    def fit(cls, blocks: Sequence[Labelled], side_penalty: float) -> "Calibration":
        """Logistic regression with targets and nontargets of equal weight: it minimises Cllr."""
        test_side = Standardiser.fit(np.vstack([block.evidence.test_side for block in blocks]))
        model_side = Standardiser.fit(np.vstack([block.evidence.model_side for block in blocks]))
        columns = []
        for block in blocks:
            model, test = used = np.nonzero(block.weights)
            evidence, shape = block.evidence, block.weights.shape
            scores = np.column_stack([np.broadcast_to(s, shape)[used] for s in evidence.scores])
            side = np.hstack(
                [test_side(evidence.test_side)[test], model_side(evidence.model_side)[model]]
            )
            columns.append((scores, side, block.is_target[used], block.weights[used]))
        scores, side, is_target, weights = map(np.concatenate, zip(*columns, strict=True))
        weights = (
            weights / np.where(is_target, weights[is_target].sum(), weights[~is_target].sum()) / 2
        )

        mean = weights @ scores
        spread = np.sqrt(weights @ (scores - mean) ** 2) + 1e-6
        products = with_one((scores - mean) / spread)[:, :, None] * with_one(side)[:, None]
        penalties = np.full(products.shape[1:], side_penalty)
        penalties[:, 0] = PLAIN_PENALTY
        fitted = logistic(products.reshape(len(side), -1), is_target, weights, penalties.ravel())
        offset, *slopes = fitted.reshape(penalties.shape)
        raw = np.array(slopes) / spread[:, None]
        return cls(np.vstack([offset - mean @ raw, raw]), test_side, model_side)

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
