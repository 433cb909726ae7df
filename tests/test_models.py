"""The fast code against textbook formulas, written naively here, and against scikit-learn."""

from functools import partial

import numpy as np
import pytest
from helpers import settings
from scipy.linalg import sqrtm
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture

from emosv.models import gmm, ivector, projections
from emosv.models.envelope import Envelope
from emosv.models.ivector import Extractor
from emosv.models.moments import PRIOR_FRAMES, Moments
from emosv.models.plda import Covariances, Plda
from emosv.models.regression import logistic
from emosv.models.ubm import Ubm
from emosv.systems.gmm_ubm import GmmUbm


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frames(rng):
    return (
        rng.normal(0, 3, (6, 4))[rng.integers(6, size=3000)] + rng.normal(size=(3000, 4))
    ).astype("f")


def reference(model):
    peer = GaussianMixture(len(model.weights), covariance_type="diag")
    peer.weights_, peer.means_, peer.precisions_cholesky_ = (
        model.weights,
        model.means,
        model.variances**-0.5,
    )
    return peer


def test_gmm_likelihood_and_statistics_equal_scikit_learn(frames, rng):
    model = gmm.grow(frames, 6, rng)
    stats, posteriors = model.accumulate(frames), reference(model).predict_proba(frames)
    assert stats.per_frame == pytest.approx(reference(model).score(frames), abs=1e-4)
    np.testing.assert_allclose(stats.sums, posteriors.T @ gmm.expand(frames), rtol=1e-3, atol=0.02)
    halves = model.accumulate(frames[:700]) + model.accumulate(frames[700:])
    np.testing.assert_allclose(halves.sums, stats.sums, rtol=1e-4, atol=1e-2)
    centred = frames - model.means[2]
    np.testing.assert_allclose(
        model.scatters(frames)[2], centred.T * posteriors[:, 2] @ centred, rtol=0.01, atol=0.5
    )


def test_gmm_em_never_lowers_the_likelihood(frames, rng):
    model, history = gmm.Gmm.single(frames).split(2, rng).split(4, rng), []
    for _ in range(12):
        history.append((stats := model.accumulate(frames)).per_frame)
        model = model.maximise(stats)
    assert np.diff(history).min() > -1e-5 and history[-1] > history[0] + 0.5


def test_identical_frames_leave_a_finite_model(rng):
    frames = np.tile(np.float32([20, -3, 5]), (500, 1))
    model = gmm.grow(frames, 8, rng)
    background = Ubm.full(model, model.scatters(frames), len(frames))
    assert np.isfinite(background.stats([frames, frames + 1])).all()


def test_gmm_ubm_with_every_gaussian_is_the_map_likelihood_ratio(frames, rng):
    ubm, enrolment, tests = (
        gmm.grow(frames, 4, rng),
        frames[:200] + 0.5,
        [frames[200:260], frames[300:900]],
    )
    system = GmmUbm(ubm, settings("gmm_ubm.top=4").gmm_ubm)
    posteriors = reference(ubm).predict_proba(enrolment)
    counts = posteriors.sum(0)[:, None]
    alpha = counts / (counts + 16)
    adapted = gmm.Gmm(
        ubm.weights,
        alpha * (posteriors.T @ enrolment) / counts + (1 - alpha) * ubm.means,
        ubm.variances,
    )
    expected = [reference(adapted).score(test) - reference(ubm).score(test) for test in tests]
    np.testing.assert_allclose(
        system.score(system.enroll([[enrolment]]), tests)[0], expected, atol=1e-4
    )


def sample_stats(rng, loadings, count):
    counts = rng.uniform(2, 30, (count, len(loadings), 1))
    offsets = np.einsum("cdr,nr->ncd", loadings, rng.normal(size=(count, loadings.shape[2])))
    sums = counts * offsets + np.sqrt(counts) * rng.normal(size=offsets.shape)
    return np.concatenate([counts, sums], 2).astype("f")


