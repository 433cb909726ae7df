#!/usr/bin/env python3
"""Stage 5: i-vectors of the spectral envelope, as envelope.scp in a folder for each part.

Their extractor is small, so it is trained here too, on a sample that fits in memory.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from emosv.errors import EmosvError
from emosv.io.archives import Record, load
from emosv.io.arrays import load_model, save_model
from emosv.models.envelope import Envelope
from emosv.pipeline.parts import TRAINING, in_batches, read_indexes, sample, transform_archives
from emosv.pipeline.step import Step, run_step
from emosv.types import Array

MAX_COMPONENTS, MAX_RANK = 64, 200  # or the main extractor's, where those are lower
TRAINING_UTTERANCES, TRAINING_FRAMES = 5000, 250  # at most, and of each
SHARD_UTTERANCES = 2000


def extract(model: Path, records: Sequence[Record]) -> Iterator[Array]:
    return in_batches(load_model(model, Envelope).extract, records)


def main(step: Step, feats_dir: Path, envelopes_dir: Path) -> None:
    config, indexes = step.config, read_indexes(feats_dir, "feats")
    if not (cepstra := config.envelope_cepstra):
        raise EmosvError("the config leaves no cepstra for envelopes; see envelope.cepstra")
    records = [record for part in TRAINING for record in indexes[part].values()]
    chosen = load(sample(records, TRAINING_UTTERANCES, config.seed))
    envelope = Envelope.train(
        [frames[:TRAINING_FRAMES, : 1 + cepstra].copy() for frames in chosen],
        min(config.ubm.components, MAX_COMPONENTS),
        min(config.extractor.rank, MAX_RANK),
        config.seed,
    )
    save_model(model := envelopes_dir / "envelope.npz", envelope)
    transform = partial(extract, model)
    transform_archives(step.jobs, transform, indexes, envelopes_dir, "envelope", SHARD_UTTERANCES)


if __name__ == "__main__":
    run_step(main)
