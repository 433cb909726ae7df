"""Which files under a folder are audio, by their names alone."""

from collections.abc import Callable, Iterator
from pathlib import Path

from emosv.io.files import visible_files

# Lossless formats come first, and videos last: of one recording in two formats, the first is read.
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".sph", ".nist", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf", ".w64"),
    *(".rf64", ".voc", ".wv", ".opus", ".ogg", ".oga", ".m4a", ".aac", ".mp3", ".mka", ".weba"),
    *(".wma", ".amr", ".webm", ".3gp", ".mp4", ".mov", ".mkv", ".avi"),
)


def is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES)


def find_files(folder: Path, keep: Callable[[str], bool]) -> Iterator[Path]:
    """Yield the files at any depth whose lower-case name passes.

    Hidden ones, such as `._*`, never do.
    """
    files = visible_files(folder, lambda _parent, name: name != "__MACOSX")
    return (Path(parent, name) for parent, name in files if keep(name.lower()))
