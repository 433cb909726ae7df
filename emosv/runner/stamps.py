"""A step's stamp: what it was made from, and which files it made."""

import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from emosv.errors import EmosvError
from emosv.io.files import PARTIAL, file_digest, signature, write_text
from emosv.runner.fingerprints import STAMP, files_in, of_audio

EVERYTHING = "*"
AUDIO = " (its audio)"  # follows the name of a wav.scp
BULKY = (".ark", ".wav")  # known by the run that made them, as reading them would take too long

Fingerprints = dict[str, str]  # by a file's path within an input


@dataclass(frozen=True)
class Change:
    reason: str
    part: str = EVERYTHING  # the subfolder that it is confined to


@dataclass(frozen=True)
class Stamp:
    """Paths in the experiment's own folders start with $exp or $data, so that those can move."""

    stage: int
    command: list[str]
    code: str  # a fingerprint of the script and of emosv's version
    inputs: dict[str, Fingerprints]
    patterns: dict[str, list[str]] = field(default_factory=dict)  # of the files read, by input
    settings: dict[str, Any] = field(default_factory=dict)  # those that it read
    unfinished: list[str] = field(default_factory=list)  # the parts being made
    made: dict[str, tuple[int, str]] = field(default_factory=dict)  # size, and the run that made it
    by_part: bool = False  # whether the step can make one part and leave the others
    discarded: list[str] = field(default_factory=list)  # of `made`; to be made again when needed

    def changes(
        self, settings: Mapping[str, Any], inputs: Mapping[str, Fingerprints]
    ) -> Iterator[Change]:
        """Yield how the settings and inputs differ from those that the output was made from."""
        yield from (Change("it did not finish", part) for part in self.unfinished)
        for name, value in self.settings.items():
            yield from map(Change, _differences(name, value, settings.get(name)))
        for name, now in inputs.items():
            before = self.inputs.get(name, {})
            for file in sorted(before.keys() | now.keys()):
                if before.get(file) != now.get(file):
                    yield Change(f"{name}/{file}".rstrip("/") + " changed", part_of(file))


def part_of(file: str) -> str:
    part, slash, _ = file.partition("/")
    return part if slash else EVERYTHING


