"""One function that fuses the subsystems' scores and calibrates them.

An impostor speaks either through another channel than the enrolment's or through the same one,
where they sound far more like the target. The llr against each kind of impostor is linear:

    l_j = a_j + sum_k (w_jk + v_jk narrow) score_k + b_j narrow + sum_m c_jm measure_m

Their likelihoods add, so a claim must hold against both:

    llr = -log(exp(-l_1) + exp(-l_2))
"""

from dataclasses import dataclass
from operator import mul

import numpy as np

from emosv.models.regression import sigmoid
from emosv.models.vectors import log_sum_exp, unit_length
from emosv.options import FinalOptions
from emosv.types import Array

SHARED_CHANNEL, DURATION = "shared_channel", "inverse_seconds"  # two of the measures
CAP_QUANTILE = 0.998
ENOUGH_SPEAKERS = 40  # With fewer, the measures soon tell speakers apart, and not conditions.


@dataclass(frozen=True)
class Inputs:
    """What is known of some trials. Each array is in the trials' shape, or broadcasts to it."""

    scores: dict[str, Array]  # by subsystem
    narrow: Array  # the probability that either side has a narrow band
    measures: dict[str, Array]


@dataclass(frozen=True)
class Calibration:
    names: tuple[str, ...]  # of the scores, and then of the measures
    means: Array
    spreads: Array
    caps: Array
    weights: Array  # (1 or 2 kinds of impostor, terms)

    def _terms(self, inputs: Inputs) -> list[Array]:
        named = inputs.scores | inputs.measures
        statistics = (each.tolist() for each in (self.means, self.spreads, self.caps))
        standard = [
            (np.minimum(named[name], cap) - mean) / spread
            for name, mean, spread, cap in zip(self.names, *statistics, strict=True)
        ]
        if_narrow = [inputs.narrow * score for score in standard[: len(inputs.scores)]]
        return [np.ones(1), *standard, inputs.narrow, *if_narrow]

    def by_impostor(self, inputs: Inputs) -> Array:
        """Return l_1 and any l_2, each in the trials' shape."""
        terms = self._terms(inputs)
        return np.array([sum(map(mul, row, terms, strict=True)) for row in self.weights.tolist()])

    def __call__(self, inputs: Inputs) -> Array:
        return -log_sum_exp(-self.by_impostor(inputs))

    @classmethod
    def fit(
        cls,
        inputs: Inputs,
        is_target: Array,
        trial_weights: Array,
        has_shared_channels: bool,
        speakers: int,
        options: FinalOptions,
    ) -> Calibration:
        """Minimise the Cllr of a list of trials, whose weights add up to 1."""
        from scipy.optimize import minimize  # Only training waits for it.

        named, count = inputs.scores | inputs.measures, len(inputs.scores)
        names, table = tuple(named), np.column_stack(list(named.values())).astype(float)
        means = trial_weights @ table
        spreads = np.maximum(np.sqrt(trial_weights @ (table - means) ** 2), 1e-3)
        # Past training's range, only a higher score or a more alike channel is known to matter.
        is_free = np.isin(names, [*inputs.scores, SHARED_CHANNEL])
        caps = np.where(is_free, np.finfo("f4").max, np.quantile(table, CAP_QUANTILE, axis=0))
        terms = cls(names, means, spreads, caps, np.empty(0))._terms(inputs)
        design = np.column_stack(np.broadcast_arrays(*terms)).astype(float)

        scores, kinds = slice(1, 1 + count), 1 + has_shared_channels
        penalties = np.tile(options.quality_penalty * np.eye(len(terms)), (kinds, 1, 1))
        penalties[0] *= max(1, ENOUGH_SPEAKERS / speakers) ** 3
        penalties[:, 0, 0] = 0
        # The scores' weights are drawn toward those of independent Gaussian scores, and l_1's
        # strongly, since what one corpus teaches beyond that is mostly its sessions.
        correlations = ((trial_weights * (2 * is_target - 1)) @ design[:, scores]).clip(1e-3, 0.999)
        shares = unit_length(correlations / (1 - correlations**2))
        off_shares = np.eye(count) - np.outer(shares, shares)
        penalties[:, scores, scores] = options.quality_penalty * off_shares + 1e-5 * np.eye(count)
        penalties[0, scores, scores] += options.fusion_penalty / speakers * off_shares

        def loss(flat: Array) -> tuple[float, Array]:
            weights = flat.reshape(kinds, -1)
            by_impostor, pull = weights @ design.T, np.matvec(penalties, weights)
            llrs = -log_sum_exp(-by_impostor)
            cross_entropy = trial_weights @ (np.logaddexp(0, llrs) - is_target * llrs)
            errors = np.exp(llrs - by_impostor) * trial_weights * (sigmoid(llrs) - is_target)
            return cross_entropy + np.sum(weights * pull) / 2, (errors @ design + pull).ravel()

        # A shared channel enters l_2 alone, and can only lower it. Duration and bandwidth enter
        # l_1 alone: in l_2 they would excuse a likeness that an unknown codec has made.
        bounds = np.tile([-np.inf, np.inf], (2, len(terms), 1))
        shared, duration = 1 + names.index(SHARED_CHANNEL), 1 + names.index(DURATION)
        bounds[0, shared] = bounds[1, duration] = bounds[1, shared, 1] = 0
        bounds[1, 1 + len(names) :] = 0
        start = np.zeros((2, len(terms)))
        start[:, scores] = np.array([[4], [1]]) / count
        limits = bounds[:kinds].reshape(-1, 2)
        best = minimize(loss, start[:kinds].ravel(), jac=True, method="L-BFGS-B", bounds=limits)
        return cls(names, means, spreads, caps, best.x.reshape(kinds, -1))
