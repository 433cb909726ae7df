"""Small operations on rows of vectors, shared by the back ends."""

from collections.abc import Sequence

import numpy as np

from emosv.types import Array


def unit_length(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def class_means(vectors: Array, labels: Array) -> tuple[Array, Array]:
    """The mean of each class in order of label, and each row's index among those."""
    _, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    groups = np.split(np.argsort(index, kind="stable"), np.cumsum(counts)[:-1])
    return np.stack([vectors[rows].mean(0) for rows in groups]), index


def run_means(rows: Array, counts: Sequence[int] | Array) -> Array:
    """The mean of each run of consecutive rows. Every count is 1 or more."""
    sums = np.add.reduceat(rows, np.cumsum(counts) - counts)
    return (sums.T / np.asarray(counts, np.result_type(sums, np.float32))).T


def scatter(centred: Array) -> Array:
    """The covariance of centred rows, in float64 for the factorisations that follow."""
    return (centred.T @ centred).astype(np.float64) / max(1, len(centred))


def shrink(covariance: Array, share: float) -> Array:
    """Move part of the way to the multiple of the identity that has the same trace."""
    level = np.trace(covariance) / len(covariance)
    return (1 - share) * covariance + (share * level + 1e-6 * level + 1e-12) * np.eye(
        len(covariance)
    )


def within_covariance(vectors: Array, labels: Array, shrinkage: float = 0) -> Array:
    """The covariance about class means, shrunk at least as far as its degrees of freedom ask."""
    means, index = class_means(vectors, labels)
    dimension, freedom = vectors.shape[1], len(vectors) - len(means)
    return shrink(
        scatter(vectors - means[index]), max(shrinkage, dimension / (dimension + 2 * freedom))
    )


def whitener(covariance: Array) -> Array:
    """A with A' C A = I, so that `rows @ A` is white."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def standardised(vectors: Array, shrinkage: float = 0.05) -> tuple[Array, Array]:
    """The mean, and a whitener about it."""
    mean = vectors.mean(0)
    return mean, whitener(shrink(scatter(vectors - mean), shrinkage)).astype(np.float32)


def mahalanobis(vectors: Array, mean: Array, whiten: Array) -> Array:
    """Return the squared Mahalanobis distances, divided by the dimension."""
    return np.square((vectors - mean) @ whiten).mean(1)


def log_sum_exp(values: Array) -> Array:
    """Over the first axis. The clamp keeps slow denormals away."""
    top = values.max(0)
    return top + np.log(np.exp(np.maximum(values - top, -60)).sum(0))
