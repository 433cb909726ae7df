"""Two-covariance PLDA in which the test's emotion is hidden.

A vector is mean + speaker + offset of its emotion + noise, with speaker ~ N(0, B) and noise
~ N(0, W of its emotion). Class 0 is the one that speakers enrol in. With one class this is
ordinary PLDA.
"""

from dataclasses import dataclass

import numpy as np

from emosv.models.trials import TrialIndex
from emosv.models.vectors import (
    class_means,
    log_sum_exp,
    scatter,
    shrink,
    whitener,
    within_covariance,
)
from emosv.options import BackendOptions
from emosv.types import Array


@dataclass(frozen=True)
class Covariances:
    mean: Array  # (R,)
    between: Array  # (R, R)
    offsets: Array  # (E, R)
    within: Array  # (E, R, R)

    @classmethod
    def fit(
        cls, vectors: Array, speakers: Array, classes: Array, options: BackendOptions
    ) -> Covariances:
        """Estimate the covariances by moments.

        `classes` run from 0; a row of class -1 counts only towards its speaker.
        """
        means, speaker = class_means(vectors, speakers)
        residuals, known = vectors - means[speaker], classes >= 0
        offsets, _ = class_means(residuals[known], classes[known])
        noise = residuals[known] - offsets[classes[known]]
        pooled = within_covariance(noise, speaker[known], options.within_shrinkage)
        within = []
        for label in range(len(offsets)):
            of_class = noise[classes[known] == label]
            # A class of few rows cannot fill a covariance of its own.
            trust = (
                (1 - options.emotion_pooling) * len(of_class) / (len(of_class) + vectors.shape[1])
            )
            within.append(
                pooled if len(offsets) == 1 else (1 - trust) * pooled + trust * scatter(of_class)
            )
        mean = means.mean(0)
        # Few speakers span few directions, and new speakers differ in the others too.
        between = shrink(scatter(means - mean), options.between_shrinkage)
        return cls(mean, between, offsets, np.stack(within))


@dataclass(frozen=True)
class Gaussians:
    """One zero-mean Gaussian for each class."""

    whiteners: Array  # (E, R, R)
    log_scales: Array  # (E, 1)

    @classmethod
    def of(cls, covariances: Array) -> Gaussians:
        whiteners = np.stack([whitener(covariance) for covariance in covariances])
        log_scales = np.log(whiteners.diagonal(0, 1, 2)).sum(1, keepdims=True)
        return cls(whiteners.astype(np.float32), log_scales)

    def log_density(self, white: Array) -> Array:
        """Return log densities (E, n), up to a constant, of whitened rows (E, n, R)."""
        return self.log_scales - np.einsum("enr,enr->en", white, white) / 2


@dataclass(frozen=True)
class Plda:
    centres: Array  # (E, 1, R): mean + offset
    gain: Array  # (R, R): from an enrolment mean to the speaker's posterior mean
    same: Gaussians  # of a test, about what its speaker's enrolment predicts
    anyone: Gaussians  # of a test by an unknown speaker

    @classmethod
    def of(cls, model: Covariances, enrolment_count: float) -> Plda:
        """Return the scorer for enrolment means that each count as `enrolment_count` recordings."""
        between = model.between
        gain = np.linalg.solve(between + model.within[0] / enrolment_count, between)
        uncertainty = between - between @ gain
        return cls(
            (model.mean + model.offsets)[:, None].astype(np.float32),
            gain.astype(np.float32),
            Gaussians.of(model.within + uncertainty),
            Gaussians.of(model.within + between),
        )

    def enroll(self, means: Array, shifts: Array | float = 0) -> Array:
        """Return models (S, E, R + 1), from enrolment means (S, R) and emotional shifts (E, S, R).

        A model holds its whitened prediction for each class, then minus half its squared length.
        """
        predicted = ((means - self.centres[0]) @ self.gain + shifts) @ self.same.whiteners
        constants = -np.square(predicted).sum(2, keepdims=True) / 2
        return np.concatenate([predicted, constants], 2).swapaxes(0, 1).astype(np.float32)

    def class_log_likelihoods(self, tests: Array) -> Array:
        """Return log p(test | class) for an unknown speaker, (E, T)."""
        return self.anyone.log_density((tests - self.centres) @ self.anyone.whiteners)

    def score(self, models: Array, tests: Array) -> Array:
        """Return log-likelihood ratios (S, T), with both hypotheses summed over the classes."""
        return PldaScorer.of(self, tests).matrix(models)


@dataclass(frozen=True)
class PldaScorer:
    """Tests, with the terms of their scores that depend on no model."""

    plda: Plda
    tests: Array  # (T, R)
    white: Array  # (E, T, R)
    terms: Array  # (E, T): their own part of each class's log-likelihood ratio

    @classmethod
    def of(cls, plda: Plda, tests: Array) -> PldaScorer:
        white = (tests - plda.centres) @ plda.same.whiteners
        terms = plda.same.log_density(white) - log_sum_exp(plda.class_log_likelihoods(tests))
        return cls(plda, tests, white, terms.astype(np.float32))

    def matrix(self, models: Array) -> Array:
        by_class = models.swapaxes(0, 1)
        joint = by_class[:, :, :-1] @ self.white.swapaxes(1, 2)
        joint += by_class[:, :, -1:]
        joint += self.terms[:, None]
        return log_sum_exp(joint)

    def _listed(self, models: Array, trials: TrialIndex) -> Array:
        """The whiteners are folded into the models, so that a trial reads one vector of its test
        and not one for each class."""
        by_class, plda = models.swapaxes(0, 1), self.plda
        folded = by_class[:, :, :-1] @ plda.same.whiteners.swapaxes(1, 2)
        constants = by_class[:, :, -1] - (folded @ plda.centres.swapaxes(1, 2))[:, :, 0]
        order, runs = trials.runs
        tested, products = trials.test[order], np.empty((len(order), len(folded)), folded.dtype)
        for model, run in runs:
            products[run] = np.dot(self.tests.take(tested[run], 0), folded[:, model].T)
        joint = self.terms.take(tested, 1) + constants.take(trials.model[order], 1) + products.T
        llrs = np.empty(len(order), joint.dtype)
        llrs[order] = log_sum_exp(joint)
        return llrs

    def __call__(self, models: Array, trials: TrialIndex) -> Array:
        return self.matrix(models) if trials.is_matrix else self._listed(models, trials)
