"""Detection and identification measures. Rates are shares, not percentages.

Detection measures start from counts of trials in score bins, (..., bins), so that the same code
serves one score list and a thousand bootstrap replicates.
"""

import numpy as np

from emosv.io.trials import REJECTED, Trials
from emosv.options import DecisionOptions
from emosv.types import Array


def bin_counts(scores: Array, is_target: Array) -> tuple[Array, Array]:
    """Count the targets and nontargets in each bin.

    A bin starts at each target score, so nothing is lost.
    """
    edges, targets = np.unique(scores[is_target], return_counts=True)
    below = np.searchsorted(np.sort(scores[~is_target]), edges)
    return np.append(0, targets), np.diff(below, prepend=0, append=np.count_nonzero(~is_target))


def _below(counts: Array) -> Array:
    """Return the trials below each bin boundary, from none to all."""
    return np.cumsum(np.insert(counts, 0, 0, axis=-1), -1)


def error_rates(targets: Array, nontargets: Array) -> tuple[Array, Array]:
    """Return the miss and false-alarm rates at each bin boundary, from accepting all to none."""
    miss, rejected = (
        below / np.maximum(below[..., -1:], 1) for below in map(_below, (targets, nontargets))
    )
    return miss, 1 - rejected


def det_curve(scores: Array, is_target: Array) -> tuple[Array, Array]:
    return error_rates(*bin_counts(scores, is_target))


def det_steps(scores: Array, is_target: Array) -> tuple[Array, Array]:
    """Return the miss and false-alarm rates at each corner of the DET curve's staircase.

    No threshold accepts a skipped trial, so the curve ends where only those are rejected.
    """
    miss, false_alarm = det_curve(scores, is_target)
    skipped = scores <= REJECTED
    return (
        np.maximum(miss.repeat(2)[1:], skipped[is_target].mean()),
        np.minimum(false_alarm.repeat(2)[:-1], 1 - skipped[~is_target].mean()),
    )


def hull_eer(miss: Array, false_alarm: Array) -> Array:
    """Return the EER of the ROC's convex hull.

    Start from the chord between the two ends. While a point lies below the chord, it replaces the
    end on its own side of the diagonal.
    """
    points = np.stack([miss, false_alarm])
    left, right = points[..., :1], points[..., -1:]
    while True:
        rise, fall = right[0] - left[0], left[1] - right[1]
        height = fall * (points[0] - left[0]) + rise * (points[1] - left[1])
        below = height.min(-1, keepdims=True) < -1e-14
        if not below.any():
            return ((fall * left[0] + rise * left[1]) / np.maximum(rise + fall, 1e-300))[..., 0]
        lowest = np.take_along_axis(points, height.argmin(-1, keepdims=True)[None], -1)
        is_left = lowest[0] <= lowest[1]
        left, right = (
            np.where(below & is_left, lowest, left),
            np.where(below & ~is_left, lowest, right),
        )


def eer(scores: Array, is_target: Array) -> float:
    return float(hull_eer(*det_curve(scores, is_target)))


def kaldi_eer(targets: Array, nontargets: Array) -> Array:
    """Return the first miss rate that is at least the false-alarm rate, as compute-eer does.

    It moves in steps of one target trial, and stops before the last.
    """
    total, rivals = targets.sum(-1, keepdims=True), nontargets.sum(-1, keepdims=True)
    false_alarms = rivals - _below(nontargets)
    misses = np.maximum(_below(targets), np.ceil(false_alarms * total / np.maximum(rivals, 1)))
    return np.minimum(misses, total - 1).min(-1) / np.maximum(total[..., 0], 1)


def dcf(miss: Array, false_alarm: Array, decision: DecisionOptions) -> Array:
    """Return the normalised DCF: the cost over that of always giving the cheaper answer."""
    miss_cost, alarm_cost = decision.weights
    return (miss_cost * miss + alarm_cost * false_alarm) / min(miss_cost, alarm_cost)


def min_dcf(miss: Array, false_alarm: Array, decision: DecisionOptions) -> Array:
    return dcf(miss, false_alarm, decision).min(-1)


