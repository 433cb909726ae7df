"""The quick route to the T-matrix, against exact EM and an exact SVD, on sampled statistics."""

from functools import partial

import numpy as np
import pytest
from helpers import settings

from emosv.models import ivector
from emosv.models.ivector import Extractor
from emosv.models.training import extractor_shard_size, train_extractor
from emosv.shards import shards

COMPONENTS, DIMENSION, RANK = 24, 5, 10
EXACT = "supervectors=normalised", "svd_passes=2", "iterations=5", "covariance_stride=1"


@pytest.fixture(scope="module")
def sampled():
    """T, and statistics of short utterances of many lengths, which visit few components each."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(0, 0.5, (COMPONENTS, DIMENSION, RANK)) / np.arange(1, RANK + 1) ** 0.5
    lengths = rng.uniform(20, 150, (3000, 1))
    counts = (lengths * rng.dirichlet(np.full(COMPONENTS, 0.4), 3000))[:, :, None]
    offsets = np.einsum("cdr,nr->ncd", loadings, rng.normal(size=(3000, RANK)))
    sums = counts * offsets + np.sqrt(counts) * rng.normal(size=offsets.shape)
    return loadings.astype("f"), np.concatenate([counts, sums], 2).astype("f")


def train(stats, *assignments):
    options = settings(*(f"extractor.{each}" for each in (f"rank={RANK}", *assignments))).extractor
    return train_extractor([stats], options, seed=0)


def test_the_default_route_fits_held_out_speech_nearly_as_five_exact_iterations(sampled):
    training, held_out = sampled[1][:2000], sampled[1][2000:]
    start, quick, exact = (
        train(training, *route).accumulate([held_out]).objective
        for route in (["iterations=0"], [], EXACT)
    )
    assert quick > exact - 0.05 * (exact - start)


def test_sampled_covariances_give_the_exact_sums_on_average(sampled):
    model, stats = Extractor(sampled[0]), sampled[1][:2995]
    exact, quick = (model.accumulate([stats], stride) for stride in (1, 8))
    assert quick.objective == exact.objective and np.array_equal(quick.first, exact.first)
    assert not np.array_equal(quick.second, exact.second)
    np.testing.assert_allclose(quick.prior / len(stats), exact.prior / len(stats), atol=0.01)
    assert np.linalg.norm(quick.second - exact.second) < 0.04 * np.linalg.norm(exact.second)


def test_more_passes_reach_the_exact_svd(sampled):
    stats = sampled[1]
    supervectors = (stats[:, :, 1:] / np.sqrt(stats[:, :, :1] + 1)).reshape(len(stats), -1)
    variances = np.linalg.svd(supervectors, compute_uv=False)[:4] ** 2 / len(stats)
    multiply, shape = partial(ivector.covariance_product, [stats]), (COMPONENTS * DIMENSION, 4)
    loadings = ivector.start_by_svd(multiply, shape, len(stats), 0, passes=25).loadings
    scaled = loadings * np.sqrt(stats[:, :, :1].mean(0) + 1)[:, :, None]
    np.testing.assert_allclose((scaled**2).sum((0, 1)), variances, rtol=0.01)


def test_components_that_are_rare_or_unseen_stay_small(sampled):
    stats = sampled[1][:300].copy()
    stats[:, 0] = stats[1:, 1] = 0
    assert np.abs(train(stats).loadings).max() < 10


def test_more_data_gives_a_cluster_more_shards():
    counts = [len(shards(range(n), extractor_shard_size(n, 26, 300))) for n in (3343, 500_000)]
    assert counts[0] == 2 and counts[1] >= 100
