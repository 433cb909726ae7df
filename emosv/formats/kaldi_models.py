"""The UBM, the extractor and PLDA in the binary formats of Kaldi's own programs."""

import struct

import numpy as np
from scipy import linalg

from emosv.models.gmm import Gmm
from emosv.models.ivector import Extractor
from emosv.models.plda import Covariances
from emosv.models.projections import Projection
from emosv.models.ubm import Ubm
from emosv.types import Array

PRIOR_OFFSET = 1e6


def _integer(value: int) -> bytes:
    return struct.pack("<bi", 4, value)


def _array(array: Array, precision: str) -> bytes:
    """A vector or a matrix, in F(loat) or D(ouble)."""
    token = f"{precision}{'VM'[array.ndim - 1]} ".encode()
    data = array.astype("<f4" if precision == "F" else "<f8").tobytes()
    return token + b"".join(map(_integer, array.shape)) + data


def _symmetric(matrix: Array) -> bytes:
    return (
        b"DP "
        + _integer(len(matrix))
        + matrix[np.tril_indices(len(matrix))].astype("<f8").tobytes()
    )


def _file(*items: str | bytes) -> bytes:
    return b"\0B" + b"".join(
        f"{item} ".encode() if isinstance(item, str) else item for item in items
    )


def diagonal_gmm(gmm: Gmm) -> bytes:
    """final.dubm"""
    return _file(
        *("<DiagGMM>", "<GCONSTS>", _array(gmm.natural[:, 0], "F")),
        *("<WEIGHTS>", _array(gmm.weights, "F")),
        *("<MEANS_INVVARS>", _array(gmm.means / gmm.variances, "F")),
        *("<INV_VARS>", _array(1 / gmm.variances, "F"), "</DiagGMM>"),
    )


def ivector_extractor(ubm: Ubm, extractor: Extractor) -> bytes:
    """final.ie. It has no place for the means, so they ride on one extra, leading dimension."""
    whiteners = ubm.whiteners.astype(np.float64)
    loadings = np.linalg.solve(whiteners.swapaxes(1, 2), extractor.loadings)
    matrices = np.concatenate([ubm.gmm.means[:, :, None] / PRIOR_OFFSET, loadings], 2)
    precisions = b"".join(_symmetric(whitener @ whitener.T) for whitener in whiteners)
    return _file(
        *("<IvectorExtractor>", "<w>", _array(np.zeros((0, 0)), "D")),
        *("<w_vec>", _array(ubm.gmm.weights, "D")),
        *("<M>", _integer(len(matrices)), b"".join(_array(matrix, "D") for matrix in matrices)),
        *("<SigmaInv>", precisions),
        *("<IvectorOffset>", struct.pack("<bd", 8, PRIOR_OFFSET), "</IvectorExtractor>"),
    )


def transform(project: Projection) -> bytes:
    """transform.mat, for ivector-transform: drop the leading dimension, centre and whiten."""
    matrix = project.matrix.T
    return _file(
        _array(np.column_stack([np.zeros(len(matrix)), matrix, -matrix @ project.mean]), "F")
    )


def plda(model: Covariances) -> bytes:
    """plda, for vectors of length sqrt(R), which is what ivector-normalize-length makes."""
    scale, mean = np.sqrt(len(model.mean)), model.mean + model.offsets[0]
    psi, directions = linalg.eigh(model.between, model.within[0])
    parts = scale * mean, directions.T[::-1] / scale, psi[::-1]
    return _file("<Plda>", *(_array(part, "D") for part in parts), "</Plda>")
