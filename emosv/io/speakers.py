"""The file of enrolled speakers: an SQLite database, which gives atomic and concurrent writes.

It holds each recording's vectors, so that a speaker can be added to, and each speaker's model, so
that nothing is computed on opening. Arrays are little-endian float32.
"""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from emosv.errors import EmosvError, nearest
from emosv.io.tables import composed
from emosv.types import Array

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"emsv")
WAIT_S = 60  # for other writers
SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
    "CREATE TABLE model (identity TEXT NOT NULL)",
    "CREATE TABLE speakers (name TEXT PRIMARY KEY, count INTEGER, recordings BLOB, model BLOB)",
)


def speaker_name(name: str) -> str:
    if not (name := composed(name).strip()) or not name.isprintable():
        raise EmosvError(f"{name!r} cannot be a name: it must be printable text")
    return name


def _blob(array: Array) -> bytes:
    return array.astype("<f4").tobytes()


class SpeakerFile:
    def __init__(self, path: Path, identity: str | None) -> None:
        """Only the model of this identity may use the file. None is for listing and removing."""
        self.path, self._identity = path, identity
        self._connection: sqlite3.Connection | None = None
        self._turn = threading.Lock()
        self._cache: tuple[int, list[str], Array] | None = None

    def _connect(self, create: bool) -> sqlite3.Connection:
        if not self.path.exists():
            if not create:
                raise EmosvError(f"there is no {self.path}; enrol a speaker first")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)  # SQLite gives its journal the same mode
        connection = sqlite3.connect(
            self.path, WAIT_S, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA secure_delete = ON")  # a removed voice leaves no trace
        return connection

    def _check(self, database: sqlite3.Connection, create: bool) -> None:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            if not create:
                raise EmosvError(f"{self.path} is empty; enrol a speaker first")
            os.chmod(self.path, 0o600)
            for statement in SCHEMA:
                database.execute(statement)
            database.execute("INSERT INTO model VALUES (?)", [self._identity])
        if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise EmosvError(f"{self.path} is not a speakers file")
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
            raise EmosvError(
                f"{self.path} has format {version}, and this emosv reads {FORMAT}; upgrade it"
            )
        if self._identity not in (
            None,
            database.execute("SELECT identity FROM model").fetchone()[0],
        ):
            raise EmosvError(
                f"{self.path} was made by another model. Use that one, or enrol again in a new file"
            )

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        create = write and self._identity is not None
        try:
            with self._turn:
                database = self._connection = self._connection or self._connect(create)
                with database:
                    database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    self._check(database, create)
                    yield database
                if write:
                    self._cache = None  # data_version tells only of other connections' writes
        except sqlite3.Error as cause:
            raise EmosvError(f"{self.path} cannot be used as a speakers file: {cause}") from None

    def _unknown(self, database: sqlite3.Connection, name: str) -> EmosvError:
        hint = nearest(name, (row[0] for row in database.execute("SELECT name FROM speakers")))
        return EmosvError(f"'{name}' is not enrolled in {self.path}; {hint or 'nobody is'}")

    def add(self, name: str, recordings: Array, make_model: Callable[[Array], Array]) -> int:
        """Add rows to a speaker's, remake the model from all of them, and say how many they are."""
        with self._transaction(write=True) as database:
            query = "SELECT recordings FROM speakers WHERE name = ?"
            known = [np.frombuffer(row[0], "<f4") for row in database.execute(query, [name])]
            rows = np.vstack(
                [*(flat.reshape(-1, recordings.shape[1]) for flat in known), recordings]
            )
            rows = np.unique(rows, axis=0)  # the same audio twice is no new evidence
            values = name, len(rows), _blob(rows), _blob(make_model(rows))
            database.execute("INSERT OR REPLACE INTO speakers VALUES (?, ?, ?, ?)", values)
        return len(rows)

    def remove(self, name: str) -> None:
        with self._transaction(write=True) as database:
            if not database.execute("DELETE FROM speakers WHERE name = ?", [name]).rowcount:
                raise self._unknown(database, name)

    def counts(self) -> dict[str, int]:
        with self._transaction() as database:
            return dict(database.execute("SELECT name, count FROM speakers ORDER BY name"))

    def model(self, name: str) -> Array:
        with self._transaction() as database:
            for (blob,) in database.execute(
                "SELECT model FROM speakers WHERE name = ?", [name]
            ).fetchall():
                return np.frombuffer(blob, "<f4")
            raise self._unknown(database, name)

    def models(self) -> tuple[list[str], Array]:
        """Every name and model. They are read again only after the file has changed."""
        with self._transaction() as database:
            version = database.execute("PRAGMA data_version").fetchone()[0]
            if self._cache is None or self._cache[0] != version:
                if not (
                    rows := dict(database.execute("SELECT name, model FROM speakers ORDER BY name"))
                ):
                    raise EmosvError(f"nobody is enrolled in {self.path}")
                self._cache = (
                    version,
                    list(rows),
                    np.frombuffer(b"".join(rows.values()), "<f4").reshape(len(rows), -1),
                )
            return self._cache[1:]

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._cache = None
