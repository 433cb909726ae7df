#!/usr/bin/env python3
"""Stage 4: the T-matrix, by a randomised SVD of the statistics and EM with minimum divergence."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from emosv.errors import EmosvError
from emosv.io.archives import Archived, load
from emosv.io.arrays import save_model
from emosv.io.files import replacing
from emosv.models.ivector import Extractor
from emosv.models.training import Store, extractor_shard_size, spanned_rank, train_extractor
from emosv.parallel.resources import extractor_bytes
from emosv.pipeline.arguments import Training
from emosv.pipeline.checkpoint import Resumable
from emosv.pipeline.parts import TRAINING, fingerprint, read_indexes, sample
from emosv.pipeline.step import Step, log, run_step
from emosv.shards import shards
from emosv.types import Array


@dataclass(frozen=True)
class OnDisk:
    """An array that one job leaves for another."""

    path: Path

    def __getitem__(self, rows: slice) -> Array:
        return np.load(self.path, mmap_mode="r")[rows]


def store(scratch: Path, array: Array) -> OnDisk:
    # Each has a new name, so that a worker given up for lost cannot spoil a later iteration.
    with replacing(path := scratch / f"{secrets.token_hex(8)}.npy") as file:
        np.save(file, array)
    return OnDisk(path)


@contextmanager
def on_disk(scratch: Path) -> Iterator[Store]:
    try:
        yield partial(store, scratch)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def main(step: Step, stats_dir: Training, extractor_dir: Path) -> None:
    options, seed = step.config.extractor, step.config.seed
    indexes = read_indexes(stats_dir, "stats", TRAINING).values()
    records = sample([r for index in indexes for r in index.values()], options.max_utterances, seed)
    shape = next(load(records)).shape
    rank = spanned_rank(options.rank, len(records), shape)
    if rank < 2:
        raise EmosvError(f"{len(records)} training utterance(s) cannot train an extractor")
    if rank < options.rank:
        log.warning("the training data allows rank %d, not %d", rank, options.rank)
    step.jobs.job_bytes = extractor_bytes(step.config)
    size = extractor_shard_size(len(records), shape[1] - 1, rank)
    work = [Archived(shard) for shard in shards(records, size)]
    loop = Resumable(extractor_dir, fingerprint(records, options, seed), Extractor)
    scratch = partial(on_disk, extractor_dir / ".sums")
    extractor = train_extractor(work, options, seed, step.map, loop, scratch)
    save_model(extractor_dir / "extractor.npz", extractor)


if __name__ == "__main__":
    run_step(main)
