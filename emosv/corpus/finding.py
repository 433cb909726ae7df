"""Finding a corpus's recordings, once each, and giving them ids."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np

from emosv.errors import EmosvError
from emosv.io.audio_files import AUDIO_SUFFIXES, find_files, is_audio
from emosv.io.files import file_digest
from emosv.io.tables import composed

log = logging.getLogger(__name__)


def _distinct_files(paths: Sequence[Path]) -> list[Path]:
    """Return the first of each set of files with the same bytes.

    Only those of equal size are read.
    """
    sizes = [path.stat().st_size for path in paths]
    counts, first = Counter(sizes), dict[object, Path]()
    for path, size in zip(paths, sizes, strict=True):
        first.setdefault(file_digest(path) if counts[size] > 1 else size, path)
    return list(first.values())


def _in_other_format(path: Path, better: Path) -> bool:
    return path.suffix.lower() != better.suffix.lower()


def _sounds_the_same(path: Path, better: Path) -> bool:
    from emosv.frontend.fingerprint import is_original, of_file  # Most corpora need no decoder.

    try:
        return not is_original(np.array([of_file(better), of_file(path)]))[1]
    except EmosvError as error:
        log.warning("%s is left out, as a copy of %s: %s", path, better.name, error)
        return True


def _without_copies(
    paths: Iterable[Path], name: Callable[[Path], Hashable], is_copy: Callable[[Path, Path], bool]
) -> list[Path]:
    """Return the files, less each that copies one of the same `name` in a better format."""
    groups = defaultdict(list)
    for path in paths:
        groups[name(path)].append(path)
    kept = []
    for group in groups.values():
        group.sort(key=lambda path: (AUDIO_SUFFIXES.index(path.suffix.lower()), len(path.parts)))
        takes: list[Path] = []
        for path in _distinct_files(group) if len(group) > 1 else group:
            if not any(is_copy(path, take) for take in takes):
                takes.append(path)
        kept += takes
    return kept


def distinct_takes(paths: Iterable[Path]) -> list[Path]:
    """Files that differ only in their extension count once if they hold one recording."""
    return _without_copies(paths, lambda path: path.with_suffix(""), _sounds_the_same)


def take_names(paths: Sequence[Path]) -> list[Path]:
    """Return the paths with no extension, but for those that only their extension tells apart."""
    counts = Counter(stems := [path.with_suffix("") for path in paths])
    return [stem if counts[stem] == 1 else path for path, stem in zip(paths, stems, strict=True)]


def find_audio(folder: Path, pattern: str, skip: str = "") -> list[tuple[Path, re.Match[str]]]:
    """Return the audio files whose path, less its extension, ends in the pattern; each with its
    match.

    A tree that holds a recording twice gives it once. Folders called `skip` are passed over.
    """
    ending, matches = re.compile(f"/(?:{pattern})$", re.IGNORECASE), {}
    for path in find_files(folder, is_audio):
        match = ending.search(str(path).rpartition(".")[0])
        if match and not (skip and f"/{skip}/" in str(path).removeprefix(str(folder)).lower()):
            matches[path] = match
    if not matches:
        raise EmosvError(f"{folder} holds no audio named as this corpus names it ({pattern})")
    # The corpus gives each take a name of its own, so nothing needs decoding.
    paths = _without_copies(matches, lambda path: matches[path][0], _in_other_format)
    return [(path, matches[path]) for path in paths]


def make_id(*words: str) -> str:
    """Join words into one Kaldi key. With the speaker first, ids sort as their speakers do."""
    return composed("-".join("_".join(word.split()) for word in words))
