"""Enrol, verify and identify: a `Model` with a file of speakers."""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from emosv.enrolled import Enrolled
from emosv.errors import EmosvError
from emosv.extraction import Take, already_read, source_of
from emosv.io.audio import Audio, each_recording
from emosv.io.speakers import SpeakerFile, speaker_name
from emosv.model import Many, Model, PathLike
from emosv.one_voice import Stretch, stretches_of
from emosv.options import DecisionOptions
from emosv.systems import Recordings, guard
from emosv.systems.final import Scores
from emosv.types import Array

TESTS_AT_ONCE = 128  # that share one pass over the speakers file
SHORTLIST = 32  # of the best speakers for a test, whose recordings are read for the guard


class Candidate(NamedTuple):
    speaker: str
    llr: float


@dataclass(frozen=True)
class Answer:
    speaker: str | None
    """Who was claimed, or who was identified. None: no enrolled speaker matches."""
    llr: float
    """Natural log of how much likelier the audio is from the claimed, or closest, speaker."""
    decision: Literal["accept", "reject"]
    emotion: str
    """Predicted from the audio; "unknown" if the model is unsure, or knows no emotions."""
    reliability: float
    """The chance of a right decision in trials like this one, true and false claims alike."""
    threshold: float
    """The `llr` above which the decision is to accept."""
    candidates: tuple[Candidate, ...] = ()
    """The closest speakers, best first, also when `identify` rejects them all."""
    emotion_probability: float = 0
    """The chance that the likeliest emotion is the right one."""
    warning: str | None = None
    """Why the model cannot judge this trial and has lowered its `llr`, with the cure."""


def _answer(
    scores: Scores,
    trial: tuple[int, int],
    best: Candidate,
    threshold: float,
    ranked: Sequence[Candidate] = (),
) -> Answer:
    accepted, test = best.llr > threshold, trial[1]
    return Answer(
        speaker=best.speaker if accepted or not ranked else None,
        llr=best.llr,
        decision="accept" if accepted else "reject",
        emotion=str(scores.emotions[test]),
        reliability=scores.trial_reliability(*trial),
        threshold=threshold,
        candidates=tuple(ranked),
        emotion_probability=float(scores.emotion_probabilities[test]),
        warning=guard.warning(scores, trial),
    )


class Recognizer:
    """Speaker verification and identification, with a model's folder and a file of speakers.

        recognizer = Recognizer("exp/cremad/default/model", "team.speakers")
        recognizer.enroll("ada", "neutral1.wav", "neutral2.wav")
        recognizer.verify("ada", "angry.wav").decision

    Audio, `channel` and `plugins` are as for `Model`. The prior and costs default to the model's.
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
        plugins: Iterable[PathLike] = (),
    ) -> None:
        self._file = SpeakerFile(Path(speakers))
        self._open = partial(Model, Path(model).expanduser().absolute(), plugins=plugins)
        identity = None
        with suppress(EmosvError):  # A fault of the file is for the call that uses it to report.
            identity = self._file.identity()
        self._opened = identity, Enrolled.of(self._file, self._open(identity=identity), identity)
        given = {
            "target_prior": target_prior,
            "miss_cost": miss_cost,
            "false_alarm_cost": false_alarm_cost,
        }
        self._costs = {name: float(value) for name, value in given.items() if value is not None}
        self._decision(self._opened[1].model)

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

    def _decision(self, model: Model) -> DecisionOptions:
        values = msgspec.structs.asdict(model.packed.manifest.decision) | self._costs
        try:
            return msgspec.convert(values, DecisionOptions)
        except msgspec.ValidationError:
            raise EmosvError("target_prior must lie between 0 and 1, and a cost above 0") from None

    @property
    def decision(self) -> DecisionOptions:
        """The prior and the costs."""
        return self._decision(self.model)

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
            takes.append(model.extractor.one(partial(already_read, signal)))
            if model.has_encoder:
                label = f"recording {number} ({signal.name})"
                stretches += stretches_of(model, signal.samples, label, takes[-1])
        if not takes:
            raise EmosvError("enrolment needs at least one recording")
        return enrolled.add(name, takes, stretches)

    def _verify(self, model: Model, name: str, claimed: Array, test: Recordings) -> Answer:
        scores = model.compare(claimed, test)
        best = Candidate(name, scores.llrs.item())
        return _answer(scores, (0, 0), best, self._decision(model).threshold)

    def verify(
        self,
        name: str,
        audio: Audio,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
    ) -> Answer:
        """Is this the named speaker?"""
        name, enrolled = speaker_name(name), self._enrolled()
        model, claimed = enrolled.model, enrolled.models_of([name])[1]
        return self._verify(
            model, name, claimed, model.extractor.one(source_of(audio, sample_rate, channel))
        )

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
        costs = self._decision(model)
        of_strangers = math.log(count * costs.false_alarm_cost / costs.miss_cost)
        threshold = -math.inf if closed_set else max(costs.threshold, of_strangers)
        answers = []
        for test, shortlist in enumerate(shortlists):
            kept = [name for name in shortlist if name in rows] or names  # Some may be removed.
            ranked = [Candidate(name, float(scores.llrs[rows[name], test])) for name in kept]
            best = heapq.nsmallest(top, ranked, key=lambda each: (-each.llr, each.speaker))
            answers.append(_answer(scores, (rows[best[0].speaker], test), best[0], threshold, best))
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
