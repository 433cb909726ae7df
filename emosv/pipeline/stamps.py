"""A stage's stamp: what it was made from, and which files it made."""

import json
import os
import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from emosv.errors import EmosvError
from emosv.io.files import PARTIAL, signature, write_text

SUFFIX = ".stamp.json"
BOOKKEEPING = (SUFFIX, ".lock")


@dataclass
class Stamp:
    settings: dict[str, Any]
    inputs: dict[str, str]
    run: str = ""  # set when the stage ends; the next stage's inputs name it
    made: dict[str, int] = field(default_factory=dict)  # file: size
    found: dict[str, list[int]] = field(default_factory=dict)  # what was there when it began


@dataclass(frozen=True)
class StampedFolder:
    folder: Path
    name: str
    also: tuple[str, ...] = ()  # files that the stage makes outside its folder

    @property
    def _path(self) -> Path:
        return self.folder / f"{self.name}{SUFFIX}"

    def read(self) -> Stamp | None:
        try:
            return Stamp(**json.loads(self._path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def _write(self, stamp: Stamp) -> None:
        write_text(self._path, json.dumps(asdict(stamp), indent=1))

    def _files(self) -> dict[str, list[int]]:
        names = list(self.also)
        for parent, folders, files in os.walk(self.folder):
            folders[:] = [name for name in folders if name != "log"]
            inside = os.path.relpath(parent, self.folder)
            names += [os.path.normpath(f"{inside}/{name}") for name in files]
        signatures = {name: signature(f"{self.folder}/{name}") for name in names}
        return {
            name: list(s) for name, s in signatures.items() if s and not name.endswith(BOOKKEEPING)
        }

    def why_stale(self, wanted: Stamp, allow_edits: bool) -> str | None:
        """What sets the folder apart from the one wanted, or None if it is current."""
        if (stamp := self.read()) is None:
            return "it has not been run"
        if not stamp.run:
            return "it did not finish"
        for name, value in wanted.settings.items():
            if (before := stamp.settings.get(name)) != value:
                return f"{name} was {json.dumps(before)} and is now {json.dumps(value)}"
        for name, value in wanted.inputs.items():
            if stamp.inputs.get(name) != value:
                return f"{name} changed"
        for name, size in stamp.made.items():
            if (now := signature(f"{self.folder}/{name}")) is None:
                return f"{self.folder / name} is missing"
            if now[0] != size and not allow_edits:
                return f"{self.folder / name} was altered"
        return None

    def begin(self, wanted: Stamp) -> None:
        """Mark the stage unfinished. Its old files stay until the new ones are whole."""
        found = self._files()
        for name in [name for name in found if name.endswith(PARTIAL)]:
            (self.folder / name).unlink(missing_ok=True)
            del found[name]
        ours = any(self.folder.glob(f"*{SUFFIX}")) or (self.folder / "log").is_dir()
        if found and not ours:
            raise EmosvError(
                f"{os.path.normpath(self.folder / next(iter(found)))} was not made by this "
                "recipe, which could overwrite it. Move it, or choose another --exp or --data"
            )
        before = self.read()
        self._write(Stamp(wanted.settings, wanted.inputs, "", before.made if before else {}, found))

    def finish(self, tidy: bool) -> None:
        """Record what was written. With `tidy`, delete what only the run before had made."""
        if (stamp := self.read()) is None:
            raise EmosvError(f"{self._path} vanished while its stage ran")
        made = {}
        for name, now in self._files().items():
            if now != stamp.found.get(name):
                made[name] = now[0]
            elif stamp.made.get(name) == now[0]:
                if tidy:
                    self._delete(name)
                else:
                    made[name] = now[0]
        self._write(Stamp(stamp.settings, stamp.inputs, secrets.token_hex(8), made))

    def _delete(self, name: str) -> None:
        (path := self.folder / name).unlink()
        if path.parent != self.folder and not any(path.parent.iterdir()):
            path.parent.rmdir()
