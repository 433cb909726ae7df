"""Another toolkit in the benchmark: a command that turns a data folder into a file of scores."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from emosv.benchmark.channels import RATE
from emosv.benchmark.clips import map_batches, read_clips
from emosv.corpus.parts import About, write_parts
from emosv.errors import EmosvError
from emosv.io.data import Utterance
from emosv.io.files import read_text, replacing
from emosv.io.pairs import read_scores
from emosv.io.trials import REJECTED, Enrolment, Trials, join_trials
from emosv.types import Array


class Scored(NamedTuple):
    scores: Array  # in the trials' order
    unusable: dict[str, str]  # why, by id


def parse_peer(command: str) -> list[str]:
    """Split a peer's command into words, as a shell would. No shell runs it."""
    try:
        words = [os.path.expanduser(word) for word in shlex.split(command)]
    except ValueError as cause:
        raise EmosvError(f"--peer {command}: {cause}") from None
    if not (words and shutil.which(words[0])):
        raise EmosvError(f"--peer '{command}' does not start with a program that can be run")
    return words


def _renamed(utterance: Utterance, prefix: str, speaker: str, file: str) -> Utterance:
    return replace(utterance, id=prefix + utterance.id, speaker=speaker, audio=file, segment=None)


class PeerData:
    """Every corpus and condition in one data folder, so that a peer trains once."""

    def __init__(self, folder: Path, train: Sequence[Utterance]) -> None:
        self._folder, self._lists = folder, list[Trials]()
        files = map_batches(lambda b: map(self.write_clip, read_clips(b, RATE)), train, "training")
        self._train = [_renamed(u, "train-", f"train-{u.speaker}", str(files[u.id])) for u in train]

    def write_clip(self, signal: Array) -> Path:
        """Write a 16-bit WAV.

        It is named after its samples, so that conditions share their clean clips.
        """
        path = self._folder / "wav" / f"{hashlib.sha256(signal.tobytes()).hexdigest()[:32]}.wav"
        with replacing(path) as file:
            samples = np.nan_to_num(signal).clip(-1, 1)
            soundfile.write(file, samples, RATE, "PCM_16", format="WAV")
        return path

    def add(self, trials: Trials, enroll: Mapping[str, str], tests: Mapping[str, str]) -> None:
        """Add trials, given each id's file.

        Each model becomes a speaker, which is all that Kaldi enrols.
        """
        tag, models = f"c{len(self._lists):03}-", []
        for model in trials.models:
            name = tag + model.id
            takes = [_renamed(u, f"{name}-enroll-", name, enroll[u.id]) for u in model.utterances]
            models.append(Enrolment(name, takes))
        tested = [_renamed(u, tag, tag + u.speaker, tests[u.id]) for u in trials.tests]
        self._lists.append(replace(trials, models=models, tests=tested))

    def write_tables(self) -> None:
        trials = join_trials(self._lists)
        enroll = [utterance for model in trials.models for utterance in model.utterances]
        parts = {"train": self._train, "enroll": enroll, "test": trials.tests}
        write_parts(self._folder, parts, About("benchmark"), trials)

    def _read(self, path: Path) -> Iterator[Scored]:
        """A model or test that the file never names was refused, and its trials are rejected."""
        trials, named = join_trials(self._lists), set(read_text(path).split())
        has_model, has_test = (
            np.array([key in named for key in ids]) for ids in (trials.model_ids, trials.test_ids)
        )
        if not (rows := has_model[trials.model] & has_test[trials.test]).any():
            raise EmosvError(f"{path} scores none of the trials")
        scores = np.full(len(rows), REJECTED)
        scores[rows] = read_scores(path, trials.select(rows))
        parts = np.split(scores, np.cumsum([len(each.test) for each in self._lists])[:-1])
        for each, part in zip(self._lists, parts, strict=True):
            absent = (k.partition("-")[2] for k in each.model_ids + each.test_ids if k not in named)
            yield Scored(part, {key: f"{key} has no score" for key in absent})

    def run(self, name: str, words: Sequence[str]) -> list[Scored]:
        """Return one result for each call of `add`. After a failure, the output folder stays."""
        out = Path(tempfile.mkdtemp(prefix="emosv-peer-"))
        command = [*words, str(self._folder), str(out)]
        status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=2).returncode
        if status or not (out / "scores").is_file():
            fault = f"ended with status {status}" if status else "left no file `scores`"
            raise EmosvError(f"the peer '{name}' {fault}; its output is in {out}")
        results = list(self._read(out / "scores"))
        shutil.rmtree(out)
        return results
