"""A speakers file together with the model that answers for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from emosv.deploy.extraction import Take
from emosv.deploy.model import Model
from emosv.deploy.one_voice import Stretch, require_one_voice
from emosv.formats.packed import unpack
from emosv.formats.speakers import Block, Entry, Remake, SpeakerFile
from emosv.frontend import fingerprint
from emosv.models.trials import TrialIndex
from emosv.systems import Recordings
from emosv.systems.base import FullSystem
from emosv.threads import one_blas_thread
from emosv.types import Array


@dataclass(frozen=True)
class Enrolled:
    """A model that was adapted from the file's own enrols each speaker anew, from the vectors in
    the file. The file stays as its own model would write it, so both can go on using it."""

    file: SpeakerFile
    model: Model
    identity: str  # that the file must have

    @classmethod
    def of(cls, file: SpeakerFile, model: Model, identity: str | None) -> Enrolled:
        packed = model.packed
        if identity and identity in packed.manifest.adapted_from:
            return cls(file, model, identity)
        return cls(file, model, packed.identity)

    def _recordings(self, rows: Array) -> Recordings:
        streams = self.model.streams
        return Recordings.of_rows(rows.reshape(-1, 1 + sum(streams.values())), streams)

    @one_blas_thread
    def _enroll_anew(self, speakers: Sequence[Array]) -> Array:
        return self.model.system.enroll([self._recordings(rows) for rows in speakers])

    @property
    def _remake(self) -> Remake | None:
        return None if self.identity == self.model.packed.identity else self._enroll_anew

    @cached_property
    def _system_of_file(self) -> FullSystem:
        packed = self.model.packed
        if self.identity != packed.identity:
            packed = unpack(packed.folder, self.identity, exact=True)
        return packed.parameters.final

    @one_blas_thread
    def add(self, name: str, takes: Sequence[Take], stretches: Sequence[Stretch]) -> int:
        """`stretches` of the takes must be of one voice, with all that the speaker has so far."""
        final = self._system_of_file

        def with_takes(flat_rows: Array, flat_fingerprints: Array) -> Entry:
            known = self._recordings(flat_rows)
            earlier = [Stretch(f"what {name} is enrolled on", known)] if len(known) else []
            require_one_voice(self.model, [*earlier, *stretches] if stretches else [])
            new = [take.fingerprint for take in takes]
            fingerprints = np.concatenate([flat_fingerprints.reshape(-1, *fingerprint.SHAPE), new])
            is_kept = fingerprint.is_original(fingerprints)
            joined = Recordings.joined([known, *compress(takes, is_kept[-len(takes) :])])
            rows = np.unique(joined.as_rows(), axis=0)  # The order of enrolment has no say.
            return Entry(rows, final.enroll([self._recordings(rows)]), fingerprints[is_kept])

        return self.file.update(self.identity, name, with_takes)

    @one_blas_thread
    def models_of(self, names: Sequence[str]) -> Block:
        """Of those who are still enrolled, for `Model.compare`."""
        (found, models), recordings = self.file.some(self.identity, names, self._remake)
        speakers = [self._recordings(rows) for rows in recordings]
        return found, self.model.system.completed(models, speakers)

    @one_blas_thread
    def closest(self, tests: Recordings, size: int) -> tuple[list[list[str]], int]:
        """Return each test's best speakers by the stored rows, and the number of all speakers."""
        score = self.model.system.scorer(tests)
        count, best = 0, [list[tuple[float, str]]() for _ in range(len(tests))]
        for names, models in self.file.models(self.identity, self._remake):
            count += len(names)
            scores = score(models, TrialIndex.matrix(len(models), len(tests))).values
            for ranked, llrs in zip(best, scores.T, strict=True):
                rows = np.argsort(-llrs, kind="stable")[:size]
                ranked[:] = sorted([*ranked, *((-llrs[row], names[row]) for row in rows)])[:size]
        return [[name for _, name in ranked] for ranked in best], count
