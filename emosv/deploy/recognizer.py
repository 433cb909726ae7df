"""Enrol, verify and identify: a `Model` with a file of speakers."""

import heapq
import itertools
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from emosv.deploy.answers import Answer, DecisionRule, answer_of, with_candidates
from emosv.deploy.bare_encoder import is_encoder
from emosv.deploy.enrolled import Enrolled
from emosv.deploy.extraction import Take, already_read, pooled, source_of
from emosv.deploy.model import Many, Model, PathLike
from emosv.deploy.one_voice import Stretch, stretches_of
from emosv.errors import EmosvError
from emosv.formats.speakers import SpeakerFile, speaker_name
from emosv.io.audio import Audio, each_recording
from emosv.options import DecisionOptions
from emosv.systems import Recordings
from emosv.types import Array

TESTS_AT_ONCE = 128  # that share one pass over the speakers file
SHORTLIST = 32  # of the best speakers for a test, whose recordings are read for the answer


class Recognizer:
    """Speaker verification and identification, with a model's folder and a file of speakers.

        recognizer = Recognizer("exp/cremad/default/model", "team.speakers")
        recognizer.enroll("ada", "neutral1.wav", "neutral2.wav")
        recognizer.verify("ada", "angry.wav").decision

    Audio, `channel` and `plugins` are as for `Model`. The prior and costs default to the model's.
    A `threshold` takes their place, and a bare encoder makes no decision without one.
    Bad input raises `EmosvError`; audio that cannot be judged raises its subclass `UnusableAudio`.
    Each call sees the file as it is then, and calls from several threads run side by side.
    """

    def __init__(
        self,
        model: PathLike,
        speakers: PathLike,
        *,
        target_prior: float | None = None,
        miss_cost: float | None = None,
        false_alarm_cost: float | None = None,
        threshold: float | None = None,
        plugins: Iterable[PathLike] = (),
    ) -> None:
        self._file = SpeakerFile(Path(speakers))
        name = model if is_encoder(os.fspath(model)) else Path(model).expanduser().absolute()
        self._open = partial(Model, name, plugins=plugins)
        identity = None
        with suppress(EmosvError):  # A fault of the file is for the call that uses it to report.
            identity = self._file.identity()
        self._opened = identity, Enrolled.of(self._file, self._open(identity=identity), identity)
        given = {
            "target_prior": target_prior,
            "miss_cost": miss_cost,
            "false_alarm_cost": false_alarm_cost,
        }
        self._rule = partial(DecisionRule.of, threshold=threshold, costs=given)
        self._rule(self._opened[1].model)

    def _enrolled(self) -> Enrolled:
        """The file may have been replaced by one that another of the folder's models made."""
        identity, (opened_for, enrolled) = self._file.identity(), self._opened
        if identity not in (opened_for, enrolled.identity):
            enrolled = Enrolled.of(self._file, self._open(identity=identity), identity)
        self._opened = identity, enrolled
        return enrolled

    @property
    def model(self) -> Model:
        """The one that answers for the speakers file; for a new file, the folder's newest."""
        return self._enrolled().model

    @property
    def decision(self) -> DecisionOptions | None:
        """The prior and the costs. A bare encoder has none."""
        return self._rule(self.model).costs

    def enroll(
        self, name: str, *audio: Many, sample_rate: float | None = None, channel: int | None = None
    ) -> int:
        """Add neutral recordings to a speaker, new or known, and return how many they now have.

        If any recording is refused, none is added. A copy of a recording does not count again. A
        model with an encoder refuses recordings that hold more than one voice.
        """
        name, enrolled = speaker_name(name), self._enrolled()
        model, takes, stretches = enrolled.model, list[Take](), list[Stretch]()
        for number, recording in enumerate(each_recording(*audio), 1):
            signal = source_of(recording, sample_rate, channel)(model.sample_rate)
            takes.append(model.extractor.one(partial(already_read, signal)).for_enrolment())
            if model.has_encoder and model.gives_llrs:
                label = f"recording {number} ({signal.name})"
                stretches += stretches_of(model, signal.samples, label, takes[-1])
        if not takes:
            raise EmosvError("enrolment needs at least one recording")
        return enrolled.add(name, takes, stretches)

    def _verify(self, model: Model, name: str, claimed: Array, test: Recordings) -> Answer:
        scores = model.compare(claimed, test)
        return answer_of(model, scores, (0, 0), name, self._rule(model).threshold)

    def verify(
        self,
        name: str,
        audio: Many,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
    ) -> Answer:
        """Is this the named speaker? Several clips of one caller are pooled into one answer."""
        name, enrolled = speaker_name(name), self._enrolled()
        model, claimed = enrolled.model, enrolled.models_of([name])[1]
        sources = [source_of(clip, sample_rate, channel) for clip in each_recording(audio)]
        test = model.extractor.one(partial(pooled, sources))
        return self._verify(model, name, claimed, test)

    def verify_each(
        self,
        name: str,
        recordings: Many,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
    ) -> Iterator[Answer | EmosvError]:
        """`verify` for many recordings, on all cores. One that is refused gives its error."""
        name, enrolled = speaker_name(name), self._enrolled()
        model, claimed = enrolled.model, enrolled.models_of([name])[1]
        sources = (source_of(audio, sample_rate, channel) for audio in each_recording(recordings))
        for test in model.extractor.each(sources, model.threads):
            yield (
                self._verify(model, name, claimed, test) if isinstance(test, Recordings) else test
            )

    def _identify(
        self, enrolled: Enrolled, tests: Recordings, closed_set: bool, top: int
    ) -> list[Answer]:
        if top < 1:
            raise EmosvError(f"top must be 1 or more, not {top}")
        shortlists, count = enrolled.closest(tests, max(top, SHORTLIST))
        names, models = enrolled.models_of(sorted(set().union(*shortlists)))
        model, rows = enrolled.model, {name: row for row, name in enumerate(names)}
        scores = model.compare(models, tests)
        threshold = -math.inf if closed_set else self._rule(model).among(count)
        answers = []
        for test, shortlist in enumerate(shortlists):
            kept = [name for name in shortlist if name in rows] or names  # Some may be removed.
            ranked = [(name, float(scores.values[rows[name], test])) for name in kept]
            best = heapq.nsmallest(top, ranked, key=lambda pair: (-pair[1], pair[0]))
            closest = best[0][0]
            answer = answer_of(model, scores, (rows[closest], test), closest, threshold)
            answers.append(with_candidates(answer, best))
        return answers

    def identify(
        self,
        audio: Audio,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
        closed_set: bool = False,
        top: int = 3,
    ) -> Answer:
        """Who is this, if anyone enrolled? With `closed_set` it is taken to be one of them.

        Each speaker has the prior of a claim, until together they would be likelier than a
        stranger. From there the threshold rises with the log of their number.
        """
        model = (enrolled := self._enrolled()).model
        self._file.require_speakers(enrolled.identity)
        test = model.extractor.one(source_of(audio, sample_rate, channel))
        return self._identify(enrolled, test, closed_set, top)[0]

    def identify_each(
        self,
        recordings: Many,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
        closed_set: bool = False,
        top: int = 3,
    ) -> Iterator[Answer | EmosvError]:
        """`identify` for many recordings, on all cores. One that is refused gives its error."""
        model = (enrolled := self._enrolled()).model
        self._file.require_speakers(enrolled.identity)
        sources = (source_of(audio, sample_rate, channel) for audio in each_recording(recordings))
        extracted = model.extractor.each(sources, model.threads)
        while batch := list(itertools.islice(extracted, TESTS_AT_ONCE)):
            tests = [test for test in batch if isinstance(test, Recordings)]
            found = (
                self._identify(enrolled, Recordings.joined(tests), closed_set, top) if tests else []
            )
            answers = iter(found)
            yield from [next(answers) if isinstance(test, Recordings) else test for test in batch]

    def speakers(self) -> dict[str, int]:
        """Each enrolled name, and its number of recordings."""
        return self._file.counts() if self._file.identity() else {}

    def remove(self, name: str) -> None:
        """Forget a speaker and their recordings."""
        self._file.remove(speaker_name(name))

    def close(self) -> None:
        """Free the speakers' models that `identify` keeps in memory. No file is held open."""
        self._file.forget()