@pytest.mark.parametrize("rank", [4, 5])  # the packed form differs for odd and even sizes
def test_ivectors_and_em_equal_the_textbook(rng, rank):
    loadings = rng.normal(0, 0.4, (6, 3, rank)).astype("f")
    stats, matrix = sample_stats(rng, loadings, 40), loadings.reshape(-1, rank).astype(float)
    means, moments = [], []
    for utterance in stats:
        covariance = np.linalg.inv(np.eye(rank) + matrix.T * np.repeat(utterance[:, 0], 3) @ matrix)
        means.append(covariance @ matrix.T @ utterance[:, 1:].ravel())
        moments.append(covariance + np.outer(means[-1], means[-1]))
    np.testing.assert_allclose(Extractor(loadings).extract(stats), means, atol=1e-4)

    updated = [
        stats[:, c, 1:].T @ means @ np.linalg.inv(np.tensordot(stats[:, c, 0], moments, 1))
        for c in range(6)
    ]
    sums = Extractor(loadings).accumulate([stats[:25], stats[25:]])
    ours = ivector.maximise(sums.second, sums.first, sums.prior / 40)
    np.testing.assert_allclose(ours, updated @ np.linalg.cholesky(np.mean(moments, 0)), atol=1e-3)


def test_em_raises_its_objective_and_recovers_the_subspace(rng):
    true = rng.normal(0, 0.4, (8, 4, 3))
    stats, history = sample_stats(rng, true, 3000), []
    model = ivector.start_by_svd(partial(ivector.covariance_product, [stats]), (32, 3), 3000, 0)
    for _ in range(5):
        history.append((sums := model.accumulate([stats])).objective / len(stats))
        model = Extractor(ivector.maximise(sums.second, sums.first, sums.prior / len(stats)))
    assert np.diff(history).min() > -1e-3
    found, true = model.loadings.reshape(-1, 3), true.reshape(-1, 3)
    np.testing.assert_allclose(found @ found.T, true @ true.T, atol=0.08)


def random_covariance(rng, size):
    root = rng.normal(size=(size, 2 * size))
    return root @ root.T / (2 * size)


@pytest.mark.parametrize("classes", [1, 3])
def test_plda_is_the_ratio_of_joint_gaussians(rng, classes):
    mean, between, offsets = (
        rng.normal(size=4),
        random_covariance(rng, 4),
        rng.normal(size=(classes, 4)),
    )
    within = np.stack([random_covariance(rng, 4) for _ in range(classes)])
    plda, enrolment, test = (
        Plda.of(Covariances(mean, between, offsets, within), 3),
        *rng.normal(size=(2, 4)),
    )

    def density(shared):
        return logsumexp(
            [
                multivariate_normal.logpdf(
                    np.append(enrolment, test),
                    np.append(mean + offsets[0], mean + offset),
                    np.block([[between + within[0] / 3, shared], [shared, between + noise]]),
                )
                for offset, noise in zip(offsets, within, strict=True)
            ]
        )

    score = plda.score(plda.enroll(enrolment[None]), test[None]).item()
    assert score == pytest.approx(density(between) - density(0 * between), abs=1e-3)


def test_plda_recovers_sampled_parameters(rng):
    between, within, offset = (
        random_covariance(rng, 3),
        random_covariance(rng, 3),
        np.array([1, 0, -1]),
    )
    speakers, classes = np.repeat(np.arange(2000), 40), np.tile([0, 1], 40_000)
    vectors = (
        rng.multivariate_normal(np.zeros(3), between, 2000)[speakers] + classes[:, None] * offset
    )
    vectors += rng.multivariate_normal(np.zeros(3), within, len(vectors))
    options = settings("backend.between_shrinkage=0", "backend.within_shrinkage=0").backend
    fitted = Covariances.fit(vectors, speakers, classes, options)
    np.testing.assert_allclose(fitted.between, between, atol=0.15)
    np.testing.assert_allclose(fitted.within[1], within, atol=0.08)
    np.testing.assert_allclose(fitted.offsets[1] - fitted.offsets[0], offset, atol=0.05)


