#!/usr/bin/env python3
"""The speakers on whom choices are made, and those whose figures are reported. None is in both.

As a script, it writes a data folder of each corpus for `emosv benchmark` and `--corpus kaldi`.

| corpus      | development                              | report                                 |
|-------------|------------------------------------------|----------------------------------------|
| CREMA-D     | 1001-1027 train, 1028-1041 are tested    | 1001-1041 train, 1042-1091 are tested  |
| BanglaSER   | actors 1, 2, 5, 6, 9, 10 and so on       | the others                             |
| EmoDB       | its four training actors                 | its six tested ones                    |
| LibriSpeech | its twenty training readers              | its twenty tested ones                 |
"""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from common import RECIPE, as_wav, path

from emosv import commands
from emosv.corpus import About, write_parts
from emosv.corpus.parts import Parts
from emosv.io.data import Utterance, read_data
from emosv.io.labels import NEUTRAL
from emosv.io.trials import Trials, all_trials

sys.path.append(str(RECIPE / "local"))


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

    def banglaser(self) -> Condition:
        whole = Condition(*(self.parts("banglaser")[part] for part in ("enroll", "test")))
        return whole.of_speakers(lambda n: (n - 1) // 2 % 2 != self.development)

    def other_corpus(self, corpus: str) -> Condition:
        parts = self.parts(corpus)
        if self.development:
            split = importlib.import_module(f"prepare_{corpus}").split
            parts = split(parts["train"], set())
        return Condition(parts["enroll"], parts["test"])

    def write(self) -> None:
        """Only CREMA-D gets a training part."""
        corpora = {"cremad": self.cremad(), "banglaser": self.banglaser()}
        corpora |= {name: self.other_corpus(name) for name in ("emodb", "librispeech")}
        for name, tested in corpora.items():
            train = self.train if name == "cremad" else []
            parts = {"train": train, "enroll": tested.enroll, "test": tested.tests}
            write_parts(self.folder / name, parts, About(name))
            print(self.folder / name)


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--development", action="store_true", help="the speakers to choose on")
    parser.add_argument("corpora_dir", type=path, help="holds the four corpora")
    parser.add_argument("work_dir", type=path)
    arguments = parser.parse()
    Benchmark(arguments.corpora_dir, arguments.work_dir, arguments.development).write()


if __name__ == "__main__":
    commands.run(main)
