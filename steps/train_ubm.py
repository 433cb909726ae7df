#!/usr/bin/env python3
"""Stage 3: the universal background model, grown by splitting and refined by EM."""

from pathlib import Path

import numpy as np

from emosv.augment.kinds import AUGMENTED, read_augmentations
from emosv.errors import EmosvError
from emosv.io.archives import Archived, Record
from emosv.io.arrays import save_model
from emosv.io.data import read_data
from emosv.io.labels import neutral_or_unlabelled
from emosv.io.tables import read_numbers
from emosv.models.gmm import Gmm
from emosv.models.training import train_ubm
from emosv.options import Config
from emosv.pipeline.arguments import Training
from emosv.pipeline.checkpoint import Resumable
from emosv.pipeline.parts import TRAINING, fingerprint, read_indexes, sample
from emosv.pipeline.step import Step, run_step
from emosv.shards import shards

SHARD_FRAMES = 150_000
MIN_FRAMES = 10  # for each Gaussian


def choose_utterances(config: Config, data: Path, feats: Path) -> tuple[list[Record], int]:
    """Draw training utterances that hold about ubm.max_frames, and count their frames."""
    utterances = read_data(data / "train")
    neutral = neutral_or_unlabelled([utterance.emotion for utterance in utterances])
    used = {
        utterance.id
        for utterance, is_neutral in zip(utterances, neutral, strict=True)
        if is_neutral or config.ubm.speech == "all"
    }
    augmentations = read_augmentations(feats / AUGMENTED / "copies")
    used |= {key for key, augmentation in augmentations.items() if augmentation.utterance in used}
    counts: dict[Record, float] = {}
    for part, index in read_indexes(feats, "feats", TRAINING).items():
        frames = read_numbers(feats / part / "utt2num_frames")
        counts |= {record: frames[key] for key, record in index.items() if key in used}
    if (total := sum(counts.values())) < MIN_FRAMES * config.ubm.components:
        raise EmosvError(
            f"{total:.0f} frames of {config.ubm.speech} training speech cannot train "
            f"{config.ubm.components} Gaussians; lower ubm.components or add speech"
        )
    wanted = int(np.ceil(len(counts) * config.ubm.max_frames / total))
    records = sample(list(counts), wanted, config.seed)
    return records, int(sum(counts[record] for record in records))


def main(step: Step, data_dir: Training, feats_dir: Training, ubm_dir: Path) -> None:
    options, seed = step.config.ubm, step.config.seed
    records, frames = choose_utterances(step.config, data_dir, feats_dir)
    work = [Archived(run) for run in shards(records, max(1, len(records) * SHARD_FRAMES / frames))]
    loop = Resumable(ubm_dir, fingerprint(records, options, seed), Gmm)
    save_model(ubm_dir / "ubm.npz", train_ubm(work, options, seed, step.map, loop))


if __name__ == "__main__":
    run_step(main)
