#!/usr/bin/env python3
"""Stage 5: an i-vector for every utterance, as ivector.scp in a folder for each part."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from emosv.io.archives import Record, load_batches
from emosv.io.arrays import load_model, save_model
from emosv.models.ivector import Extractor
from emosv.models.ubm import Ubm
from emosv.parallel.resources import EXTRACTOR_BATCH, extractor_bytes
from emosv.pipeline.parts import parts_in, read_indexes, transform_archives
from emosv.pipeline.step import Step, run_step
from emosv.streams import IVectorStream
from emosv.types import Array

SHARD_UTTERANCES = 2000


def extract(model: Path, records: Sequence[Record]) -> Iterator[Array]:
    extractor = load_model(model, Extractor)
    for stats in load_batches(records, EXTRACTOR_BATCH):
        yield from extractor.extract(stats)


def main(step: Step, ubm_dir: Path, extractor_dir: Path, ivectors_dir: Path) -> None:
    ubm = load_model(ubm_dir / "ubm.npz", Ubm)
    stream = IVectorStream(ubm, load_model(extractor_dir / "extractor.npz", Extractor))
    save_model(ivectors_dir / f"{stream.name}.npz", stream)
    # Stage 4's statistics spare the frames a second alignment.
    step.jobs.job_bytes = extractor_bytes(step.config)
    indexes = read_indexes(extractor_dir, "stats", step.parts_to_make(parts_in(extractor_dir)))
    transform = partial(extract, extractor_dir / "extractor.npz")
    transform_archives(step.jobs, transform, indexes, ivectors_dir, stream.name, SHARD_UTTERANCES)


if __name__ == "__main__":
    run_step(main)
