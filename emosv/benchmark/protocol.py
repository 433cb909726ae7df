"""A corpus's trials, and the subset of them that goes through channels. No model has a say."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from emosv.augment.kinds import seeded_by
from emosv.benchmark.channels import RATE
from emosv.benchmark.clips import map_batches, read_clips
from emosv.benchmark.conditions import CLEAN, VERSION, Condition
from emosv.corpus.named import NamedCorpus
from emosv.corpus.parts import own_trials, read_parts, write_own_corpus
from emosv.corpus.splits import enrol_in, every_utterance
from emosv.corpus.trial_lists import Duplicate, require_both_kinds, subset, without_duplicates
from emosv.errors import EmosvError
from emosv.io.data import Utterance
from emosv.io.files import digest
from emosv.io.labels import NEUTRAL
from emosv.io.trials import Enrolment, Trials, all_trials

SPEAKERS, TAKES, TESTS = 20, 3, 150  # of the subset, at most


@dataclass(frozen=True)
class Protocol:
    name: str
    synthetic: bool
    trials: Trials
    subset: Trials
    duplicates: list[Duplicate]

    def trials_of(self, condition: Condition) -> Trials:
        return self.trials if condition.name == CLEAN else self.subset


def enrolment_of(trials: Trials) -> list[Utterance]:
    return list({u.id: u for model in trials.models for u in model.utterances}.values())


def identity(trials: Trials) -> str:
    """A digest that two runs share if they have the same trials, wherever their audio lies."""
    models = [(model.id, [u.id for u in model.utterances]) for model in trials.models]
    return digest(models, trials.test_ids, trials.pair.tobytes(), trials.is_target.tobytes())[:8]


def _listed_trials(corpus: NamedCorpus, all_speakers: bool) -> Trials:
    """Return the trials that `run.sh --model` would score."""
    pairs = own_trials(corpus.path) if (corpus.path / "wav.scp").exists() else None
    if all_speakers or not (corpus.split or pairs):
        utterances = every_utterance(corpus.path) if corpus.has_part_folders else corpus.utterances
        parts = enrol_in(sorted(utterances, key=lambda u: u.id), NEUTRAL)
        if len({utterance.speaker for utterance in parts["enroll"]}) < 2:
            raise EmosvError(
                f"{corpus.path} needs two speakers who each have a neutral recording to enrol on, "
                "and another to test"
            )
        return all_trials(parts["enroll"], parts["test"])
    if corpus.has_part_folders:
        return read_parts(corpus.path)[1]
    with tempfile.TemporaryDirectory() as data:
        write_own_corpus(Path(data), corpus.name, corpus.utterances, corpus.split, pairs)
        return read_parts(Path(data))[1]


def _on_channel(trials: Trials, channel: int | None) -> Trials:
    models = [Enrolment(m.id, [u.on_channel(channel) for u in m.utterances]) for m in trials.models]
    return replace(trials, models=models, tests=[u.on_channel(channel) for u in trials.tests])


def _hashes(utterances: Sequence[Utterance]) -> dict[str, str]:
    """Return a hash of each utterance's samples.

    Two silent files are no duplicates: each counts as a rejection.
    """

    def of_batch(batch: Sequence[Utterance]) -> Iterator[str]:
        for signal in read_clips(batch, RATE):
            yield hashlib.sha256(signal.tobytes()).hexdigest() if signal.any() else ""

    return {key: sha for key, sha in map_batches(of_batch, utterances, "reading").items() if sha}


def _lot(name: str) -> str:
    return hashlib.sha256(f"{VERSION} {name}".encode()).hexdigest()


def _dealt(speaker_of: Mapping[str, str], count: int) -> list[str]:
    """Draw so many of the ids at random, from each speaker in turn."""
    taken, turn = Counter[str](), {}
    for key in sorted(speaker_of, key=_lot):
        turn[key] = taken[speaker_of[key]]
        taken[speaker_of[key]] += 1
    return sorted(turn, key=turn.__getitem__)[:count]


def channel_subset(trials: Trials) -> Trials:
    """Return some of the trials, with few enough recordings to send through every channel."""
    claimed = [trials.models[index] for index in np.unique(trials.model[trials.is_target])]
    speakers = sorted({model.speaker for model in claimed}, key=_lot)[:SPEAKERS]
    models = _dealt({m.id: m.speaker for m in claimed if m.speaker in speakers}, SPEAKERS * TAKES)
    kept = np.isin(trials.model_ids, models)[trials.model]
    targets = (trials.tests[index] for index in np.unique(trials.test[kept & trials.is_target]))
    kept &= np.isin(trials.test_ids, _dealt({u.id: u.speaker for u in targets}, TESTS))[trials.test]
    # In a sparse list of pairs, those models and tests may hold too few nontarget trials.
    lacking = np.count_nonzero(kept & trials.is_target) - np.count_nonzero(kept & ~trials.is_target)
    others = seeded_by("nontargets", VERSION).permutation(np.flatnonzero(~kept & ~trials.is_target))
    kept[others[: np.clip(lacking, 0, TESTS)]] = True
    trials = subset(trials, kept)
    shortened = [
        replace(model, utterances=sorted(model.utterances, key=lambda u: _lot(u.id))[:TAKES])
        for model in trials.models
    ]
    return replace(trials, models=shortened)


def read_protocol(corpus: NamedCorpus, all_speakers: bool, channel: int | None) -> Protocol:
    """Read every recording, so that a damaged one is refused before the long work."""
    trials = _on_channel(_listed_trials(corpus, all_speakers), channel)
    trials = subset(trials, np.ones(len(trials.test), bool))
    hashes = _hashes(enrolment_of(trials)), _hashes(trials.tests)
    trials, duplicates = without_duplicates(trials, {}, *hashes)
    require_both_kinds(trials, duplicates)
    if trials.is_target.all() or not trials.is_target.any():
        raise EmosvError(f"the trials of {corpus.path} need both targets and nontargets")
    return Protocol(corpus.name, corpus.synthetic, trials, channel_subset(trials), duplicates)
