"""Which speakers' models meet which tests."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emosv.shards import shards
from emosv.types import Array

TILE_TRIALS = 2_000_000  # on average, at most
PRODUCTS_AT_ONCE = 2048  # Their rows stay in the processor's cache.
DENSE = 0.2  # past this share of models x tests, the whole matrix is quicker than a list


def _renumbered(numbers: Array) -> tuple[Array, Array]:
    """Return what np.unique(numbers, return_inverse=True) does, with no sort."""
    is_used = np.bincount(numbers) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[numbers]


def _positions_by_run(numbers: Array, runs: Sequence[Sequence[int]]) -> list[Array]:
    """Return, for each run of consecutive numbers from 0, the positions that hold one of them."""
    lengths = [len(run) for run in runs]
    # numpy sorts integers of 8 or 16 bits in linear time.
    run_of = np.arange(len(runs), dtype=np.min_scalar_type(len(runs))).repeat(lengths)[numbers]
    return np.split(np.argsort(run_of, kind="stable"), np.bincount(run_of).cumsum()[:-1])


@dataclass(frozen=True)
class Tile:
    """A part of a list of trials, with the models and the tests that it needs."""

    rows: Array  # the trials' positions in the list
    models: Array  # their numbers in the list, ascending
    tests: Array
    trials: TrialIndex  # by position in `models` and `tests`


@dataclass(frozen=True)
class TrialIndex:
    """Each trial's model and test, by number: a list of trials, or a whole matrix of them.

    Indexing with the two gives any value of the models or of the tests in the trials' shape.
    """

    model: Array  # (trials,), or (S, 1)
    test: Array  # (trials,), or (1, T)

    @classmethod
    def matrix(cls, models: int, tests: int) -> TrialIndex:
        return cls(np.arange(models)[:, None], np.arange(tests)[None])

    @property
    def is_matrix(self) -> bool:
        return self.model.ndim == 2

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.model.shape, self.test.shape)

    @cached_property
    def runs(self) -> tuple[Array, list[tuple[int, slice]]]:
        """The order that sorts a list by model, and each model's run within that order."""
        counts = np.bincount(self.model)
        spans = enumerate(itertools.pairwise([0, *np.cumsum(counts).tolist()]))
        runs = [(model, slice(*span)) for model, span in spans if counts[model]]
        return np.argsort(self.model, kind="stable"), runs

    def by_model(self, size: int = 1) -> Iterator[tuple[slice, Array]]:
        """Yield blocks of `size` models, each with the positions of its trials in the list."""
        order = np.argsort(self.model, kind="stable")
        blocks, starts = np.unique(self.model[order] // size, return_index=True)
        for block, rows in zip(blocks.tolist(), np.split(order, starts)[1:], strict=True):
            yield slice(block * size, (block + 1) * size), rows

    def inner_products(self, models: Array, tests: Array) -> Array:
        """Return each trial's, of a row of `models` and a row of `tests`."""
        if self.is_matrix:
            return models @ tests.T
        runs = np.array_split(np.arange(len(self.model)), 1 + len(self.model) // PRODUCTS_AT_ONCE)
        return np.concatenate([np.vecdot(models[self.model[r]], tests[self.test[r]]) for r in runs])

    def _tile(self, rows: Array) -> Tile:
        (models, model), (tests, test) = _renumbered(self.model[rows]), _renumbered(self.test[rows])
        return Tile(rows, models, tests, TrialIndex(model, test))

    def tiles_of_models(self, size: float) -> Iterator[Tile]:
        """Cut a list into tiles of at most `size` models, with each model in one tile."""
        if len(self.model):
            models, model = _renumbered(self.model)
            yield from map(self._tile, _positions_by_run(model, shards(range(len(models)), size)))

    def tiles_of_tests(self, size: float) -> Iterator[Tile]:
        """Cut a list into tiles of at most `size` tests, with each test in one tile."""
        if len(self.test):
            tests, test = _renumbered(self.test)
            size = max(1, min(size, TILE_TRIALS * len(tests) / len(test)))
            yield from map(self._tile, _positions_by_run(test, shards(range(len(tests)), size)))

    def to_score(self) -> TrialIndex:
        """Return a tile's list, or its whole matrix if that is quicker to score."""
        models, tests = int(self.model.max()) + 1, int(self.test.max()) + 1
        return self.matrix(models, tests) if len(self.test) > DENSE * models * tests else self

    def listed(self, values: Array) -> Array:
        """Return this list's float32 values, from those of the trials that `to_score` gave."""
        return (values[self.model, self.test] if values.ndim == 2 else values).astype(np.float32)
