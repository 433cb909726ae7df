"""Ridge and logistic regression, for calibration and for what is predicted from a recording."""

from dataclasses import dataclass

import numpy as np

from emosv.types import Array

NEWTON_STEPS = 50
LEAST_PENALTY = 1e-4  # keeps the weights finite when no row is wrong


def sigmoid(values: Array) -> Array:
    return (1 + np.tanh(values / 2)) / 2


def log_odds(chances: Array) -> Array:
    held = np.clip(chances, 1e-6, 1 - 1e-6)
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


def logistic(
    rows: Array, targets: Array, weights: Array, penalties: Array, offsets: Array | float = 0
) -> Array:
    """Minimise the weighted cross-entropy plus sum(penalties * w²) / 2. Targets lie in 0 to 1."""

    def loss(solution: Array) -> float:
        logits = offsets + rows @ solution
        return float(
            weights @ (np.logaddexp(0, logits) - targets * logits) + penalties @ solution**2 / 2
        )

    solution = np.zeros(rows.shape[1])
    best = loss(solution)
    for _ in range(NEWTON_STEPS):
        chance = sigmoid(offsets + rows @ solution)
        gradient = (weights * (chance - targets)) @ rows + penalties * solution
        scaled = rows * np.sqrt(weights * chance * (1 - chance))[:, None]
        step = np.linalg.solve(scaled.T @ scaled + np.diag(penalties), gradient)
        if gradient @ step < 1e-12:
            break
        while (value := loss(solution - step)) > best:
            step /= 2
        solution, best = solution - step, value
    return solution


def linear_logistic(rows: Array, targets: Array, weights: Array, penalties: Array | float) -> Array:
    """The offset, then a slope for each column. The penalties are for standardised columns."""
    mean = weights @ rows / weights.sum()
    spread = np.sqrt(weights @ (rows - mean) ** 2 / weights.sum()) + 1e-6
    all_penalties = LEAST_PENALTY + np.append(0, np.broadcast_to(penalties, len(mean)))
    fitted = logistic(with_one((rows - mean) / spread), targets, weights, all_penalties)
    slopes = fitted[1:] / spread
    return np.append(fitted[0] - mean @ slopes, slopes)
