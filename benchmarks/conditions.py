"""The conditions that every choice is measured in: clean, through channels, and other corpora.

Development and report have no tested speaker, room or recorded noise in common.

| corpus      | development                              | report                                 |
|-------------|------------------------------------------|----------------------------------------|
| CREMA-D     | 1001-1027 train, 1028-1041 are tested    | 1001-1041 train, 1042-1091 are tested  |
| BanglaSER   | actors 1, 2, 5, 6, 9, 10 and so on       | the others                             |
| EmoDB       | its four training actors                 | its six tested ones                    |
| LibriSpeech | its twenty training readers              | its twenty tested ones                 |
"""

import importlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import channels
import numpy as np
import soundfile
from channels import RATE, TestChannel
from common import RECIPE, as_wav

from emosv.corpus import About, Parts, write_parts
from emosv.io.data import Utterance, read_data
from emosv.io.files import replacing
from emosv.io.labels import NEUTRAL
from emosv.io.trials import Trials, all_trials, join_trials

sys.path.append(str(RECIPE / "local"))

CLEAN, SHARED, FURTHER = "CREMA-D", "both: ", "further: "
SHARED_SENTENCES, SHARED_TESTS = ("DFA", "IOM", "TAI"), ("TIE_NEU", "IWL_ANG", "IWW_SAD")


@dataclass(frozen=True)
class Condition:
    enroll: list[Utterance]
    tests: list[Utterance]

    @property
    def trials(self) -> Trials:
        return all_trials(self.enroll, self.tests)

    def of_speakers(self, keep: Callable[[int], bool]) -> Condition:
        return Condition(
            *([u for u in part if keep(int(u.speaker))] for part in vars(self).values())
        )


@dataclass(frozen=True)
class Benchmark:
    corpora: Path  # holds cremad/, banglaser/, emodb/, librispeech/ and noises/
    work: Path
    development: bool

    @property
    def folder(self) -> Path:
        return self.work / ("development" if self.development else "report")

    @cache  # noqa: B019  A benchmark lasts as long as its process.
    def parts(self, corpus: str) -> Parts:
        if not (data := self.work / "data" / corpus).exists():
            audio = as_wav(self.corpora / corpus, self.work / "wav" / corpus)
            importlib.import_module(f"prepare_{corpus}").prepare(audio, data)
        return {part: read_data(data / part) for part in ("all", "train", "enroll", "test")}

    @property
    def train(self) -> list[Utterance]:
        everyone = self.parts("cremad")["train"]
        return [u for u in everyone if not self.development or u.speaker <= "1027"]

    def cremad(self) -> Condition:
        parts = self.parts("cremad")
        if not self.development:
            return Condition(parts["enroll"], parts["test"])
        sentences = {u.text for u in parts["enroll"]}
        tested = [u for u in parts["train"] if u.speaker > "1027"]
        enroll = [u for u in tested if u.text in sentences and u.emotion == NEUTRAL]
        return Condition(enroll, [u for u in tested if u.text not in sentences])

    def banglaser(self, both_halves: bool = False) -> Condition:
        whole = Condition(*(self.parts("banglaser")[part] for part in ("enroll", "test")))
        return whole.of_speakers(lambda n: both_halves or (n - 1) // 2 % 2 != self.development)

    def other_corpus(self, corpus: str) -> Condition:
        parts = self.parts(corpus)
        if self.development:
            split = importlib.import_module(f"prepare_{corpus}").split
            parts = split(parts["train"], set())
        return Condition(parts["enroll"], parts["test"])

    def through(self, name: str, channel: TestChannel, clean: list[Utterance]) -> list[Utterance]:
        folder = self.folder / "audio" / "_".join(name.replace("/", " ").split())
        for utterance in clean:
            if not (path := folder / f"{utterance.id}.wav").exists():
                signal = soundfile.read(utterance.audio, dtype="float32")[0]
                if signal.any():
                    signal = channel(signal, np.random.default_rng([*utterance.id.encode()]))
                with replacing(path) as file:
                    scaled = signal / max(1, np.abs(signal).max())
                    soundfile.write(file, scaled, RATE, "PCM_16", format="WAV")
        return [replace(u, audio=str(folder / f"{u.id}.wav")) for u in clean]

    def _both_sides(self, clean: Condition) -> Iterator[tuple[str, Condition]]:
        noises, half = self.corpora / "noises", int(not self.development)
        chosen = {SHARED + n: c for n, c in channels.shared_channels(noises, half).items()}
        tests = clean.tests[::4]
        if not self.development:
            further = channels.further_shared_channels(noises, half)
            chosen |= {FURTHER + name: channel for name, channel in further.items()}
            clean = clean.of_speakers(lambda actor: 1050 <= actor < 1070)
            tests = [u for u in clean.tests if u.id[5:12] in SHARED_TESTS]
        enroll = [u for u in clean.enroll if u.id[5:8] in SHARED_SENTENCES]
        for name, channel in chosen.items():
            yield name, Condition(*(self.through(name, channel, part) for part in (enroll, tests)))

    def conditions(self) -> Iterator[tuple[str, Condition]]:
        yield CLEAN, (clean := self.cremad())
        one_side = channels.test_side_channels(self.corpora / "noises", int(not self.development))
        for name, channel in one_side.items():
            some = clean.tests[:: 2 if self.development else 3]
            yield f"test: {name}", Condition(clean.enroll, self.through(name, channel, some))
        yield from self._both_sides(clean)
        yield "BanglaSER", self.banglaser()
        if not self.development:
            yield "BanglaSER, both halves", self.banglaser(both_halves=True)
        yield "EmoDB", self.other_corpus("emodb")
        yield "LibriSpeech", self.other_corpus("librispeech")

    def write_clean(self) -> Path:
        """A corpus for `--corpus kaldi`, to train on."""
        clean, folder = self.cremad(), self.folder / "clean"
        parts = {"train": self.train, "enroll": clean.enroll, "test": clean.tests}
        write_parts(folder, parts, About(CLEAN))
        return folder

    def write_all(self) -> Trials:
        """Every condition in one data folder, `all`, for a peer. Names start with its number."""

        def numbered(number: int, part: list[Utterance]) -> list[Utterance]:
            tag = f"c{number:02}-"
            return [replace(u, id=tag + u.id, speaker=tag + u.speaker) for u in part]

        each = [
            Condition(numbered(number, own.enroll), numbered(number, own.tests))
            for number, (_, own) in enumerate(self.conditions())
        ]
        enroll, trials = (
            [u for own in each for u in own.enroll],
            join_trials([c.trials for c in each]),
        )
        parts = {"train": self.train, "enroll": enroll, "test": trials.tests}
        write_parts(self.folder / "all", parts, About(CLEAN), trials)
        return trials
