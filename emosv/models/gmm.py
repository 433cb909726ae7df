"""Gaussian mixtures with diagonal covariances: the universal background model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emosv.types import Array

BLOCK_CELLS = 2**17  # frames x components in one block, so that it stays in cache
LOG_FLOOR = np.float32(-40)  # exp() of less gives denormals in the products, which are slow
VARIANCE_FLOOR = 1e-3  # as a share of the data's variance
MIN_OCCUPANCY = 3.0


@dataclass(frozen=True)
class GmmStats:
    """Posterior-weighted sums of [1, x, x²], (C, 1 + 2D). Those of two shards add."""

    sums: Array
    log_likelihood: float

    def __add__(self, other: GmmStats) -> GmmStats:
        return GmmStats(self.sums + other.sums, self.log_likelihood + other.log_likelihood)

    @property
    def per_frame(self) -> float:
        return float(self.log_likelihood / self.sums[:, 0].sum())


def expand(frames: Array) -> Array:
    """Return [1, x, x²], in which a Gaussian's log density is linear."""
    return np.hstack([np.ones((len(frames), 1), np.float32), frames, np.square(frames)])


@dataclass(frozen=True)
class Gmm:
    weights: Array  # (C,)
    means: Array  # (C, D)
    variances: Array  # (C, D)

    @classmethod
    def single(cls, frames: Array) -> Gmm:
        """Return one Gaussian over the frames, to grow from."""
        wide = frames.astype(np.float64)
        return cls(np.ones(1), wide.mean(0)[None], wide.var(0)[None] + 1e-6)

    @cached_property
    def natural(self) -> Array:
        """The parameters (C, 1 + 2D) for which natural @ [1, x, x²] is log weight + log density."""
        precisions = 1 / self.variances
        spread = np.log(2 * np.pi * self.variances) + self.means**2 * precisions
        constants = np.log(self.weights) - spread.sum(1) / 2
        columns = [constants, self.means * precisions, -precisions / 2]
        return np.column_stack(columns).astype(np.float32)

    def blocks(self, frames: Array) -> Iterator[tuple[Array, Array]]:
        """Per block of T frames: their expansion (T, 1 + 2D) and joint log densities (C, T)."""
        step = max(128, min(1024, BLOCK_CELLS // len(self.weights)))
        for start in range(0, len(frames), step):
            expanded = expand(frames[start : start + step])
            yield expanded, self.natural @ expanded.T

    def _alignments(self, frames: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Per block: the expansion, posteriors (C, T) not yet divided by their sums, those sums,
        and each frame's log-likelihood."""
        ones = np.ones(len(self.weights), np.float32)
        for expanded, joint in self.blocks(frames):
            best = joint.max(0)
            joint -= best
            np.exp(joint.clip(LOG_FLOOR, 0, out=joint), out=joint)
            total = ones @ joint
            yield expanded, joint, total, best + np.log(total)

    def posteriors(self, frames: Array) -> Array:
        """Return each Gaussian's posterior for each frame, (C, T)."""
        return np.hstack([weights / total for _, weights, total, _ in self._alignments(frames)])

    def accumulate(self, frames: Array, order: int = 2) -> GmmStats:
        """The E step. With order 1 the sums stop at [1, x]: Baum-Welch statistics."""
        width = 1 + order * frames.shape[1]
        sums, log_likelihood = np.zeros((len(self.weights), width)), 0.0
        for expanded, weights, total, likelihoods in self._alignments(frames):
            # Dividing the frames is cheaper than dividing the C posteriors of each.
            sums += weights @ (expanded[:, :width] / total[:, None])
            log_likelihood += float(likelihoods.sum(dtype=np.float64))
        return GmmStats(sums, log_likelihood)

    def scatters(self, frames: Array) -> Array:
        """Return posterior-weighted sums of (x - m_c)(x - m_c)', (C, D, D)."""
        dimension = frames.shape[1]
        sums = np.zeros((len(self.weights), dimension, dimension))
        for expanded, weights, total, _ in self._alignments(frames):
            for component, posteriors in enumerate(weights / total):
                near = posteriors > 1e-4
                centred = expanded[near, 1 : 1 + dimension] - self.means[component].astype(
                    np.float32
                )
                centred *= np.sqrt(posteriors[near, None])
                sums[component] += centred.T @ centred
        return sums

    def maximise(self, stats: GmmStats) -> Gmm:
        """The M step. A component that saw next to nothing keeps its mean and variance."""
        counts = stats.sums[:, :1]
        first, second = np.hsplit(stats.sums[:, 1:], 2)
        overall = second.sum(0) / counts.sum() - (first.sum(0) / counts.sum()) ** 2
        seen, safe = counts >= MIN_OCCUPANCY, np.maximum(counts, 1e-3)
        means = np.where(seen, first / safe, self.means)
        variances = np.where(seen, second / safe - means**2, self.variances)
        floor = VARIANCE_FLOOR * np.maximum(overall, 1e-3)
        return Gmm(safe[:, 0] / safe.sum(), means, np.maximum(variances, floor))

    def split(self, components: int, rng: np.random.Generator) -> Gmm:
        """Split the heaviest components in two, up to `components` or twice as many as now."""
        chosen = np.argsort(-self.weights, kind="stable")[: components - len(self.weights)]
        deviations = np.sqrt(self.variances[chosen] / self.means.shape[1])
        nudge = deviations * rng.standard_normal(deviations.shape)
        weights, means = self.weights.copy(), self.means.copy()
        weights[chosen] /= 2
        means[chosen] -= nudge
        return Gmm(
            np.concatenate([weights, weights[chosen]]),
            np.vstack([means, means[chosen] + 2 * nudge]),
            np.vstack([self.variances, self.variances[chosen]]),
        )

    def map_means(self, stats: Array, relevance: float) -> Array:
        """MAP-adapted means from Baum-Welch statistics, (..., C, 1 + D) to (..., C, D)."""
        return (stats[..., 1:] + relevance * self.means) / (stats[..., :1] + relevance)


def frames_to_grow(components: int) -> int:
    return max(20_000, 100 * components)


def grow(frames: Array, components: int, rng: np.random.Generator) -> Gmm:
    """Return a starting model, by splitting and EM on a subset of frames that grows with it."""
    frames = rng.permutation(frames)
    gmm = Gmm.single(frames)
    while len(gmm.weights) < components:
        gmm = gmm.split(components, rng)
        subset = frames[: frames_to_grow(len(gmm.weights))]
        for _ in range(4):
            gmm = gmm.maximise(gmm.accumulate(subset))
    return gmm


def fit(frames: Array, components: int, iterations: int, rng: np.random.Generator) -> Gmm:
    """Grow a model, and refine it by EM on all of the frames."""
    gmm = grow(frames, components, rng)
    for _ in range(iterations):
        gmm = gmm.maximise(gmm.accumulate(frames))
    return gmm
