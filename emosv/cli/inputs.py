"""The recordings that `embed` and `score` are given: files, folders and Kaldi's data folders."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from emosv.corpus.signals import by_recording
from emosv.deploy.extraction import Source, Take, already_read, source_of
from emosv.deploy.model import Model
from emosv.errors import EmosvError
from emosv.io.audio import Signal, open_audio
from emosv.io.audio_files import find_files, is_audio
from emosv.io.data import Utterance, locate, read_data
from emosv.io.tables import composed, read_table

MAX_SKIPPED = 0.05  # as in the recipe

Entry = Path | Utterance  # a whole file, or an entry of a data folder


def _listed(scp: Path, segmented: bool) -> dict[str, Utterance]:
    """Return the recordings of a wav.scp, or the segments of them that its data folder names."""
    table = read_table(scp)
    whole = (Utterance(key, speaker="", audio="") for key in table)
    return {
        u.id: replace(u, audio=locate(table, u.recording) or table[u.recording])
        for u in (read_data(scp.parent) if segmented else whole)
    }


def _data_folder(folder: Path) -> dict[str, Utterance] | None:
    scp = folder / "wav.scp"
    return _listed(scp, (folder / "segments").exists()) if scp.is_file() else None


def _key(file: Path, folder: Path) -> str:
    """Return the path below the folder, with no extension. A key is UTF-8 text with no space."""
    name = os.fsencode(os.path.splitext(os.path.relpath(file, folder))[0])
    return composed("_".join(name.decode(errors="backslashreplace").split()))


def _named(given: Path, common: Path) -> Iterable[tuple[str, Entry]]:
    if given.suffix == ".scp":
        return _listed(given, segmented=False).items()
    if not given.is_dir():
        return [(_key(given, common), given)]
    if (utterances := _data_folder(given)) is not None:
        return utterances.items()
    return [(_key(file, common), file) for file in find_files(given, is_audio)]


def entries_by_key(inputs: Sequence[Path]) -> dict[str, Entry]:
    """A file's key is its path below the folder that all of the files and folders given share."""
    audio = [p for p in inputs if p.suffix != ".scp" and not (p / "wav.scp").is_file()]
    folders = [os.path.abspath(given if given.is_dir() else given.parent) for given in audio]
    common, entries = Path(os.path.commonpath(folders or ["."])), dict[str, Entry]()
    for given in inputs:
        if not (named := list(_named(given, common))):
            raise EmosvError(f"{given} holds no audio")
        for key, entry in named:
            if entries.setdefault(key, entry) != entry:
                both = (e.audio if isinstance(e, Utterance) else e for e in (entries[key], entry))
                raise EmosvError("{} and {} would have one key, '{}'".format(*both, key))
    return entries


def entries_of_names(names: Iterable[str], root: Path | None) -> dict[str, Entry]:
    """Each name is an id in a data folder or a path. Below a root, it may also be a file's key, or
    its name, with or without the extension."""
    if root and not root.is_dir():
        raise EmosvError(f"--audio-root: there is no folder {root}")
    known = (root and _data_folder(root)) or {}
    entries: dict[str, Entry] = {
        name: known.get(composed(name)) or Path(root or "", os.path.expanduser(name))
        for name in names
    }
    missing = [
        name for name, entry in entries.items() if isinstance(entry, Path) and not entry.is_file()
    ]
    if root and missing:
        files = defaultdict[str, set[Path]](set)
        for file in find_files(root, is_audio):
            for key in (_key(file, root), _key(file, file.parent), composed(file.name)):
                files[key].add(file)
        for name in missing:
            if len(found := sorted(files[composed(name)])) > 1:
                raise EmosvError(f"'{name}' may be {found[0]} or {found[1]}; give its whole path")
            entries[name] = found[0] if found else entries[name]
    return entries


def _read(utterance: Utterance, rate: int) -> Signal:
    with open_audio(utterance.audio, utterance.channel) as recording:
        return Signal(recording.read(rate, *utterance.span), utterance.id)


def _segments(group: Sequence[Utterance], rate: int) -> Iterator[Source]:
    """Read the segments of one recording. It is decoded once and in order, not by the threads."""
    done = 0
    try:
        with open_audio(group[0].audio, group[0].channel) as recording:
            for utterance in group:
                result: Signal | EmosvError
                try:
                    result = Signal(recording.read(rate, *utterance.span), utterance.id)
                except EmosvError as error:
                    result = error
                done += 1
                yield partial(already_read, result)
    except EmosvError as error:
        yield from [partial(already_read, error)] * (len(group) - done)


def extract_entries(
    model: Model, entries: Iterable[Entry], channel: int | None
) -> dict[Entry, Take]:
    """Each distinct entry is read once. Those that cannot be used are listed and left out."""
    distinct = list(dict.fromkeys(entries))
    files = [entry for entry in distinct if isinstance(entry, Path)]
    listed = {
        entry.on_channel(channel): entry for entry in distinct if isinstance(entry, Utterance)
    }
    groups = by_recording(list(listed))

    def sources() -> Iterator[Source]:
        yield from (source_of(file, channel=channel) for file in files)
        for group in groups:
            if len(group) == 1:
                yield partial(_read, group[0])
            else:
                yield from _segments(group, model.sample_rate)

    order: list[Entry] = [*files, *(listed[utterance] for group in groups for utterance in group)]
    made = dict(zip(order, model.extract(sources(), len(order)), strict=True))
    usable = {entry: take for entry, take in made.items() if isinstance(take, Take)}
    errors = [error for error in made.values() if isinstance(error, EmosvError)]
    if not usable:
        raise EmosvError(f"no recording can be used. The first: {errors[0]}")
    for error in errors:
        print(f"skipped: {error}", file=sys.stderr)
    return usable


def require_few_skipped(usable: int, total: int) -> None:
    if (skipped := total - usable) > MAX_SKIPPED * total:
        raise EmosvError(
            f"{skipped} of {total} were skipped, over {MAX_SKIPPED:.0%}; mend or drop them"
        )