def thresholds(scores: Array, is_target: Array, decision: DecisionOptions) -> tuple[float, float]:
    """Return the threshold at which the two error rates are closest, and that of minDCF.

    Each lies midway between two scores, so that it may be rounded. None accepts a skipped trial.
    """
    levels = np.unique(scores[scores > REJECTED])
    if not (len(levels) and 0 < is_target.sum() < len(scores)):
        return np.nan, np.nan
    cuts = (np.append(levels[0] - 1, levels) + np.append(levels, levels[-1] + 1)) / 2
    miss, rejected = (
        np.searchsorted(np.sort(scores[kind]), cuts) / kind.sum()
        for kind in (is_target, ~is_target)
    )
    gap, cost = np.abs(miss + rejected - 1), dcf(miss, 1 - rejected, decision)
    return float(cuts[gap.argmin()]), float(cuts[cost.argmin()])


def look_like_llrs(scores: Array) -> bool:
    """Log-likelihood ratios take both signs and, unlike cosines, pass 1 in size."""
    scored = scores[scores > REJECTED]
    low, high = scored.min(initial=0), scored.max(initial=0)
    return bool(low < 0 < high and max(-low, high) > 1.001)


def bayes_error_rates(llrs: Array, is_target: Array, prior_log_odds: Array) -> tuple[Array, Array]:
    """Return the actual and the minimum DCF at each prior, with equal costs."""
    miss, rejected = (
        np.searchsorted(np.sort(llrs[kind]), -prior_log_odds) / kind.sum()
        for kind in (is_target, ~is_target)
    )
    curve, actual, minimum = det_curve(llrs, is_target), [], []
    for point, prior in enumerate(1 / (1 + np.exp(-prior_log_odds))):
        decision = DecisionOptions(target_prior=float(prior), miss_cost=1, false_alarm_cost=1)
        actual.append(dcf(miss[point], 1 - rejected[point], decision))
        minimum.append(min_dcf(*curve, decision))
    return np.array(actual), np.array(minimum)


def trial_costs(llrs: Array, is_target: Array) -> Array:
    """Return each trial's term of Cllr, in bits.

    A skipped trial costs as much as the lowest score.
    """
    llrs = np.maximum(llrs, llrs[llrs > REJECTED].min(initial=0))
    return np.logaddexp(0, np.where(is_target, -llrs, llrs)) / np.log(2)


def cllr(llrs: Array, is_target: Array) -> float:
    costs = trial_costs(llrs, is_target)
    return float(costs[is_target].mean() + costs[~is_target].mean()) / 2


def min_cllr(targets: Array, nontargets: Array) -> float:
    """Return Cllr after the best monotone map of the scores."""
    from scipy.optimize import isotonic_regression
    from scipy.special import xlogy

    if not (targets.any() and nontargets.any()):
        return np.nan
    used = targets + nontargets > 0
    target, nontarget = targets[used] / targets.sum(), nontargets[used] / nontargets.sum()
    posterior = isotonic_regression(target / (target + nontarget), weights=target + nontarget).x
    return float(-(xlogy(target, posterior) + xlogy(nontarget, 1 - posterior)).sum() / np.log(4))


def per_test(trials: Trials, scores: Array) -> tuple[Array, Array]:
    """Return whether each test is identified (1 or 0), and its utterance EER.

    That EER is the share of impostor models that outscore the true speaker's best model, a tie
    counting half. Both are NaN for an utterance that lacks a target or an impostor trial.
    """
    count = len(trials.tests)
    best = np.full(count, np.nan)
    np.fmax.at(best, trials.test[trials.is_target], scores[trials.is_target])
    test, rival = trials.test[~trials.is_target], scores[~trials.is_target]
    rivals = np.bincount(test, minlength=count)
    beaten = np.bincount(test, np.sign(rival - np.nan_to_num(best)[test]) / 2 + 0.5, count)
    error = np.where(best <= REJECTED, 1, beaten / np.maximum(rivals, 1))
    error[np.isnan(best) | (rivals == 0)] = np.nan
    return np.where(np.isnan(error), np.nan, error == 0), error
