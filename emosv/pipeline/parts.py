"""Maps from one scp to another, for every part of an experiment at once."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from emosv.augment.kinds import AUGMENTED
from emosv.io.archives import Index, Record, load, read_scp, write_ark, write_scp
from emosv.io.data import PARTS
from emosv.io.files import digest, signature
from emosv.parallel.jobs import Jobs
from emosv.shards import shards
from emosv.types import Array

COHORT = "cohort"  # of AS-norm, if it is not the training set
FOLDERS = (*PARTS, COHORT, AUGMENTED)
TRAINING = ("train", AUGMENTED)
BATCH = 32  # utterances

Transform = Callable[[Sequence[Record]], Iterable[Array]]


def parts_in(folder: Path) -> list[str]:
    """An experiment that uses a packed model has no training parts."""
    return [part for part in FOLDERS if any((folder / part).glob("*.scp"))]


def read_indexes(folder: Path, name: str, parts: Iterable[str]) -> dict[str, Index]:
    return {part: read_scp(folder / part / f"{name}.scp") for part in parts}


def fingerprint(records: Sequence[Record], *settings: object) -> str:
    """Return a digest that changes when the records, their arks or the settings do."""
    return digest(records, [signature(ark) for ark in sorted({r.ark for r in records})], settings)


def sample[Item](items: Sequence[Item], count: int | None, seed: int) -> list[Item]:
    """Draw at most `count` of the items at random, and keep their order."""
    chosen = np.random.default_rng(seed).permutation(len(items))[:count]
    return [items[index] for index in np.sort(chosen).tolist()]


def in_batches(
    function: Callable[[Iterable[Array]], Array], records: Sequence[Record]
) -> Iterator[Array]:
    """Yield the rows that a function makes of some utterances' frames.

    The function reads them one by one.
    """
    utterances = load(records)
    for _ in range(0, len(records), BATCH):
        yield from function(itertools.islice(utterances, BATCH))


def _transform_shard(
    transform: Transform, out: Path, name: str, _job: int, shard: tuple[str, int, Index]
) -> Index:
    part, number, index = shard
    arrays = zip(index, transform(list(index.values())), strict=True)
    return write_ark(out / part / f"{name}.{number}.ark", arrays)


def transform_archives(
    jobs: Jobs,
    transform: Transform,
    indexes: Mapping[str, Index],
    out: Path,
    name: str,
    shard_size: float,
) -> None:
    """Write out/<part>/<name>.scp, with one new array for each record of each part."""

    def work() -> Iterator[tuple[str, int, Index]]:
        for part, index in indexes.items():
            # Each part numbers its own arks, so that they are the same when it is made alone.
            for number, keys in enumerate(shards(list(index), shard_size), 1):
                yield part, number, {key: index[key] for key in keys}

    listed, results = list(work()), {part: Index() for part in indexes}
    made = jobs.map(name, partial(_transform_shard, transform, out, name), listed)
    for (part, _, _), index in zip(listed, made, strict=True):
        results[part] |= index
    for part, index in results.items():
        write_scp(out / part / f"{name}.scp", index)
