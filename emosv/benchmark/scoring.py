"""Every model's scores for one corpus in one condition, from one pass over its clips."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from emosv.benchmark.channels import RATE
from emosv.benchmark.clips import clips_by_rate, map_batches
from emosv.benchmark.conditions import Condition
from emosv.benchmark.peers import PeerData, Scored
from emosv.benchmark.protocol import enrolment_of
from emosv.deploy.extraction import Extracted, Take, already_read
from emosv.deploy.model import Model
from emosv.errors import EmosvError
from emosv.io.audio import Signal
from emosv.io.data import Utterance
from emosv.io.trials import REJECTED, Trials
from emosv.models.trials import TrialIndex
from emosv.systems import Recordings
from emosv.types import Array


@dataclass(frozen=True)
class _Clip:
    extracted: dict[str, Extracted]  # by model
    file: Path | None  # for the peers


def _clips(
    models: Mapping[str, Model],
    peer_data: PeerData | None,
    condition: Condition | None,
    batch: Sequence[Utterance],
) -> Iterator[_Clip]:
    rates = {model.sample_rate for model in models.values()} | ({RATE} if peer_data else set())
    signals, extracted = clips_by_rate(batch, condition, rates), {}
    for name, model in models.items():
        named = map(Signal, signals[model.sample_rate], (u.id for u in batch), strict=True)
        sources = [partial(already_read, signal) for signal in named]
        extracted[name] = model.extractor.batch(sources, require_speech=False)
    for row in range(len(batch)):
        file = peer_data.write_clip(signals[RATE][row]) if peer_data else None
        yield _Clip({name: results[row] for name, results in extracted.items()}, file)


@dataclass(frozen=True)
class Extraction:
    """What one model made of the clips of some trials."""

    trials: Trials
    enroll: Mapping[str, Extracted]
    tests: Mapping[str, Extracted]

    def score(
        self, score_list: Callable[[list[Recordings], Recordings, TrialIndex], Array]
    ) -> Scored:
        """A trial whose test, or whose whole enrolment, cannot be used is rejected."""
        trials, enroll, tests = self.trials, self.enroll, self.tests
        takes = (
            [take for u in enrolment.utterances if isinstance(take := enroll[u.id], Take)]
            for enrolment in trials.models
        )
        speakers = {row: Recordings.joined(usable) for row, usable in enumerate(takes) if usable}
        tested = {
            n: t for n, key in enumerate(trials.test_ids) if isinstance(t := tests[key], Take)
        }
        rows = np.isin(trials.model, list(speakers)) & np.isin(trials.test, list(tested))
        scores = np.full(len(rows), REJECTED, np.float32)
        if rows.any():
            index = TrialIndex(
                np.searchsorted(list(speakers), trials.model[rows]),
                np.searchsorted(list(tested), trials.test[rows]),
            )
            vectors = Recordings.joined(list(tested.values()))
            scores[rows] = score_list(list(speakers.values()), vectors, index)
        results = (*enroll.items(), *tests.items())
        return Scored(
            scores, {key: str(made) for key, made in results if isinstance(made, EmosvError)}
        )


def extract_condition(
    models: Mapping[str, Model],
    peer_data: PeerData | None,
    trials: Trials,
    condition: Condition,
    title: str,
) -> dict[str, Extraction]:
    """Return one condition's vectors by model.

    The same clips and trials are added to `peer_data`.
    """
    clips = partial(_clips, models, peer_data)
    on_enrolment = condition if condition.on_enrolment else None
    enroll = map_batches(partial(clips, on_enrolment), enrolment_of(trials), title)
    tests = map_batches(partial(clips, condition), trials.tests, title)
    if peer_data:
        files = ({key: str(clip.file) for key, clip in side.items()} for side in (enroll, tests))
        peer_data.add(trials, *files)

    def of_model(name: str, side: Mapping[str, _Clip]) -> dict[str, Extracted]:
        return {key: clip.extracted[name] for key, clip in side.items()}

    return {
        name: Extraction(trials, of_model(name, enroll), of_model(name, tests)) for name in models
    }