def test_lda_spans_what_scikit_learn_finds_and_no_more(rng):
    speakers = np.repeat(np.arange(4), 2000)
    vectors = (
        2 * rng.normal(size=(4, 6))[speakers] + rng.normal(size=(8000, 6))
    ) @ random_covariance(rng, 6)
    ours = projections.lda_wccn(vectors, speakers, 200)(vectors[::400])
    theirs = LinearDiscriminantAnalysis().fit(vectors, speakers).transform(vectors[::400])
    theirs /= np.linalg.norm(theirs, axis=1, keepdims=True)
    assert ours.shape[1] == 3
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=0.05)


def test_eap_removes_the_direction_of_emotion(rng):
    speakers, emotions = np.repeat(np.arange(10), 20), np.tile([0, 1], 100)
    direction = np.array([3.0, 4, 0, 0])
    vectors = 5 * rng.normal(size=(10, 4))[speakers] + emotions[:, None] * direction
    np.testing.assert_allclose(
        direction @ projections.eap(vectors, speakers, emotions, 1).matrix, 0, atol=1e-4
    )


def test_logistic_regression_equals_scikit_learn(rng):
    rows, weights = rng.normal(size=(500, 3)), rng.random(500)
    labels = rows @ [2, -1, 0] + rng.normal(size=500) > 0
    peer = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10).fit(rows, labels, weights)
    np.testing.assert_allclose(
        logistic(rows, labels, weights, np.full(3, 2.0)), peer.coef_[0], atol=1e-4
    )


def test_a_fixed_channel_leaves_the_envelopes_alignment_and_shows_in_its_sums(frames):
    utterances, channel = np.array_split(frames, 40), np.arange(frames.shape[1], dtype="f")
    aligner = Envelope.train(utterances, components=4, rank=3, seed=0).ubm
    plain, moved = aligner.stats([utterances[0], utterances[0] + channel])
    np.testing.assert_allclose(moved[:, 0], plain[:, 0], atol=1e-2)
    expected = plain[:, :1] * (channel[1:] @ aligner.ubm.whiteners)
    np.testing.assert_allclose(moved[:, 1:] - plain[:, 1:], expected, rtol=1e-2, atol=1e-2)


def test_an_envelopes_rank_is_lowered_to_what_the_utterances_span(frames):
    envelope = Envelope.train(np.array_split(frames, 4), components=4, rank=200, seed=0)
    vectors = envelope.extract([frames[:1], frames])
    assert vectors.shape == (2, 3) and np.isfinite(vectors).all()


def test_moments_are_as_far_apart_as_the_means_and_the_covariances_roots(frames, rng):
    model = gmm.grow(frames, 4, rng)
    moments, utterances = Moments.of(model, 3), [frames[:50], frames[50:400] * 2]
    np.testing.assert_allclose(moments.deviations, frames[:, :3].std(0), rtol=1e-3)

    def naive(utterance):
        scaled = utterance[:, :3] / moments.deviations
        share = len(utterance) / (len(utterance) + PRIOR_FRAMES)
        covariance = share * np.cov(scaled.T, bias=True) + (1 - share) * np.eye(3)
        return np.append(scaled.mean(0), sqrtm(covariance))

    ours, expected = moments.extract(utterances), [naive(utterance) for utterance in utterances]
    assert np.linalg.norm(ours[0] - ours[1]) == pytest.approx(
        np.linalg.norm(expected[0] - expected[1]), rel=1e-4
    )


def test_a_fixed_channel_moves_the_moments_mean_alone(frames):
    plain, moved = Moments(np.ones(4, "f")).extract([frames, frames + np.float32(5)])
    np.testing.assert_allclose(moved - plain, [5] * 4 + [0] * 10, atol=1e-4)
