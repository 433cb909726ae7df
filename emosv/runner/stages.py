"""One `stage` line of run.sh: whether it is skipped, redone or refused.

Nothing here knows a step by name. A step depends on the paths among its arguments, on its own
script, on the settings that it read when it last ran, and on the files that those settings name.
"""

import os
import runpy
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from emosv import __version__
from emosv.errors import EmosvError
from emosv.io.files import digest, file_digest, replacing
from emosv.parallel.lifetime import end_with_parent
from emosv.runner.fingerprints import of_corpus, of_foreign
from emosv.runner.plan import Plan
from emosv.runner.stamps import (
    EVERYTHING,
    Change,
    Fingerprints,
    Stamp,
    StampedFolder,
    fingerprint_files,
    matches,
    part_of,
    stamps_in,
)

RUNNER = "utils/run_stage.py"  # stages run in the recipe's folder
LAST_DATA_STAGE = 1
# Nothing is trained on these, so each can be redone alone.
EVALUATION_PARTS = {"enroll", "test", "cohort"}
_DATA_STAMP = "data"  # one name for every corpus's script, as only the last one's stamp is true

running: Stage | None = None  # what `run_step` reports to


def corpus_of_data(data: Path) -> str | None:
    """Return where the corpus lay that the recipe made a data folder from."""
    stamp = StampedFolder(data, _DATA_STAMP).stamp
    return stamp.command[-2] if stamp and stamp.made else None


def _paths_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(item)
    elif isinstance(value, str) and os.path.isabs(value):
        yield value


