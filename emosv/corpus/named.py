"""The CORPUS of a command: a folder of speakers, a CSV file, or Kaldi's data folders."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from emosv.corpus.folders import read_speaker_folders
from emosv.corpus.parts import About, read_parts
from emosv.corpus.table import read_corpus_table, tables_in
from emosv.errors import EmosvError
from emosv.io.data import Utterance, read_data
from emosv.io.labels import emotion_name

SESSION = "session"  # the label that tells a speaker's sessions apart


@dataclass(frozen=True)
class NamedCorpus:
    name: str  # of its file or folder
    path: Path
    utterances: list[Utterance]
    split: dict[str, str]  # each utterance's part, by id; empty if the corpus names none

    @property
    def has_part_folders(self) -> bool:
        return (self.path / "test/wav.scp").exists()

    @property
    def synthetic(self) -> bool:
        return self.path.is_dir() and About.read(self.path).synthetic

    @property
    def for_training(self) -> list[Utterance]:
        """The utterances of the part `train`, or all of them if the corpus names no parts."""
        return [u for u in self.utterances if not self.split or self.split[u.id] == "train"]


def _with_session(utterance: Utterance, corpus: Path) -> Utterance:
    """Folders within a speaker's own are sessions, unless they name emotions."""
    inside = Path(utterance.audio).relative_to(corpus).parts[1:-1]
    if inside and emotion_name(inside[0]) != utterance.emotion:
        return replace(utterance, labels={SESSION: inside[0]})
    return utterance


def _read_data_folders(path: Path) -> NamedCorpus:
    if not (path / "test").is_dir():
        return NamedCorpus(path.name, path, read_data(path, check_audio=True), {})
    parts = read_parts(path)[0]
    utterances = {utterance.id: utterance for part in parts.values() for utterance in part}
    split = {utterance.id: name for name, part in parts.items() for utterance in part}
    has_parts = About.read(path).own_parts
    return NamedCorpus(path.name, path, list(utterances.values()), split if has_parts else {})


def read_corpus(
    path: Path, columns: Mapping[str, str] | None = None, audio_root: Path | None = None
) -> NamedCorpus:
    """`columns` and `audio_root` are for a table."""
    if not (path := path.absolute()).exists():
        raise EmosvError(f"there is no {path}")
    if (path / "wav.scp").exists() or (path / "test/wav.scp").exists():
        return _read_data_folders(path)
    if path.is_dir() and not tables_in(path):
        utterances = [_with_session(utterance, path) for utterance in read_speaker_folders(path)]
        return NamedCorpus(path.name, path, utterances, {})
    table = read_corpus_table(path, columns, audio_root)
    return NamedCorpus(
        path.name if path.is_dir() else path.stem, path, table.utterances, table.split
    )
