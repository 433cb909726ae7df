"""Ridge and logistic regression, for calibration and for what is predicted from a recording."""

from dataclasses import dataclass

import numpy as np

from emosv.types import Array

NEWTON_STEPS = 50
PENALTY = 1e-3  # It keeps the weights finite when no row is wrong.


def sigmoid(values: Array) -> Array:
    return (1 + np.tanh(values / 2)) / 2


def log_odds(probabilities: Array) -> Array:
    held = np.clip(probabilities, 1e-6, 1 - 1e-6)
    return np.log(held / (1 - held))


@dataclass(frozen=True)
class Standardiser:
    """Zero mean and unit spread. Values are held to the range seen, so no fit is extrapolated."""

    mean: Array
    spread: Array
    low: Array
    high: Array

    @classmethod
    def fit(cls, rows: Array) -> Standardiser:
        low, high = np.quantile(rows, [0.002, 0.998], axis=0)
        return cls(rows.mean(0), np.maximum(rows.std(0), 1e-3), low, high)

    def __call__(self, rows: Array) -> Array:
        return (rows.clip(self.low, self.high) - self.mean) / self.spread


def with_one(rows: Array) -> Array:
    return np.hstack([np.ones((len(rows), 1), rows.dtype), rows])


def ridge(rows: Array, targets: Array, penalty: float) -> Array:
    """Weights (1 + features, targets) for `with_one(rows)`. Rows with a NaN target are left out."""
    known = ~np.isnan(targets).any(1)
    rows, targets = with_one(rows[known]), targets[known]
    gram = (rows.T @ rows).astype(np.float64)
    prior = np.full(len(gram), penalty * np.trace(gram[1:, 1:]) / len(gram) + 1e-12)
    prior[0] = 0
    return np.linalg.solve(gram + np.diag(prior), rows.T @ targets.astype(rows.dtype))


def logistic(rows: Array, targets: Array, weights: Array, penalties: Array) -> Array:
    """Minimise the weighted cross-entropy plus sum(penalties * w²) / 2, by Newton's method."""

    def loss(solution: Array) -> float:
        logits = rows @ solution
        return float(
            weights @ (np.logaddexp(0, logits) - targets * logits) + penalties @ solution**2 / 2
        )

    solution = np.zeros(rows.shape[1])
    best = loss(solution)
    for _ in range(NEWTON_STEPS):
        posterior = sigmoid(rows @ solution)
        gradient = (weights * (posterior - targets)) @ rows + penalties * solution
        scaled = rows * np.sqrt(weights * posterior * (1 - posterior))[:, None]
        step = np.linalg.solve(scaled.T @ scaled + np.diag(penalties), gradient)
        if gradient @ step < 1e-12:
            break
        while (value := loss(solution - step)) > best:
            step /= 2
        solution, best = solution - step, value
    return solution


@dataclass(frozen=True)
class LogisticModel:
    """A probability from a row of measures."""

    standardise: Standardiser
    weights: Array

    @classmethod
    def fit(cls, rows: Array, targets: Array, weights: Array | None = None) -> LogisticModel:
        standardise = Standardiser.fit(rows)
        design = with_one(standardise(rows)).astype(float)
        weights = np.ones(len(rows)) if weights is None else weights
        penalties = np.full(design.shape[1], PENALTY)
        return cls(standardise, logistic(design, targets, weights / weights.sum(), penalties))

    def __call__(self, rows: Array) -> Array:
        return sigmoid(with_one(self.standardise(rows)) @ self.weights)
