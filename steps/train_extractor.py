#!/usr/bin/env python3
"""Stage 4: the T-matrix, from a randomised SVD of the statistics and EM with minimum divergence.

The sums of the E step can run to gigabytes. Jobs leave them on disk, and the M step is a second
map, over runs of Gaussians, so they never pass through this process.
"""

import math
import operator
import shutil
from collections.abc import Sequence
from functools import partial, reduce
from pathlib import Path

import numpy as np

from emosv.errors import EmosvError
from emosv.io.archives import Record, load, load_batches
from emosv.io.arrays import load_model, save_model
from emosv.io.files import replacing
from emosv.models import ivector
from emosv.models.ivector import Extractor
from emosv.pipeline.checkpoint import iterate
from emosv.pipeline.jobs import add_up, shards
from emosv.pipeline.parts import TRAINING, fingerprint, read_indexes, sample
from emosv.pipeline.resources import EXTRACTOR_BATCH, extractor_bytes
from emosv.pipeline.step import Step, log, run_step
from emosv.types import Array

M_STEP_CELLS = 2**23  # of the summed second moments, in one job


def multiply(basis: Array, _job: int, records: Sequence[Record]) -> tuple[Array, Array]:
    return ivector.covariance_product(load_batches(records, EXTRACTOR_BATCH), basis)


def expect(model: Path, scratch: Path, job: int, records: Sequence[Record]) -> tuple[Array, float]:
    stats = load_model(model, Extractor).accumulate(load_batches(records, EXTRACTOR_BATCH))
    for name, sums in (("second", stats.second), ("first", stats.first)):
        with replacing(scratch / f"{name}.{job}.npy") as file:
            np.save(file, sums)
    return stats.prior, stats.objective


def maximise(scratch: Path, jobs: int, prior: Array, _job: int, gaussians: Sequence[int]) -> Array:
    def total(name: str) -> Array:
        files = (np.load(scratch / f"{name}.{job + 1}.npy", mmap_mode="r") for job in range(jobs))
        first, *others = (sums[gaussians[0] : gaussians[-1] + 1] for sums in files)
        return reduce(operator.iadd, others, np.array(first))

    return ivector.maximise(total("second"), total("first"), prior)


def main(step: Step, stats_dir: Path, extractor_dir: Path) -> None:
    options, seed = step.config.extractor, step.config.seed
    indexes = read_indexes(stats_dir, "stats", TRAINING).values()
    records = sample([r for index in indexes for r in index.values()], options.max_utterances, seed)
    components, width = next(load(records)).shape
    # No more directions can be learned than the statistics span.
    rank = min(options.rank, components * (width - 1), len(records) - 1)
    if rank < 2:
        raise EmosvError(f"{len(records)} training utterance(s) cannot train an extractor")
    if rank < options.rank:
        log.warning("the training data allows rank %d, not %d", rank, options.rank)
    step.jobs.job_bytes = extractor_bytes(step.config)
    # A shard's sums cost the same however long it is, so larger sets get longer shards.
    work = shards(records, 30 * math.sqrt(len(records)))

    def product(basis: Array) -> Sequence[Array]:
        return add_up(step.jobs.map("svd", partial(multiply, basis), work))

    def improve(_model: Extractor, file: Path, iteration: int) -> Extractor:
        # A folder for each iteration, so that a worker given up for lost cannot spoil a later one.
        scratch = extractor_dir / f".sums{iteration}"
        prior, objective = add_up(step.jobs.map("expect", partial(expect, file, scratch), work))
        log.info("iteration %d: %.4f an utterance", iteration, objective / len(records))
        solve = partial(maximise, scratch, len(work), prior / len(records))
        runs = shards(range(components), max(1, M_STEP_CELLS / len(prior)))
        loadings = np.concatenate(list(step.jobs.map("maximise", solve, runs)))
        shutil.rmtree(scratch, ignore_errors=True)
        return Extractor(loadings)

    start = partial(
        ivector.start_by_svd, product, (components * (width - 1), rank), len(records), seed
    )
    key = fingerprint(records, options, seed)
    extractor = iterate(extractor_dir, key, Extractor, start, improve, options.iterations)
    save_model(extractor_dir / "extractor.npz", extractor)


if __name__ == "__main__":
    run_step(main)
