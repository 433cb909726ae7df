"""The total variability model M = m + Tw (Eq. 1 of both papers): EM for T, and exact i-vectors.

Statistics come whitened by the UBM, (utterances, C, 1 + D), so every residual covariance is I.
Symmetric R x R matrices are held in LAPACK's rectangular full packed form. A batch's precisions
are then one matrix product of half the size, and Cholesky works on them with no unpacking.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack

from emosv.errors import EmosvError
from emosv.options import Supervectors
from emosv.types import Array

SVD_SHIFT = 0.45  # of the least variance that is kept; past a half, the smallest would grow back


def pack(matrix: Array) -> Array:
    return lapack.strttf(matrix)[0]


def unpack(packed: Array, rank: int) -> Array:
    upper = lapack.stfttr(rank, packed)[0]
    return np.triu(upper) + np.triu(upper, 1).T


def _factorise(packed: Array, rank: int) -> None:
    """Replace a packed matrix by its Cholesky factor."""
    if lapack.spftrf(rank, packed, overwrite_a=True)[1]:
        raise EmosvError("the i-vector model is ill-conditioned; lower extractor.rank")


def _solve(factor: Array, vector: Array) -> Array:
    """Solve a system, given its packed Cholesky factor.

    For one vector, LAPACK's own solver takes twice as long.
    """
    upper = lapack.stfttr(len(vector), factor)[0]
    return blas.strsv(upper, blas.strsv(upper, vector, trans=True))


def _add_product(total: Array, left: Array, right: Array) -> None:
    """total += left.T @ right, with no temporary of total's size."""
    blas.sgemm(1, right.T, left.T, beta=1, c=total.T, trans_b=True, overwrite_c=True)


def _split(stats: Array) -> tuple[Array, Array]:
    """Return counts N (utterances, C) and first-order sums F (utterances, CD)."""
    return np.ascontiguousarray(stats[:, :, 0]), stats[:, :, 1:].reshape(len(stats), -1)


