#!/usr/bin/env python3
"""Stage 2: the speech frames of every utterance, and of the training set's augmentations.

Each part's folder gets feats.scp, utt2dur, utt2speech (seconds of speech), utt2num_frames,
utt2hash (of the samples), and the lists `skipped` and `narrowband`. No audio is written.

The word `shared_channels` before the folders makes only those augmentations, which are all that an
encoder reads. The word `unaugmented` makes none.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from emosv.augment.kinds import AUGMENTED
from emosv.augment.plan import Plan, augmented_features, plan_augmentations
from emosv.corpus.signals import by_recording, opened
from emosv.errors import EmosvError, UnusableAudio
from emosv.frontend.features import Speech, speech_features, speech_samples
from emosv.io.archives import ark_writer, write_scp
from emosv.io.data import Utterance, read_data
from emosv.io.tables import read_table, write_table
from emosv.options import Config
from emosv.pipeline.arguments import AudioToAugment
from emosv.pipeline.parts import parts_in
from emosv.pipeline.step import Step, log, run_step
from emosv.protocols import calibration_speakers
from emosv.shards import shards

SHARD_RECORDINGS = 250
MAX_SKIPPED = 0.05
TABLES = ("utt2dur", "utt2speech", "utt2num_frames", "utt2hash", "skipped", "narrowband")
AUGMENTED_TABLES = ("utt2speech", "utt2num_frames", "copies")

Shard = tuple[str, Sequence[list[Utterance]], Plan]
Tables = dict[tuple[str, str], dict[str, Any]]  # by folder and name


def make_shard(
    config: Config, data: Path, out: Path, wanted: list[str], job: int, shard: Shard
) -> Tables:
    (part, groups, plan), options = shard, config.features
    checks_speech = config.protocol.require_speech and part != "train"
    tables: Tables = defaultdict(dict)
    ark = f"feats.{job}.ark"

    with (
        ark_writer(out / part / ark, tables[part, "scp"]) as write,
        ark_writer(out / AUGMENTED / ark, tables[AUGMENTED, "scp"]) as write_augmented,
    ):

        def keep(folder: str, key: str, speech: Speech) -> None:
            (write_augmented if folder == AUGMENTED else write)(key, speech.frames)
            tables[folder, "utt2speech"][key] = speech.seconds
            tables[folder, "utt2num_frames"][key] = len(speech.frames)

        for utterance, recording in opened(groups, data / part):
            key, signal = utterance.id, recording.read(options.sample_rate, *utterance.span)
            tables[part, "utt2dur"][key] = round(len(signal) / options.sample_rate, 3)
            if recording.rate < 2 * options.high_hz:
                tables[part, "narrowband"][key] = f"sampled at {recording.rate} Hz"
            try:
                samples = speech_samples(signal, options, required=checks_speech)
                speech = speech_features(samples, options)
            except UnusableAudio as cause:
                tables[part, "skipped"][key] = str(cause)
                continue
            if part in wanted:
                keep(part, key, speech)
                tables[part, "utt2hash"][key] = hashlib.sha256(signal.tobytes()).hexdigest()[:32]
            for augmentation, augmented in augmented_features(plan.get(key, []), samples, config):
                keep(AUGMENTED, augmentation.id, augmented)
                tables[AUGMENTED, "copies"][augmentation.id] = augmentation
    return tables


def check(feats: Path, parts: Sequence[str]) -> None:
    """Say what was skipped, and refuse if that is too much."""
    skips = total = 0
    for part in parts:
        if narrow := read_table(listing := feats / part / "narrowband"):
            log.warning("%d narrower than the model's band: %s", len(narrow), listing)
        if skipped := read_table(listing := feats / part / "skipped"):
            key, cause = min(skipped.items())
            log.warning("skipped %d, such as %s (%s): %s", len(skipped), key, cause, listing)
        if (count := len(read_table(feats / part / "utt2dur"))) == len(skipped):
            raise EmosvError(f"no utterance of {part} is usable")
        skips, total = skips + len(skipped), total + count
    if skips > MAX_SKIPPED * total:
        raise EmosvError(
            f"{skips} of {total} utterances were skipped, over {MAX_SKIPPED:.0%}; mend or drop them"
        )


def planned(utterances: list[Utterance], config: Config, augmentations: list[str]) -> Plan:
    calibrating = calibration_speakers(utterances, config.finetune)
    match augmentations:
        case []:
            return plan_augmentations(utterances, calibrating, config)
        case ["shared_channels"]:
            plan = plan_augmentations(utterances, calibrating, config).items()
            return {key: [each for each in copies if each.channel] for key, copies in plan}
        case ["unaugmented"]:
            return {}
    raise EmosvError(f"'{' '.join(augmentations)}' is neither shared_channels nor unaugmented")


def main(step: Step, augmentations: list[str], data_dir: AudioToAugment, feats_dir: Path) -> None:
    parts = parts_in(data_dir)
    wanted = step.parts_to_make([*parts, AUGMENTED] if "train" in parts else parts)
    needed = {"train" if part == AUGMENTED else part for part in wanted}
    sources = {part: read_data(data_dir / part) for part in parts if part in needed}
    work: list[Shard] = []
    for part, utterances in sources.items():
        plan = planned(utterances, step.config, augmentations) if part == "train" else {}
        for groups in shards(by_recording(utterances), SHARD_RECORDINGS):
            shard_plan = {u.id: plan[u.id] for group in groups for u in group if u.id in plan}
            work.append((part, groups, shard_plan))
    make = partial(make_shard, step.config, data_dir, feats_dir, wanted)
    tables: Tables = defaultdict(dict)
    for made in step.jobs.map("make_features", make, work):
        for name, rows in made.items():
            tables[name] |= rows
    for part in wanted:
        write_scp(feats_dir / part / "feats.scp", tables[part, "scp"])
        for table in AUGMENTED_TABLES if part == AUGMENTED else TABLES:
            write_table(feats_dir / part / table, tables[part, table])
    check(feats_dir, parts)


if __name__ == "__main__":
    run_step(main)