def _differences(name: str, before: Any, now: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _differences(f"{name}.{key}", before.get(key), now.get(key))
    elif before != now:
        yield f"{name} was {json.dumps(before)} and is now {json.dumps(now)}"


def read_stamp(path: Path) -> Stamp | None:
    try:
        return Stamp(**json.loads(path.read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return None


def write_stamp(path: Path, stamp: Stamp) -> None:
    write_text(path, json.dumps(asdict(stamp), indent=1))


def stamps_in(folder: Path) -> dict[Path, Stamp]:
    found = {path: read_stamp(path) for path in sorted(folder.glob(f"*{STAMP}"))}
    return {path: stamp for path, stamp in found.items() if stamp}


def matches(file: str, patterns: Sequence[str]) -> bool:
    """The last pattern that fits decides, and one that starts with ! leaves the file out."""
    fitting = [p for p in patterns if fnmatch(file.removesuffix(AUDIO), p.removeprefix("!"))]
    return bool(fitting) and not fitting[-1].startswith("!")


def fingerprint_files(path: Path, patterns: Sequence[str], with_audio: bool = True) -> Fingerprints:
    """Fingerprint earlier steps' files by content.

    A table that is written again alike is then no change.
    """
    if not path.is_dir():
        folder, names = path.parent, {"": path.name} if path.exists() else {}
    else:
        folder, names = path, {name: name for name in files_in(path) if matches(name, patterns)}
    made, found = dict[Path, tuple[object, ...]](), {}
    for above in (folder, folder.parent):
        for stamp in stamps_in(above).values():
            made |= {above / name: tuple(entry) for name, entry in stamp.made.items()}
            for file in (above / name for name in stamp.discarded):
                if path in file.parents and matches(key := str(file.relative_to(path)), patterns):
                    found[key] = str(made[file])
    for key, name in names.items():
        if name.endswith(BULKY):
            now, entry = signature(folder / name), made.get(folder / name)
            found[key] = str(entry if entry and now and entry[0] == now[0] else now)
        elif not name.endswith(PARTIAL):
            found[key] = file_digest(folder / name)[:16]
        if with_audio and Path(name).name == "wav.scp":
            found[key + AUDIO] = of_audio(folder / name)
    return found


class StampedFolder:
    """One step's share of its output folder, and `also` some files outside it."""

    def __init__(self, folder: Path, name: str, also: Sequence[str] = ()) -> None:
        self._also = also
        self.folder, self.path = folder, folder / f"{name}{STAMP}"
        self.stamp = read_stamp(self.path)
        self._found: dict[str, tuple[int, int]] = {}

    def _signatures(self) -> dict[str, tuple[int, int]]:
        names = [*files_in(self.folder), *self._also]
        found = {name: signature(os.path.normpath(self.folder / name)) for name in names}
        return {name: value for name, value in found.items() if value}

    def write(self, stamp: Stamp) -> None:
        write_stamp(self.path, stamp)
        self.stamp = stamp

    def losses(self, allow_edits: bool) -> Iterator[Change]:
        """Yield the step's files that are no longer as it left them."""
        for name, (size, _) in self.stamp.made.items() if self.stamp else ():
            if self.stamp and name in self.stamp.discarded:
                continue
            if (now := signature(self.folder / name)) is None:
                yield Change(f"{self.folder / name} is missing", part_of(name))
            elif now[0] != size and not allow_edits:
                yield Change(f"{self.folder / name} was altered", part_of(name))

    def begin(self, stamp: Stamp) -> None:
        """Leave an unfinished stamp. The old files stay until the new ones are whole."""
        for name in list(files_in(self.folder)):
            if name.endswith(PARTIAL):
                (self.folder / name).unlink(missing_ok=True)
        self._found = self._signatures()
        is_ours = any(self.folder.glob(f"*{STAMP}")) or (self.folder / "log").is_dir()
        if self._found and not is_ours:
            raise EmosvError(
                f"{os.path.normpath(self.folder / min(self._found))} was not made by this recipe, "
                "which could overwrite it. Move it, or choose another --exp or --data"
            )
        earlier = self.stamp or stamp
        self.write(replace(stamp, made=earlier.made, discarded=earlier.discarded))

    def finish(self, stamp: Stamp, is_kept: Callable[[str], bool]) -> None:
        """Record what was written. Delete what only an earlier run had made."""
        run, before = secrets.token_hex(8), self.stamp or stamp
        earlier, discarded = before.made, [name for name in before.discarded if is_kept(name)]
        made = {name: earlier[name] for name in discarded}
        for name, now in self._signatures().items():
            if now != self._found.get(name):
                made[name] = now[0], run
            elif name in earlier and earlier[name][0] == now[0]:
                if is_kept(name):
                    made[name] = earlier[name]
                else:
                    self._delete(name)
        for path, other in stamps_in(self.folder).items():
            if path != self.path and not made.keys().isdisjoint(other.made):
                path.unlink()  # Another script made these files before, and its stamp is untrue.
        self.write(replace(stamp, made=made, discarded=discarded, unfinished=[]))

    def _delete(self, name: str) -> None:
        (self.folder / name).unlink()
        for parent in Path(name).parents[:-1]:
            if not any((self.folder / parent).iterdir()):
                (self.folder / parent).rmdir()


def outdate(folder: Path, name: str) -> None:
    """After a step is run by hand into a stamped folder, its readers must see new arks."""
    if stamp := (output := StampedFolder(folder, name)).stamp:
        made = {file: (size, secrets.token_hex(8)) for file, (size, _) in stamp.made.items()}
        output.write(replace(stamp, made=made))


def require_current(exp: Path, output: str = "report") -> None:
    """Refuse an output that the experiment's settings and other files have left behind.

    The corpus is not looked at, as it need not be at hand. A folder with no stamps passes.
    """
    import yaml  # a stage's own check need not wait for it

    waiting, seen = [exp / output], set[Path]()
    stale: list[tuple[int, str]] = []
    while waiting:
        for path, stamp in stamps_in(waiting.pop()).items():
            if path in seen or not stamp.command[-1].startswith("$exp/"):
                continue
            seen.add(path)
            # A fold, or Fig. 5's rerun, is an experiment within this one, with its own settings.
            root = path.parents[len(Path(stamp.command[-1]).parts) - 1]
            settings, inputs = yaml.safe_load((root / "config.yaml").read_bytes()), {}
            for name, before in stamp.inputs.items():
                if name.startswith("$exp/"):
                    waiting.append(source := root / name.removeprefix("$exp/"))
                    audio = {file: value for file, value in before.items() if file.endswith(AUDIO)}
                    patterns = stamp.patterns.get(name, [EVERYTHING])
                    inputs[name] = audio | fingerprint_files(source, patterns, with_audio=False)
            stale += [(stamp.stage, change.reason) for change in stamp.changes(settings, inputs)]
    if stale:
        stage, reason = min(stale, key=lambda each: each[0])
        raise EmosvError(
            f"{exp / output} is out of date, from stage {stage} on: {reason}. Run run.sh on {exp} "
            "again, to its end"
        )
