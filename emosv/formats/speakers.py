"""The file of enrolled speakers: an SQLite database, which gives atomic and concurrent writes.

It holds each recording's vectors and fingerprint, so that a speaker can be added to, and each
speaker's model, so that nothing is computed on opening. Vectors are little-endian float32.

Every call opens the file afresh. So threads share nothing, and a file that was replaced or deleted
is never answered from.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from emosv.errors import EmosvError, nearest
from emosv.formats.earlier import migrations
from emosv.io.tables import composed
from emosv.types import Array

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"emsv")
WAIT_S = 60  # for other writers
PAGE_BYTES = 16384  # of a new file: about one speaker's model, which is then one read
BLOCK_SPEAKERS = 512  # Their models stay in the processor's cache.
SETTLED_S = 2  # File times are coarse, so a change this recent could hide another.
SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
    "CREATE TABLE model (identity TEXT NOT NULL)",
    "CREATE TABLE speakers "
    "(name TEXT PRIMARY KEY, count INTEGER, recordings BLOB, model BLOB, fingerprints BLOB)",
)

Block = tuple[list[str], Array]  # some speakers' names and models
# Makes some speakers' models from their recordings' rows, to use in place of the stored ones.
Remake = Callable[[Sequence[Array]], Array]


def speaker_name(name: str) -> str:
    if not isinstance(name, str) or not (name := composed(name).strip()) or not name.isprintable():
        raise EmosvError(f"{name!r} cannot be a name: it must be printable text")
    return name


def _blob(array: Array) -> bytes:
    return array.astype("<f4").tobytes()


class Entry(NamedTuple):
    """One speaker."""

    recordings: Array  # a row for each
    model: Array
    fingerprints: Array


class _State(NamedTuple):
    """Changes whenever the file does."""

    inode: int
    size: int
    changed_ns: int


class SpeakerFile:
    """A method that takes an `identity` is refused if another model made the file."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._kept: tuple[_State | None, list[Block]] = None, []

    def _state(self) -> _State | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        return _State(status.st_ino, status.st_size, status.st_ctime_ns)

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        if not self.path.exists():
            raise EmosvError(f"there is no {self.path}; enrol a speaker first")
        address = f"{self.path.as_uri()}?mode=rw"  # which never creates the file
        try:
            connection = sqlite3.connect(address, timeout=WAIT_S, isolation_level=None, uri=True)
            with closing(connection) as database, database:
                if write:
                    database.execute(f"PRAGMA page_size = {PAGE_BYTES}")
                    database.execute(
                        "PRAGMA secure_delete = ON"
                    )  # A removed voice leaves no trace.
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield database
        except sqlite3.Error as cause:
            raise EmosvError(f"{self.path} cannot be used as a speakers file: {cause}") from None

    def _identity(self, database: sqlite3.Connection) -> str | None:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            return None
        if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise EmosvError(f"{self.path} is not a speakers file")
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise EmosvError(
                f"{self.path} has format {version}, and this emosv reads up to {FORMAT}; upgrade it"
            )
        return database.execute("SELECT identity FROM model").fetchone()[0]

    def _check(self, database: sqlite3.Connection, identity: str | None = None) -> None:
        if (stored := self._identity(database)) is None:
            raise EmosvError(f"{self.path} is empty; enrol a speaker first")
        if identity not in (None, stored):
            raise EmosvError(
                f"{self.path} was made by another model. Use that one, or enrol again in a new file"
            )

    def _unknown(self, database: sqlite3.Connection, name: str) -> EmosvError:
        hint = nearest(name, (row[0] for row in database.execute("SELECT name FROM speakers")))
        return EmosvError(f"'{name}' is not enrolled in {self.path}; {hint or 'nobody is'}")

    def identity(self) -> str | None:
        """Of the model that made the file. None if there is no file yet, or an empty one."""
        if not self.path.exists():
            return None
        with self._transaction() as database:
            return self._identity(database)

    def update(self, identity: str, name: str, change: Callable[[Array, Array], Entry]) -> int:
        """`change` is given a speaker's recordings and fingerprints so far, flattened."""
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)  # SQLite gives its journal the same mode.
        with self._transaction(write=True) as database:
            if self._identity(database) is None:
                os.chmod(self.path, 0o600)
                for statement in SCHEMA:
                    database.execute(statement)
                database.execute("INSERT INTO model VALUES (?)", [identity])
            self._check(database, identity)
            migrations.migrate_speakers(database)
            query = "SELECT recordings, fingerprints FROM speakers WHERE name = ?"
            recordings, fingerprints = database.execute(query, [name]).fetchone() or (b"", b"")
            entry = change(np.frombuffer(recordings, "<f4"), np.frombuffer(fingerprints, np.int8))
            blobs = _blob(entry.recordings), _blob(entry.model), entry.fingerprints.tobytes()
            statement = "INSERT OR REPLACE INTO speakers VALUES (?, ?, ?, ?, ?)"
            database.execute(statement, [name, len(entry.recordings), *blobs])
        return len(entry.recordings)

    def remove(self, name: str) -> None:
        with self._transaction(write=True) as database:
            self._check(database)
            if not database.execute("DELETE FROM speakers WHERE name = ?", [name]).rowcount:
                raise self._unknown(database, name)
        self.forget()

    def counts(self) -> dict[str, int]:
        with self._transaction() as database:
            self._check(database)
            return dict(database.execute("SELECT name, count FROM speakers ORDER BY name"))

    def some(
        self, identity: str, names: Sequence[str], remake: Remake | None = None
    ) -> tuple[Block, list[Array]]:
        """Those of the names that are enrolled, at least one, and their recordings."""
        with self._transaction() as database:
            self._check(database, identity)
            query = "SELECT name, model, recordings FROM speakers WHERE name = ?"
            if not (rows := [row for name in names for row in database.execute(query, [name])]):
                raise self._unknown(database, names[0])
        models, recordings = ([np.frombuffer(row[part], "<f4") for row in rows] for part in (1, 2))
        block = [row[0] for row in rows], remake(recordings) if remake else np.array(models)
        return block, recordings

    def _model_bytes(self, database: sqlite3.Connection, identity: str) -> int:
        self._check(database, identity)
        if not (row := database.execute("SELECT length(model) FROM speakers LIMIT 1").fetchone()):
            raise EmosvError(f"nobody is enrolled in {self.path}")
        return row[0]

    def require_speakers(self, identity: str) -> None:
        with self._transaction() as database:
            self._model_bytes(database, identity)

    def models(self, identity: str, remake: Remake | None = None) -> Iterator[Block]:
        """Every speaker, a block at a time. A block is valid until the next is asked for.

        The first pass holds one block in memory. A second pass over the same file keeps them all
        for later ones.
        """
        before, (seen, blocks) = self._state(), self._kept
        if before and time.time() - before.changed_ns / 1e9 < SETTLED_S:
            before = None
        with self._transaction() as database:
            size = self._model_bytes(database, identity)
            read = _remade(database, remake) if remake else _stored(database, size)
            # Opening the file has refreshed what a network file system knows of it.
            if self._state() != seen:
                self._kept = before, []
                yield from read
                return
            if not blocks:
                blocks = [(names, models.copy()) for names, models in read]
                self._kept = before, blocks
        yield from blocks

    def forget(self) -> None:
        """Free the models that are kept in memory."""
        self._kept = None, []


def _remade(database: sqlite3.Connection, remake: Remake) -> Iterator[Block]:
    cursor = database.execute("SELECT name, recordings FROM speakers")
    while block := dict(cursor.fetchmany(BLOCK_SPEAKERS)):
        yield list(block), remake([np.frombuffer(blob, "<f4") for blob in block.values()])


def _stored(database: sqlite3.Connection, size: int) -> Iterator[Block]:
    """All in one buffer, as fresh memory for each block would cost as much as reading it."""
    models, names = np.empty((BLOCK_SPEAKERS, size // 4), "<f4"), list[str]()
    buffer = memoryview(models.view(np.uint8).ravel().data)
    for name, model in database.execute("SELECT name, model FROM speakers"):
        buffer[len(names) * size : (len(names) + 1) * size] = model
        names.append(name)
        if len(names) == BLOCK_SPEAKERS:
            yield names, models
            names = []
    if names:
        yield names, models[: len(names)]
