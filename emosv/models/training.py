"""The training loops of the UBM and the T-matrix, over shards of utterances.

A shard is anything that yields one array for each utterance, as often as it is asked: in a
notebook, a list. The defaults work in memory, in this process. The recipe passes in a map that runs
on its jobs, and a loop that leaves checkpoints.

    ubm = train_ubm([frames], config.ubm, seed=0)
    extractor = train_extractor([ubm.stats(frames)], config.extractor, seed=0)
"""

import itertools
import logging
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np

from emosv.models import gmm, ivector
from emosv.models.gmm import Gmm, GmmStats
from emosv.models.ivector import Extractor
from emosv.models.ubm import Ubm
from emosv.options import ExtractorOptions, Supervectors, UbmOptions
from emosv.types import Array

RUN_FRAMES = 8192  # that the UBM aligns at a time
BATCH_UTTERANCES = 256  # whose i-vectors are solved at a time
SUM_CELLS = 12_000_000  # of the shards' sums, that one job adds up

log = logging.getLogger("emosv")

Shard = Iterable[Array]
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
type Loop[Model] = Callable[[Callable[[], Model], Callable[[Model, int], Model], int], Model]


class Rows(Protocol):
    """An array, or something that can fetch a run of its rows."""

    def __getitem__(self, rows: slice, /) -> Array: ...


Store = Callable[[Array], Rows]


def in_memory() -> AbstractContextManager[Store]:
    return nullcontext(np.asarray)


def repeat[Model](
    start: Callable[[], Model], improve: Callable[[Model, int], Model], iterations: int
) -> Model:
    return reduce(improve, range(1, iterations + 1), start())


def _runs(utterances: Iterable[Array]) -> Iterator[Array]:
    """Yield the frames, in runs long enough for large matrix products."""
    held: list[Array] = []
    for frames in utterances:
        held.append(frames)
        if sum(map(len, held)) >= RUN_FRAMES:
            yield np.vstack(held)
            held = []
    if held:
        yield np.vstack(held)


def accumulate(model: Gmm, shard: Shard) -> GmmStats:
    return reduce(operator.add, map(model.accumulate, _runs(shard)))


def scatter(model: Gmm, shard: Shard) -> Array:
    return reduce(operator.add, map(model.scatters, _runs(shard)))


