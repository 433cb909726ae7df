"""Which speakers' models meet which tests."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emosv.types import Array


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
        """Blocks of `size` models, each with the positions of its trials in the list."""
        order = np.argsort(self.model, kind="stable")
        blocks, starts = np.unique(self.model[order] // size, return_index=True)
        for block, own in zip(blocks.tolist(), np.split(order, starts)[1:], strict=True):
            yield slice(block * size, (block + 1) * size), own
