"""What is evaluated, as plain data: trials, each system's scores, and whatever else is known."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from emosv.corpus.parts import About
from emosv.errors import EmosvError
from emosv.evaluation.learning_curve import LearningCurve
from emosv.io.data import Utterance
from emosv.io.trials import Trials, join_trials
from emosv.types import Array

HEADLINES = ("final", "encoder_cosine", "plda")  # the first that is scored

Listing = Sequence[Sequence[str]]  # part, utterance and remark on each row


class OnDemand(Mapping[str, Array]):
    """Scores that are read when asked for, so that only one system's are in memory at a time."""

    def __init__(self, readers: Mapping[str, Callable[[], Array]]) -> None:
        self._readers = readers

    def __getitem__(self, system: str) -> Array:
        return self._readers[system]()

    def __contains__(self, system: object) -> bool:
        return system in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


@dataclass(frozen=True)
class Evaluation:
    """Trials and their scores. Each field after the first three adds a part to the report."""

    about: About
    trials: Trials
    scores: Mapping[str, Array]  # by system, in the tables' order; each in the trials' order
    chosen_headline: str | None = None
    train: Sequence[Utterance] = ()
    seconds: Mapping[str, float] = field(default_factory=dict)  # of each test
    speaker_seconds: Mapping[str, float] = field(default_factory=dict)
    reliability: Mapping[str, float] = field(default_factory=dict)  # of each test, by `final`
    vectors: Mapping[str, Array] = field(default_factory=dict)  # of one stream, by utterance
    skipped: Listing = ()
    narrowband: Listing = ()
    duplicates: Listing = ()
    left_out: Mapping[str, str] = field(default_factory=dict)  # why a system has no scores
    enrolment_criteria: Mapping[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()
    cross_emotion: Evaluation | None = None  # further trials, for the emotion matrix alone
    fixed_length: Evaluation | None = None  # Parthasarathy et al.'s rerun, for Fig. 5
    learning_curve: LearningCurve | None = None  # of a fine-tuned encoder
    folds: Sequence[Evaluation] = ()  # that `pool` made this from
    llr_systems: Collection[str] | None = None  # None: those whose scores look like llrs

    @property
    def headline(self) -> str:
        """The system that the figures follow. It is fixed beforehand, not the best scorer."""
        preferred = (self.chosen_headline, *HEADLINES, list(self.scores)[-1])
        return next(name for name in preferred if name and name in self.scores)

    @cached_property
    def shared_speakers(self) -> list[str]:
        """Speakers who are both trained on and evaluated, within one fold."""
        evaluated = {model.speaker for model in self.trials.models}
        evaluated |= {test.speaker for test in self.trials.tests}
        shared = evaluated & {utterance.speaker for utterance in self.train}
        return sorted(shared.union(*(fold.shared_speakers for fold in self.folds)))

    @property
    def cautions(self) -> list[str]:
        """What must be said beside any figure from this evaluation."""
        about, shared, said = self.about, self.shared_speakers, []
        if about.synthetic:
            said.append("Synthetic data: these figures say nothing about real speech.")
        if about.protocol == "parthasarathy":
            said.append(
                "Parthasarathy et al.'s protocol: training hears the enrolment speech of the "
                "tested speakers. Do not compare these figures with speaker-disjoint ones."
            )
        elif shared:
            said.append(
                f"{len(shared)} speaker(s) are in both train and test or enroll ({_few(shared)}), "
                "so these figures are optimistic."
            )
        if about.trained_on:
            said.append(f"Trained on {about.trained_on}.")
        if self.folds:
            said.append(f"The trials of {len(self.folds)} folds are pooled, under one threshold.")
        if skipped := _utterances(self.skipped):
            said.append(
                f"{len(skipped)} recording(s) were skipped; their trials count as rejections."
            )
        if repeated := _utterances(self.duplicates):
            said.append(
                f"{len(repeated)} recording(s) have the same samples as another, and were left "
                f"out ({_few(repeated)})."
            )
        return [*said, *self.notes]


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (", ..." if names[5:] else "")


def _utterances(listing: Listing) -> list[str]:
    return sorted({utterance for _, utterance, _ in listing})


def _merged[Value](tables: Iterator[Mapping[str, Value]]) -> dict[str, Value]:
    return {key: value for table in tables for key, value in table.items()}


def _joined(listings: Iterator[Listing]) -> Listing:
    return list(dict.fromkeys(tuple(row) for listing in listings for row in listing))


def _with_fold_label(trials: Trials, fold: int) -> Trials:
    tests = [replace(test, labels={**test.labels, "fold": str(fold)}) for test in trials.tests]
    return replace(trials, tests=tests)


def pool(folds: Sequence[Evaluation]) -> Evaluation:
    """Return one evaluation of all the folds' trials, for the systems that every fold scored."""

    def scores(system: str) -> Array:
        return np.concatenate([fold.scores[system] for fold in folds])

    if not (systems := [s for s in folds[0].scores if all(s in fold.scores for fold in folds)]):
        raise EmosvError("no system was scored in every fold")
    partly_scored = {s: "not every fold scored it" for fold in folds for s in fold.scores}
    left_out = partly_scored | _merged(fold.left_out for fold in folds)
    cross_emotion = [fold.cross_emotion for fold in folds if fold.cross_emotion]
    fixed_length = [fold.fixed_length for fold in folds if fold.fixed_length]
    return Evaluation(
        folds[0].about,
        join_trials([_with_fold_label(fold.trials, n) for n, fold in enumerate(folds, 1)]),
        OnDemand({system: partial(scores, system) for system in systems}),
        folds[0].chosen_headline,
        seconds=_merged(fold.seconds for fold in folds),
        speaker_seconds=_merged(fold.speaker_seconds for fold in folds),
        reliability=_merged(fold.reliability for fold in folds),
        vectors=folds[0].vectors,  # Each fold's extractor has a space of its own.
        skipped=_joined(fold.skipped for fold in folds),
        narrowband=_joined(fold.narrowband for fold in folds),
        duplicates=_joined(fold.duplicates for fold in folds),
        left_out={system: why for system, why in left_out.items() if system not in systems},
        notes=list(dict.fromkeys(note for fold in folds for note in fold.notes)),
        cross_emotion=pool(cross_emotion) if cross_emotion else None,
        fixed_length=pool(fixed_length) if fixed_length else None,
        folds=folds,
        llr_systems=folds[0].llr_systems,
    )
