"""The calibration of `final`, on sampled scores and measures."""

import math
from dataclasses import replace

import numpy as np
import pytest
from helpers import settings
from scipy.special import logsumexp

from emosv.final.calibration import DURATION, SHARED_CHANNEL, Calibration, Inputs

OPTIONS = settings().final
SPEAKERS = 60


def sample(seed, count=30_000):
    """Return inputs, which trials are targets, and their true llrs.

    Two scores and the likeness of the channels are unit Gaussians. Half of the impostors share the
    enrolment's channel, which raises the first score and the likeness.
    """
    rng = np.random.default_rng(seed)
    means = np.array([[2.5, 2.5, 0], [0, 0, 0], [2.5, 0, 2]])  # targets, then both kinds
    kinds = rng.choice(3, count, p=[0.5, 0.25, 0.25])
    rows = means[kinds] + rng.normal(size=(count, 3))
    densities = -np.square(rows - means[:, None]).sum(2) / 2
    measures = {SHARED_CHANNEL: rows[:, 2], DURATION: rng.random(count)}
    scores = {"first": 10 * rows[:, 0] + 50, "second": rows[:, 1] / 10}
    true = densities[0] - logsumexp(densities[1:], 0, b=0.5)
    return Inputs(scores, np.zeros(count), measures), kinds == 0, true


def fitted(inputs, is_target, has_shared_channels=True):
    weights = 0.5 / np.bincount(is_target)[is_target.astype(int)]
    return Calibration.fit(inputs, is_target, weights, has_shared_channels, SPEAKERS, OPTIONS)


@pytest.mark.parametrize("kinds", [1, 2])
def test_the_llr_is_the_formula_of_the_docstring(kinds):
    rng = np.random.default_rng(0)
    inputs = replace(sample(0, 20)[0], narrow=rng.random(20))
    named = inputs.scores | inputs.measures
    means, spreads, caps = rng.normal(size=4), rng.uniform(5, 9, 4), np.array([99, 99, 99, 0.7])
    weights = rng.normal(size=(kinds, 8))

    def naive(trial):
        raw = [min(values[trial], cap) for values, cap in zip(named.values(), caps, strict=True)]
        scores, measures = np.split((raw - means) / spreads, 2)
        narrow, total = inputs.narrow[trial], 0
        for row in weights:
            (a,), w, c, (b,), v = np.split(row, [1, 3, 5, 6])
            total += math.exp(-(a + (w + v * narrow) @ scores + b * narrow + c @ measures))
        return -math.log(total)

    llrs = Calibration(tuple(named), means, spreads, caps, weights)(inputs)
    np.testing.assert_allclose(llrs, [naive(trial) for trial in range(20)], rtol=1e-6)


def test_the_true_llr_against_two_kinds_of_impostor_is_recovered():
    training, (inputs, _, true) = sample(0)[:2], sample(1)
    near = abs(true) < 5  # where a decision could turn
    both, one = (abs(fitted(*training, shared)(inputs) - true)[near] for shared in (True, False))
    # The penalties that ship shrink the weights, which leaves some error.
    assert both.mean() < 0.5 and both.mean() < one.mean() / 2


def test_the_llr_stays_finite_when_no_trial_is_wrong():
    inputs, is_target, _ = sample(0, 400)
    inputs = replace(inputs, scores={"perfect": 1.0 * is_target})
    llrs = fitted(inputs, is_target)(inputs)
    assert llrs[is_target].min() > 3 and llrs[~is_target].max() < -3 and abs(llrs).max() < 25


@pytest.mark.parametrize("targets_share", [0, 4])
def test_a_more_alike_channel_never_raises_the_llr(targets_share):
    """That holds even if it is the targets of training who share their channels."""
    inputs, is_target, _ = sample(0, 2000)

    def raised(by):
        likeness = inputs.measures[SHARED_CHANNEL] + by
        return replace(inputs, measures=inputs.measures | {SHARED_CHANNEL: likeness})

    calibration = fitted(raised(targets_share * is_target), is_target)
    steps = np.diff([calibration(raised(by)) for by in (-3, 0, 1, 5, 50)], axis=0)
    assert steps.max() < 1e-9
    assert targets_share or steps.max() < 0


def test_a_narrow_band_moves_the_weight_to_the_score_that_survives_it():
    inputs, is_target, _ = sample(0)
    rng = np.random.default_rng(1)
    narrow = rng.integers(2, size=len(is_target))
    wide, band = (rng.normal(size=len(narrow)) + 2 * is_target * kept for kept in (1 - narrow, 1))
    measures = {name: rng.permutation(values) for name, values in inputs.measures.items()}
    inputs = Inputs({"wide": wide, "band": band}, 1.0 * narrow, measures)
    calibration = fitted(inputs, is_target, has_shared_channels=False)

    def slope(name, is_narrow):
        higher = replace(inputs, scores=inputs.scores | {name: inputs.scores[name] + 1})
        return (calibration(higher) - calibration(inputs))[narrow == is_narrow].mean()

    assert slope("wide", 0) == pytest.approx(slope("band", 0), rel=0.3)
    assert abs(slope("wide", 1)) < 0.2 * slope("band", 1)
