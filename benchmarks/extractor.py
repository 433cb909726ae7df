#!/usr/bin/env python3
"""An experiment's route to the T-matrix beside exact EM: held-out likelihood, and CPU time.

EXP_DIR has run through stage 4. Every fifth training speaker is held out, with their augmented
speech. The likelihood is that of an utterance's statistics, less that under T = 0.
"""

import time
from collections.abc import Iterator

from common import hardware, path
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from emosv import commands
from emosv.augment.kinds import AUGMENTED, read_augmentations
from emosv.config.loading import load_config
from emosv.evaluation.tables import Cell, Table
from emosv.io.archives import Archived, Record, load_batches
from emosv.io.data import read_data
from emosv.models.training import BATCH_UTTERANCES, train_extractor
from emosv.pipeline.parts import TRAINING, read_indexes, sample

HELD_OUT_UTTERANCES = 2000  # at most


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--iterations", type=int, default=5, help="of exact EM (default: 5)")
    parser.add_argument("exp_dir", type=path)
    arguments = parser.parse()
    exp, config = arguments.exp_dir, load_config(arguments.exp_dir / "config.yaml")

    speakers = {utterance.id: utterance.speaker for utterance in read_data(exp / "data/train")}
    augmentations = read_augmentations(exp / "feats" / AUGMENTED / "copies")
    speakers |= {key: speakers[each.utterance] for key, each in augmentations.items()}
    held_out_speakers = set(sorted(set(speakers.values()))[2::5])

    def records(is_held_out: bool) -> Iterator[Record]:
        for index in read_indexes(exp / "extractor", "stats", TRAINING).values():
            yield from (
                index[k] for k in index if (speakers[k] in held_out_speakers) == is_held_out
            )

    configured = config.extractor
    training = sample(list(records(False)), configured.max_utterances, config.seed)
    held_out = sample(list(records(True)), HELD_OUT_UTTERANCES, config.seed)
    exact = replace(configured, supervectors="normalised", svd_passes=2, covariance_stride=1)
    rows: list[list[Cell]] = []
    for name, options in (
        ("configured", configured),
        ("exact", replace(exact, iterations=arguments.iterations)),
    ):
        with threadpool_limits(1):
            started = time.process_time()
            extractor = train_extractor([Archived(training)], options, config.seed)
            seconds = time.process_time() - started
        objective = extractor.accumulate(load_batches(held_out, BATCH_UTTERANCES)).objective
        rows.append([name, options.iterations, objective / len(held_out), seconds])
    title = f"{hardware()}; {len(training)} utterances train, {len(held_out)} are held out"
    header = ["route", "iterations", "held-out nats an utterance", "CPU (s)"]
    print(Table("extractor", title, header, rows).text())


if __name__ == "__main__":
    commands.run(main)