class Stage:
    """A line of run.sh.

    With `keeps` it deletes no earlier output, and with `prepares` it makes a data folder.
    """

    def __init__(
        self,
        plan: Plan,
        number: int,
        command: Sequence[str],
        keeps: bool,
        prepares: bool,
        other_outputs: Sequence[str],
    ) -> None:
        self.plan, self.number, self.command = plan, number, list(command)
        self.keeps, self.prepares = keeps, prepares
        script, *words, output = command
        self.title = " ".join([Path(script).stem, *(word for word in words if "/" not in word)])
        also = [os.path.relpath(file, output) for file in other_outputs]
        name = _DATA_STAMP if prepares else Path(script).stem
        self.output = StampedFolder(Path(output), name, also)
        self.arguments = [plan.shorten(os.path.abspath(word)) for word in words if "/" in word]
        self.parts = {EVERYTHING}  # that must be made

        # A step fills these in as it runs.
        self.patterns: dict[str, list[str]] = {}
        self.settings_read: set[str] = set()
        self.by_part = False

    def note_input(self, path: str, patterns: Sequence[str]) -> None:
        """The step reads only the files of this argument that match."""
        name = self.plan.shorten(path)
        is_read_two_ways = self.patterns.get(name, patterns) != patterns
        self.patterns[name] = [EVERYTHING] if is_read_two_ways else list(patterns)
        if name.startswith("$") and not self.parts <= EVALUATION_PARTS:
            self._restore_inputs(Path(path), patterns)

    def _restore_inputs(self, folder: Path, patterns: Sequence[str]) -> None:
        for stamp in stamps_in(folder).values():
            if any(matches(file, patterns) for file in stamp.discarded):
                options = ["--restore", "--number", str(stamp.stage)]
                command = [sys.executable, RUNNER, *options, *map(self.plan.expand, stamp.command)]
                if status := subprocess.run(command, close_fds=False).returncode:  # with the locks
                    raise SystemExit(status)

    def restore(self) -> None:
        """Make the discarded files again. They come out the same, so their readers stay current."""
        if (stamp := self.output.stamp) is None:
            raise EmosvError(f"{self.output.path} is missing")
        self.parts = set(map(part_of, stamp.discarded))
        print(f"  {self.title} makes its discarded files again", flush=True)
        # An scp names its arks in full, so in a folder that has moved it would not be the same.
        indexes = [self.output.folder / name for name in stamp.made if name.endswith(".scp")]
        before = {path: path.read_bytes() for path in indexes}
        self._execute()
        for path in (path for path in indexes if path.read_bytes() != before[path]):
            with replacing(path) as file:
                file.write(before[path])
        self.output.write(replace(stamp, discarded=[]))
        losses = (loss for loss in self.output.losses(allow_edits=False) if loss.part in self.parts)
        if loss := next(losses, None):
            self.output.write(replace(stamp, unfinished=[EVERYTHING]))
            raise EmosvError(f"{loss.reason} on being made again. Start from --stage {self.number}")

    def _fingerprint(self, name: str, patterns: Sequence[str]) -> Fingerprints:
        path = Path(self.plan.expand(name))
        if name.startswith("$"):
            return fingerprint_files(path, patterns)
        outputs = {self.plan.exp, self.plan.data, os.path.abspath("exp"), os.path.abspath("data")}
        return {"": (of_corpus if self.prepares else of_foreign)(path, outputs)}

    def _fresh_stamp(self) -> Stamp:
        """Return the stamp that the step would get now, if it read what it read the last time."""
        command = [self.plan.shorten(word) for word in self.command]
        if self.prepares:  # other experiments share this stamp, and have another $exp
            command = [*self.command[:-1], "$data"]
        stamp = Stamp(self.number, command, digest(__version__, file_digest(Path(command[0]))), {})
        before = self.output.stamp
        if before and (before.command, before.code) == (stamp.command, stamp.code):
            settings = {name: self.plan.settings.get(name) for name in before.settings}
            stamp = replace(
                stamp, patterns=before.patterns, settings=settings, by_part=before.by_part
            )
        names = [*self.arguments, *map(self.plan.shorten, _paths_in(stamp.settings))]
        inputs = {n: self._fingerprint(n, stamp.patterns.get(n, [EVERYTHING])) for n in names}
        return replace(stamp, inputs=inputs)

    def _changes(self, now: Stamp, allow_edits: bool) -> Iterator[Change]:
        if (before := self.output.stamp) is None:
            yield Change("it has not been run")
        elif before.command != now.command:
            yield Change(f"it was run as `{' '.join(before.command)}`")
        elif before.code != now.code:
            yield Change(f"{self.command[0]} or emosv's version changed")
        else:
            yield from before.changes(self.plan.settings, now.inputs)
            yield from self.output.losses(allow_edits)

    def run_if_needed(self) -> None:
        plan, number = self.plan, self.number
        plan.lock_experiment()
        if number <= LAST_DATA_STAGE:
            plan.wait_for_shared_folders()
        is_early = plan.first is not None and number < plan.first
        now = self._fresh_stamp()
        changes = list(self._changes(now, allow_edits=is_early or self.prepares))
        if plan.first is not None and not is_early:
            return self._run(now, "", {EVERYTHING})
        if not changes:
            if not is_early:
                plan.write_config()
                print(f"stage {number}: {self.title}: up to date")
            return None
        # The experiment's own split costs little, and it carries hand edits of $data onward.
        if is_early and (number != LAST_DATA_STAGE or self.prepares):
            raise EmosvError(
                f"stage {number} ({self.title}) is not current: {changes[0].reason}. "
                f"Start from --stage {number}, or leave --stage out"
            )
        parts = {change.part for change in changes}
        why = f" (as {changes[0].reason})" if self.output.stamp else ""
        is_partial = now.by_part and parts <= EVALUATION_PARTS
        return self._run(now, why, parts if is_partial else {EVERYTHING})

    def _run(self, stamp: Stamp, why: str, parts: set[str]) -> None:
        self.parts = parts
        self.output.begin(replace(stamp, unfinished=sorted(parts)))
        self.plan.write_config()
        print(f"stage {self.number}: {self.title}{why}", flush=True)
        self._execute()

        is_partial = EVERYTHING not in parts
        read = self.settings_read | (set(stamp.settings) if is_partial else set())
        settings = {name: value for name, value in self.plan.settings.items() if name in read}
        inputs = {}
        for name in [*self.arguments, *map(self.plan.shorten, _paths_in(settings))]:
            patterns = self.patterns.get(name, [EVERYTHING])
            known = name in stamp.inputs and stamp.patterns.get(name, patterns) == patterns
            found = stamp.inputs[name] if known else self._fingerprint(name, patterns)
            inputs[name] = {f: value for f, value in found.items() if not f or matches(f, patterns)}

        def is_kept(file: str) -> bool:
            return self.keeps or (is_partial and part_of(file) not in parts)

        stamp = replace(
            stamp, inputs=inputs, patterns=self.patterns, settings=settings, by_part=self.by_part
        )
        self.output.finish(stamp, is_kept)

    def _execute(self) -> None:
        """A Python script runs in this process, which spares it an interpreter's start."""
        global running
        running, script = self, self.command[0]
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        end_with_parent(signal.SIGTERM)
        if not script.endswith(".py"):
            if status := subprocess.run([os.path.abspath(script), *self.command[1:]]).returncode:
                raise EmosvError(f"{script} failed with status {status}")
            return
        sys.argv, sys.path[0] = list(self.command), str(Path(script).absolute().parent)
        try:
            runpy.run_path(script, run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise
