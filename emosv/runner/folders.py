"""Where a run's corpus, data and experiment lie, given what run.sh was told."""

import sys
from dataclasses import dataclass
from pathlib import Path

from emosv.errors import EmosvError
from emosv.io.files import digest
from emosv.runner.plan import corpus_of_experiment
from emosv.runner.stages import corpus_of_data


@dataclass(frozen=True)
class Folders:
    corpus: str  # a download's path starts in the recipe, so that the recipe can move
    data: Path
    exp: Path
    downloads: bool
    keeps_data: bool


@dataclass(frozen=True)
class Request:
    recipe: Path
    corpus: str  # its name
    protocol: str
    experiment: str  # its name
    corpus_dir: Path | None
    data: Path | None
    exp: Path | None
    keep_data: bool
    starts_after_data: bool

    def _under(self, name: str) -> tuple[Path, Path]:
        data = self.data or self.recipe / "data" / name / self.protocol
        return data, self.exp or self.recipe / "exp" / name / self.experiment

    def _data_and_exp(self, corpus_dir: str) -> tuple[Path, Path]:
        """If the default ones hold another corpus, this one gets a pair of its own."""
        (data, exp), source = self._under(self.corpus), (self.recipe / corpus_dir).resolve()
        owners = [
            None if self.data else corpus_of_data(data),
            None if self.exp else corpus_of_experiment(exp),
        ]
        others = [each for each in owners if each and (self.recipe / each).resolve() != source]
        name = f"{self.corpus}_{source.stem[:40]}_{digest(str(source))[:6]}"
        if others or any((self.recipe / root / name).exists() for root in ("data", "exp")):
            data, exp = self._under(name)
        if others:
            print(f"The default folders hold {others[0]}. This run uses", file=sys.stderr)
            print(f"  --data {data} --exp {exp}", file=sys.stderr)
        return data, exp

    def folders(self) -> Folders:
        download = f"data/{self.corpus}/corpus"
        if self.corpus_dir or not (self.starts_after_data or self.keep_data):
            data, exp = self._data_and_exp(corpus := str(self.corpus_dir or download))
        else:  # a run that starts from its data folder need not say again where the corpus is
            data, exp = self._under(self.corpus)
            corpus = corpus_of_data(data) or download
        has_corpus = (self.recipe / corpus).exists()
        # Such a run checks its data against the corpus, unless that is gone or never was.
        stands_alone = (data / "test").is_dir() and not (has_corpus and corpus_of_data(data))
        keeps_data = self.keep_data or (self.starts_after_data and stands_alone)
        if self.corpus_dir and not has_corpus and not keeps_data:
            raise EmosvError(f"--corpus-dir: there is no {corpus}")
        return Folders(corpus, data, exp, corpus == download and not keeps_data, keeps_data)
