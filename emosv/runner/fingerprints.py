"""Short values that change when a step's input does."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from emosv.io.audio_files import is_audio
from emosv.io.files import PARTIAL, digest, signature, visible_files
from emosv.io.tables import read_table

STAMP = ".stamp.json"


def files_in(folder: Path) -> Iterator[str]:
    """Yield the relative paths of a step's files.

    Logs, stamps, locks and hidden scratch files do not count.
    """
    for parent, folders, files in os.walk(folder):
        inside = os.path.relpath(parent, folder)
        folders[:] = [name for name in folders if (inside, name) != (".", "log") and name[0] != "."]
        for name in files:
            if name.endswith(PARTIAL) or not (name[0] == "." or name.endswith(STAMP)):
                yield os.path.normpath(f"{inside}/{name}")


def of_audio(wav_scp: Path) -> str:
    """Fingerprint each file that a wav.scp names, also as a word of a command."""
    signatures: list[object] = []
    for source in read_table(wav_scp).values():
        if not source.endswith("|"):
            signatures.append(signature(source))
            continue
        try:
            words = list(shlex.shlex(source, posix=True, punctuation_chars=True))
        except ValueError:
            words = []  # the shell will say what is wrong with it
        signatures.append([signature(w) for w in words + source.split() if os.path.isfile(w)])
    return digest(signatures)


def _of_file(path: str) -> object:
    """An scp also stands for the audio or the arks that it names."""
    if not path.endswith(".scp") or not os.path.isfile(path):
        return signature(path)
    if os.path.basename(path) == "wav.scp":
        return signature(path), of_audio(Path(path))
    from emosv.io.archives import foreign_arks  # only such a check waits for numpy

    return signature(path), [signature(ark) for ark in foreign_arks(Path(path))]


def _listing(path: Path, skipped: set[str]) -> Iterator[str]:
    if not path.is_dir():
        yield str(path)
    files = visible_files(path, lambda parent, name: f"{parent}/{name}" not in skipped)
    yield from (f"{parent}/{name}" for parent, name in files)


def of_foreign(path: Path, skipped: set[str]) -> str:
    """Fingerprint a user's file or folder by sizes and change times.

    It may be too large to read.
    """
    return digest([(file, _of_file(file)) for file in _listing(path, skipped)])


def of_corpus(path: Path, skipped: set[str]) -> str:
    """Fingerprint as `of_foreign` does, but audio by its name alone.

    Any other file may hold labels.
    """
    return digest([(file, is_audio(file) or signature(file)) for file in _listing(path, skipped)])