def _covariance_weights(counts: Array, stride: int) -> Array:
    """In each group of utterances of like length, the middle one counts for the whole group."""
    weights = np.zeros(len(counts))
    by_length = np.argsort(counts.sum(1), kind="stable")
    for group in np.split(by_length, range(stride, len(counts), stride)):
        weights[group[len(group) // 2]] = len(group)
    return weights


@dataclass(frozen=True)
class ExtractorStats:
    """Sums over utterances; those of two shards add."""

    second: Array  # (C, packed): N_c E[ww']
    first: Array  # (C, D, R): F_c E[w]'
    prior: Array  # (packed,): E[ww']
    objective: float  # log-likelihood, less that of T = 0


@dataclass(frozen=True)
class Extractor:
    loadings: Array  # (C, D, R): T, in units of the UBM's standard deviations

    @property
    def rank(self) -> int:
        return self.loadings.shape[2]

    @cached_property
    def _identity(self) -> Array:
        return pack(np.eye(self.rank, dtype=np.float32))

    @cached_property
    def _grams(self) -> Array:
        """T_c'T_c for each component, (C, packed)."""
        grams = np.zeros((len(self.loadings), len(self._identity)), np.float32)
        for gram, block in zip(grams, self.loadings, strict=True):
            lapack.ssfrk(self.rank, len(block), 1, block.T, 0, gram, overwrite_c=True)
        return grams

    def _posteriors(self, counts: Array, sums: Array) -> tuple[Array, Array, Array]:
        """Return Cholesky factors of I + sum N_c T_c'T_c, the projections T'F, and E[w]."""
        factors = counts @ self._grams
        factors[:, self._identity > 0] += 1
        # Unlike @, dot lets other threads run even when there is one utterance.
        projections = np.dot(sums, self.loadings.reshape(-1, self.rank))
        means = np.empty_like(projections)
        for row, factor in enumerate(factors):
            _factorise(factor, self.rank)
            means[row] = _solve(factor, projections[row])
        return factors, projections, means

    def extract(self, stats: Array) -> Array:
        """Return i-vectors, (utterances, R)."""
        return self._posteriors(*_split(stats))[2]

    def accumulate(self, batches: Iterable[Array], covariance_stride: int = 1) -> ExtractorStats:
        """The E step, where E[ww'] is the posterior's covariance plus its mean's outer product.

        The covariance costs a whole inverse. With a stride of n, one utterance in n gives it, at n
        times the weight. Lending it to the others instead would bias T, since it is smallest along
        the components that its own utterance visits. The means are always exact.
        """
        second, first = np.zeros_like(self._grams), np.zeros(self.loadings.shape, np.float32)
        prior, objective = np.zeros_like(self._identity), 0.0
        for stats in batches:
            counts, sums = _split(stats)
            moments, projections, means = self._posteriors(counts, sums)
            log_determinant = 2 * np.log(moments[:, self._identity > 0]).sum(dtype=np.float64)
            objective += float((projections * means).sum(dtype=np.float64) - log_determinant) / 2
            weights = _covariance_weights(counts, covariance_stride)
            for moment, mean, weight in zip(moments, means, weights, strict=True):
                if weight:
                    lapack.spftri(self.rank, moment, overwrite_a=True)
                lapack.ssfrk(self.rank, 1, 1, mean[:, None], weight, moment, overwrite_c=True)
            _add_product(second, counts, moments)
            _add_product(first.reshape(-1, self.rank), sums, means)
            prior += moments.sum(0)
        return ExtractorStats(second, first, prior, objective)


class Aligner(Protocol):
    """A UBM of any kind."""

    def stats(self, utterances: Iterable[Array]) -> Array:
        """Return each utterance's whitened Baum-Welch statistics, (utterances, C, 1 + D)."""


class IVectorModel:
    """From frames to statistics to i-vectors. Its subclasses differ in their UBM alone."""

    ubm: Aligner
    extractor: Extractor

    def extract(self, utterances: Iterable[Array]) -> Array:
        return self.extractor.extract(self.ubm.stats(utterances))


def maximise(second: Array, first: Array, prior_moment: Array) -> Array:
    """The M step for any run of components, then minimum divergence.

    `prior_moment` is the packed mean of E[ww']. Folding its Cholesky factor into T makes the
    i-vectors' second moment I, as the prior says, which speeds EM up.
    """
    rank = first.shape[2]
    diagonal = np.flatnonzero(pack(np.eye(rank, dtype=np.float32)))
    loadings = np.empty(first.shape, np.float32)
    for component, packed in enumerate(second):
        factor = packed.copy()
        # A component that few utterances visit has a singular moment in float32.
        factor[diagonal] += 1e-5 * factor[diagonal].mean() + 1e-6
        _factorise(factor, rank)
        loadings[component] = lapack.spftrs(rank, factor, first[component].T)[0].T
    root = np.linalg.cholesky(unpack(prior_moment, rank).astype(np.float64))
    return (loadings.reshape(-1, rank) @ root.astype(np.float32)).reshape(first.shape)


def covariance_product(
    batches: Iterable[Array], basis: Array, kind: Supervectors = "normalised"
) -> tuple[Array, Array]:
    """Z'Z @ basis, (CD, R), for supervectors z; and each component's summed occupancy, (C,).

    `normalised`: z = F / sqrt(N + 1), whose noise is about white. The occupancy is N.
    `map`: z = F / (N + 1), the MAP offset of the means. The occupancy is N / (N + 1), the share of
    the true offset that z shows. Its principal directions lie nearer to those that EM finds.
    """
    product, occupancy = np.zeros(basis.shape, np.float32), np.zeros(1)
    for stats in batches:
        counts, sums = stats[:, :, :1], stats[:, :, 1:]
        divisors = counts + 1 if kind == "map" else np.sqrt(counts + 1)
        supervectors = (sums / divisors).reshape(len(stats), -1)
        _add_product(product, supervectors, supervectors @ basis)
        occupancy = occupancy + (counts / divisors if kind == "map" else counts).sum(0)[:, 0]
    return product, occupancy


def _orthonormalise(product: Array) -> tuple[Array, Array]:
    """Left singular vectors and singular values of a tall matrix, largest first."""
    wide = product.astype(np.float64)
    squares, rotation = np.linalg.eigh(wide.T @ wide)
    values = np.sqrt(np.maximum(squares[::-1], 1e-12 * squares[-1] + 1e-30))
    vectors = product @ (rotation[:, ::-1] / values).astype(np.float32)
    # An eigenvector's sign is arbitrary; fix it, so that every machine gets the same i-vectors.
    return vectors * np.where(vectors.sum(0) < 0, np.float32(-1), np.float32(1)), values


def start_by_svd(
    multiply: Callable[[Array], Sequence[Array]],
    shape: tuple[int, int],
    utterances: int,
    seed: int,
    passes: int = 2,
    kind: Supervectors = "normalised",
) -> Extractor:
    """Estimate T, (CD, R), from the supervectors' principal directions, by a randomised SVD.

    `multiply(basis)` is `covariance_product` over all the utterances. Each pass is a step of
    subspace iteration. Once the variances are roughly known, a shift damps the directions that are
    not wanted, and a pass does the work of two.
    """
    basis = np.random.default_rng(seed).standard_normal(shape, np.float32)
    shift = 0.0
    for done in range(1, passes + 1):
        product, occupancy = multiply(basis)
        basis, shifted = _orthonormalise(product / utterances - shift * basis)
        variances = shifted + shift
        shift = SVD_SHIFT * float(variances[-1]) if done >= 2 else 0.0
    loadings = (basis * np.sqrt(variances)).reshape(len(occupancy), -1, shape[1])
    if kind == "map":
        # Halved, since the variances hold noise too. Ten utterances steady a rare component.
        scale = 2 * (occupancy + 10) / utterances
    else:
        scale = np.sqrt(occupancy / utterances + 1)
    return Extractor((loadings / scale[:, None, None]).astype(np.float32))
