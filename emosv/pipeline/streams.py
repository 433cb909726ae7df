"""Training a stream and extracting its vectors for each part of an experiment.

A stream's folder holds its model, <name>.npz, and <part>/<name>.scp.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from emosv.augment.kinds import AUGMENTED, read_augmentations
from emosv.augment.plan import Plan, excerpt, through_channel
from emosv.corpus.signals import by_recording, opened
from emosv.errors import EmosvError
from emosv.frontend.features import speech_samples
from emosv.io.archives import Index, Record, ark_writer, load, write_scp
from emosv.io.arrays import load_model, save_model
from emosv.io.audio import Recording
from emosv.io.data import Utterance, read_data
from emosv.io.tables import read_table
from emosv.options import Config
from emosv.pipeline.parts import (
    TRAINING,
    in_batches,
    parts_in,
    read_indexes,
    sample,
    transform_archives,
)
from emosv.pipeline.step import Step
from emosv.registry import is_built_in, load_plugins
from emosv.shards import shards
from emosv.streams import Stream, Waveform
from emosv.types import Array

SHARD_UTTERANCES, SHARD_RECORDINGS = 2000, 250

Shard = tuple[str, Sequence[list[Utterance]], Plan]


@dataclass(frozen=True)
class SavedStream:
    """What a job is handed in place of a stream, as a cluster's worker starts with no plug-ins."""

    name: str
    folder: Path
    plugins: tuple[str, ...] = ()

    @classmethod
    def save(cls, stream: Stream, name: str, folder: Path, config: Config) -> SavedStream:
        save_model(folder / f"{name}.npz", stream)
        return cls(name, folder, () if is_built_in(type(stream)) else config.plugin_files)

    def load(self) -> Stream:
        load_plugins(self.plugins)
        return load_model(self.folder / f"{self.name}.npz", Stream)


def streams_in(folders: Sequence[Path], part: str) -> dict[str, Path]:
    """Return the scp of each stream that the folders hold for a part."""
    return {scp.stem: scp for folder in folders for scp in sorted((folder / part).glob("*.scp"))}


def find_stream(folders: Sequence[Path], name: str, part: str) -> Path:
    """Return the folder that holds a stream."""
    if not (scp := streams_in(folders, part).get(name)):
        raise EmosvError(f"none of the folders given holds {part}/{name}.scp; see stage 5")
    return scp.parent.parent


def usable_utterances(data: Path, feats: Path, part: str) -> list[Utterance]:
    """Return the utterances that the front end did not skip."""
    kept = read_table(feats / part / "utt2speech")
    return [utterance for utterance in read_data(data / part) if utterance.id in kept]


def training_frames(feats: Path, kind: type[Stream], seed: int) -> Iterator[Array]:
    """Yield the frames of a random sample of training utterances and suitable augmentations."""
    augmentations = read_augmentations(feats / AUGMENTED / "copies")
    unsuited = {key for key, copy in augmentations.items() if copy.kind in kind.untrained_for}
    indexes = read_indexes(feats, "feats", TRAINING).values()
    records = [record for index in indexes for key, record in index.items() if key not in unsuited]
    return load(sample(records, kind.training_utterances, seed))


def _speech_of(utterance: Utterance, recording: Recording, config: Config) -> Array:
    """Stage 2 has decided that the utterance is usable."""
    signal = recording.read(config.features.sample_rate, *utterance.span)
    return speech_samples(signal, config.features, required=False)


def training_signals(config: Config, data: Path, feats: Path, count: int) -> Iterator[Waveform]:
    """Yield the speech of a random sample of the training utterances."""
    rate = config.features.sample_rate
    chosen = sample(usable_utterances(data, feats, "train"), count, config.seed)
    for utterance, recording in opened(by_recording(chosen), data / "train"):
        yield Waveform(_speech_of(utterance, recording, config), rate)


def _of_frames(stream: SavedStream, records: Sequence[Record]) -> Iterator[Array]:
    return in_batches(stream.load().open(), records)


def extract_from_frames(step: Step, stream: SavedStream, feats: Path) -> None:
    """Extract a vector for every utterance and augmentation."""
    indexes = read_indexes(feats, "feats", step.parts_to_make(parts_in(feats)))
    transform = partial(_of_frames, stream)
    transform_archives(step.jobs, transform, indexes, stream.folder, stream.name, SHARD_UTTERANCES)


def _of_signals(
    config: Config, data: Path, stream: SavedStream, threads: int, job: int, shard: Shard
) -> dict[str, Index]:
    (part, groups, plan), rate = shard, config.features.sample_rate
    extract, ark = stream.load().open_cached(threads), f"{stream.name}.{job}.ark"
    made = {part: Index(), AUGMENTED: Index()}
    with (
        ark_writer(stream.folder / part / ark, made[part]) as write,
        ark_writer(stream.folder / AUGMENTED / ark, made[AUGMENTED]) as write_augmented,
    ):
        for utterance, recording in opened(groups, data / part):
            samples = _speech_of(utterance, recording, config)
            write(utterance.id, extract([Waveform(samples, rate)])[0])
            for shared in plan.get(utterance.id, []):
                recorded = through_channel(shared, excerpt(samples, utterance.id, config), config)
                write_augmented(shared.id, extract([Waveform(recorded, rate)])[0])
    return made


def extract_from_signals(step: Step, stream: SavedStream, data: Path, feats: Path) -> None:
    """Extract a vector for every utterance, and for the augmentations in shared channels."""
    indexes = {part: Index() for part in step.parts_to_make(parts_in(feats))}
    plan: Plan = {}
    if AUGMENTED in indexes:
        for augmentation in read_augmentations(feats / AUGMENTED / "copies").values():
            if augmentation.channel:
                plan.setdefault(augmentation.utterance, []).append(augmentation)
    work: list[Shard] = []
    for part in (part for part in indexes if part != AUGMENTED):
        for groups in shards(by_recording(usable_utterances(data, feats, part)), SHARD_RECORDINGS):
            keys = [u.id for group in groups for u in group if part == "train" and u.id in plan]
            work.append((part, groups, {key: plan[key] for key in keys}))
    extract = partial(_of_signals, step.config, data, stream, step.jobs.command.threads)
    for made in step.jobs.map(stream.name, extract, work):
        for part in made.keys() & indexes.keys():
            indexes[part] |= made[part]
    for part, index in indexes.items():
        write_scp(stream.folder / part / f"{stream.name}.scp", index)


def extract(step: Step, stream: SavedStream, kind: type[Stream], data: Path, feats: Path) -> None:
    if kind.reads == "frames":
        extract_from_frames(step, stream, feats)
    else:
        extract_from_signals(step, stream, data, feats)
