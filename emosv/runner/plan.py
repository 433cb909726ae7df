"""What run.sh was asked for, and the locks that its stages take."""

import fcntl
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emosv.errors import EmosvError
from emosv.io.files import read_text, write_text
from emosv.runner.fingerprints import STAMP

# run.sh keeps these files open, so a lock lasts exactly as long as the run needs it.
CORPUS_LOCK, DATA_LOCK, EXP_LOCK = 7, 8, 9
CONFIG_HEADER = "# Written by run.sh for its steps. To change a setting, use --config or --set.\n"
_CORPUS_LINE = "# corpus: "


def corpus_of_experiment(exp: Path) -> str | None:
    """Return where the corpus lay that an experiment's data came from."""
    if not any(exp.glob(f"*/*{STAMP}")) or not (exp / "config.yaml").exists():
        return None
    lines = read_text(exp / "config.yaml").splitlines()
    noted = (line.removeprefix(_CORPUS_LINE) for line in lines if line.startswith(_CORPUS_LINE))
    return json.loads(next(noted, "null"))


@dataclass(frozen=True)
class Plan:
    """The options and settings of one run. They travel as JSON in EMOSV_PLAN."""

    corpus_dir: str
    data: str
    exp: str
    first: int | None  # None for a plain run
    locks: list[int]  # on folders that experiments share
    job_options: list[str]
    settings: dict[str, Any]
    config_yaml: str

    @classmethod
    def current(cls) -> Plan:
        return cls(**json.loads(os.environ["EMOSV_PLAN"]))

    @property
    def config(self) -> Path:
        return Path(self.exp, "config.yaml")

    def shorten(self, word: str) -> str:
        """Return a path in the run's own folders, as run.sh spells it."""
        for name, folder in (("$exp", self.exp), ("$data", self.data)):
            if Path(word).is_relative_to(folder):
                return str(name / Path(word).relative_to(folder))
        return word

    def expand(self, word: str) -> str:
        name, slash, rest = word.partition("/")
        return {"$exp": self.exp, "$data": self.data}.get(name, name) + slash + rest

    def write_config(self) -> None:
        """Write the settings for the steps to read.

        A file of the user's own under that name is not touched.
        """
        before = self.config.read_bytes() if self.config.exists() else CONFIG_HEADER.encode()
        if not before.startswith(CONFIG_HEADER.encode()):
            raise EmosvError(
                f"{self.config} was not made by this recipe. Move it, or choose another --exp"
            )
        text = f"{CONFIG_HEADER}{_CORPUS_LINE}{json.dumps(self.corpus_dir)}\n{self.config_yaml}"
        if before != text.encode():
            write_text(self.config, text)

    def lock_experiment(self) -> None:
        for _ in range(20):  # the steps of a run that was just killed take a moment to go
            try:
                return fcntl.flock(EXP_LOCK, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.1)
        raise EmosvError(f"another run is using {self.exp}. Let it end, or choose another --exp")

    def wait_for_shared_folders(self) -> None:
        """Experiments may share a download and a data folder. One at a time uses them."""
        for lock in self.locks:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print("waiting for another run to finish stage 1", flush=True)
                fcntl.flock(lock, fcntl.LOCK_EX)