def train_ubm(
    shards: Sequence[Shard],
    options: UbmOptions,
    seed: int,
    map_shards: Map = map,
    loop: Loop[Gmm] = repeat,
) -> Ubm:
    """Grow a UBM by splitting, and refine it by EM. An utterance is its frames, (T, D)."""
    frames = sum(len(utterance) for shard in shards for utterance in shard)

    def start() -> Gmm:
        stride = max(1, frames // gmm.frames_to_grow(options.components))
        subset = np.vstack([run[::stride].copy() for run in _runs(itertools.chain(*shards))])
        return gmm.grow(subset, options.components, np.random.default_rng(seed))

    def improve(model: Gmm, iteration: int) -> Gmm:
        stats = reduce(operator.add, map_shards(partial(accumulate, model), shards))
        log.info("iteration %d: %.4f a frame over %d frames", iteration, stats.per_frame, frames)
        return model.maximise(stats)

    model = loop(start, improve, options.iterations)
    if options.residual == "diagonal":
        return Ubm.diagonal(model)
    scatters = reduce(operator.add, map_shards(partial(scatter, model), shards))
    return Ubm.full(model, scatters, frames)


def _batches(shard: Shard) -> Iterator[Array]:
    utterances = iter(shard)
    while batch := list(itertools.islice(utterances, BATCH_UTTERANCES)):
        yield np.stack(batch)


def multiply(basis: Rows, kind: Supervectors, store: Store, shard: Shard) -> tuple[Rows, Array]:
    product, occupancy = ivector.covariance_product(_batches(shard), np.asarray(basis[:]), kind)
    return store(product), occupancy


def expect(
    loadings: Rows, covariance_stride: int, store: Store, shard: Shard
) -> tuple[Rows, Rows, Array, float]:
    stats = Extractor(np.asarray(loadings[:])).accumulate(_batches(shard), covariance_stride)
    return store(stats.second), store(stats.first), stats.prior, stats.objective


def add(sums: Sequence[Rows], run: slice) -> Array:
    return reduce(operator.iadd, (each[run] for each in sums[1:]), np.array(sums[0][run]))


def maximise(second: Sequence[Rows], first: Sequence[Rows], prior: Array, run: slice) -> Array:
    return ivector.maximise(add(second, run), add(first, run), prior)


def _row_runs(rows: int, cells: int) -> list[slice]:
    """Cut rows into runs, for the jobs that add up `cells` numbers in all."""
    size = math.ceil(rows / math.ceil(cells / SUM_CELLS))
    return [slice(start, start + size) for start in range(0, rows, size)]


def extractor_shard_size(utterances: int, dimension: int, rank: int) -> float:
    """A shard's sums cost the same however long it is, so larger sets get longer shards.

    That stops where the sums are half the size of the statistics that the shard reads. From there
    on, more data gives more shards, and a cluster can use more workers.
    """
    sums, statistics = rank * (rank + 1) / 2 + dimension * rank, 1 + dimension
    return min(30 * math.sqrt(utterances), max(1000, 2 * sums / statistics))


def spanned_rank(rank: int, utterances: int, shape: tuple[int, ...]) -> int:
    """Lower a rank to what so many utterances' statistics span, each of shape (C, 1 + D)."""
    return min(rank, shape[0] * (shape[1] - 1), utterances - 1)


def train_extractor(
    shards: Sequence[Any],
    options: ExtractorOptions,
    seed: int,
    map_shards: Map = map,
    loop: Loop[Extractor] = repeat,
    scratch: Callable[[], AbstractContextManager[Store]] = in_memory,
) -> Extractor:
    """Train T by a randomised SVD, then EM.

    An utterance is its `Ubm.stats`, (C, 1 + D); shards have a length.

    The shards' sums can run to gigabytes. `scratch` may keep them on disk for one pass, and a
    second map adds them up by runs of rows, so they need never pass through this process.
    """
    utterances, (components, width) = sum(map(len, shards)), next(iter(shards[0])).shape
    rank = spanned_rank(options.rank, utterances, (components, width))

    def product(basis: Array) -> Sequence[Array]:
        with scratch() as store:
            work = partial(multiply, store(basis), options.supervectors, store)
            products, occupancies = zip(*map_shards(work, shards), strict=True)
            runs = _row_runs(len(basis), basis.size * len(shards))
            total = np.concatenate(list(map_shards(partial(add, products), runs)))
            return total, reduce(operator.add, occupancies)

    def improve(model: Extractor, iteration: int) -> Extractor:
        with scratch() as store:
            work = partial(expect, store(model.loadings), options.covariance_stride, store)
            second, first, priors, objectives = zip(*map_shards(work, shards), strict=True)
            log.info("iteration %d: %.4f an utterance", iteration, sum(objectives) / utterances)
            prior = reduce(operator.add, priors) / utterances
            runs = _row_runs(components, components * len(prior) * len(shards))
            solved = map_shards(partial(maximise, second, first, prior), runs)
            return Extractor(np.concatenate(list(solved)))

    def start() -> Extractor:
        shape, kind = (components * (width - 1), rank), options.supervectors
        return ivector.start_by_svd(product, shape, utterances, seed, options.svd_passes, kind)

    return loop(start, improve, options.iterations)


def train_svd_extractor(stats: Array, rank: int, seed: int) -> Extractor:
    """Run `train_extractor` with no EM, on statistics in memory, (utterances, C, 1 + D)."""
    options = ExtractorOptions(
        rank=rank,
        supervectors="normalised",
        svd_passes=2,
        iterations=0,
        covariance_stride=1,
        max_utterances=None,
    )
    return train_extractor([stats], options, seed)
