"""What a local/prepare_X.py builds on: finding audio, downloading, and writing the data folder."""

import argparse
import json
import logging
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NoReturn

import numpy as np

from emosv import commands
from emosv.errors import EmosvError
from emosv.io.data import (
    PARTS,
    Utterance,
    read_data,
    remove_data,
    require_one_spelling,
    write_data,
)
from emosv.io.files import file_digest, visible_files, write_text
from emosv.io.tables import composed
from emosv.io.trials import Trials, all_trials, read_trials, write_trials
from emosv.protocols import MIN_SPEAKERS, disjoint_split, enrol_and_test

# Lossless formats come first, and videos last: of one recording in two formats, the first is read.
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".sph", ".nist", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf", ".w64"),
    *(".rf64", ".voc", ".wv", ".opus", ".ogg", ".oga", ".m4a", ".aac", ".mp3", ".mka", ".weba"),
    *(".wma", ".amr", ".webm", ".3gp", ".mp4", ".mov", ".mkv", ".avi"),
)

Parts = dict[str, list[Utterance]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class About:
    """What a reader of the results must be told about their data. Kept in about.json."""

    name: str
    synthetic: bool = False
    derived_attributes: bool = False
    protocol: str = "disjoint"
    trained_on: str = ""
    own_parts: bool = True  # False if the corpus names none, and its speakers were split by lot

    @classmethod
    def read(cls, data: Path) -> About:
        path = data / "about.json"
        return cls(**json.loads(path.read_bytes())) if path.exists() else cls(data.name)

    def write(self, data: Path) -> None:
        write_text(data / "about.json", json.dumps(asdict(self), indent=1))


def is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES)


def find_files(folder: Path, keep: Callable[[str], bool]) -> Iterator[Path]:
    """Files at any depth whose lower-case name passes. Hidden ones, such as `._*`, never do."""
    files = visible_files(folder, lambda _parent, name: name != "__MACOSX")
    return (Path(parent, name) for parent, name in files if keep(name.lower()))


def _distinct_files(paths: Sequence[Path]) -> list[Path]:
    """The first of each set of files with the same bytes. Only those of equal size are read."""
    sizes = [path.stat().st_size for path in paths]
    counts, first = Counter(sizes), dict[object, Path]()
    for path, size in zip(paths, sizes, strict=True):
        first.setdefault(file_digest(path) if counts[size] > 1 else size, path)
    return list(first.values())


def _in_other_format(path: Path, better: Path) -> bool:
    return path.suffix.lower() != better.suffix.lower()


def _sounds_the_same(path: Path, better: Path) -> bool:
    from emosv.frontend.fingerprint import is_original, of_file  # Most corpora need no decoder.

    try:
        return not is_original(np.array([of_file(better), of_file(path)]))[1]
    except EmosvError as error:
        log.warning("%s is left out, as a copy of %s: %s", path, better.name, error)
        return True


def _without_copies(
    paths: Iterable[Path], name: Callable[[Path], Hashable], is_copy: Callable[[Path, Path], bool]
) -> list[Path]:
    """Of the files of one `name`, each that is not a copy of one in a better format."""
    groups = defaultdict(list)
    for path in paths:
        groups[name(path)].append(path)
    kept = []
    for group in groups.values():
        group.sort(key=lambda path: (AUDIO_SUFFIXES.index(path.suffix.lower()), len(path.parts)))
        takes: list[Path] = []
        for path in _distinct_files(group) if len(group) > 1 else group:
            if not any(is_copy(path, take) for take in takes):
                takes.append(path)
        kept += takes
    return kept


def distinct_takes(paths: Iterable[Path]) -> list[Path]:
    """Files that differ only in their extension count once if they hold one recording."""
    return _without_copies(paths, lambda path: path.with_suffix(""), _sounds_the_same)


def take_names(paths: Sequence[Path]) -> list[Path]:
    """The paths with no extension, but for those that only their extension tells apart."""
    counts = Counter(stems := [path.with_suffix("") for path in paths])
    return [stem if counts[stem] == 1 else path for path, stem in zip(paths, stems, strict=True)]


def find_audio(folder: Path, pattern: str, skip: str = "") -> list[tuple[Path, re.Match[str]]]:
    """Audio files whose path, less its extension, ends in the pattern; each with its match.

    A tree that holds a recording twice gives it once. Folders called `skip` are passed over.
    """
    ending, matches = re.compile(f"/(?:{pattern})$", re.IGNORECASE), {}
    for path in find_files(folder, is_audio):
        match = ending.search(str(path).rpartition(".")[0])
        if match and not (skip and f"/{skip}/" in str(path).removeprefix(str(folder)).lower()):
            matches[path] = match
    if not matches:
        raise EmosvError(f"{folder} holds no audio named as this corpus names it ({pattern})")
    # The corpus gives each take a name of its own, so nothing needs decoding.
    paths = _without_copies(matches, lambda path: matches[path][0], _in_other_format)
    return [(path, matches[path]) for path in paths]


def make_id(*words: str) -> str:
    """Words as one Kaldi key. With the speaker first, ids sort as their speakers do."""
    return composed("-".join("_".join(word.split()) for word in words))


def divide(utterances: Iterable[Utterance], part_of: Callable[[Utterance], str | None]) -> Parts:
    """Sort utterances into train, enroll and test; None leaves one out. `all` keeps every one."""
    parts: Parts = {name: [] for name in ("all", *PARTS)}
    for utterance in sorted(utterances, key=lambda utterance: utterance.id):
        parts["all"].append(utterance)
        if name := part_of(utterance):
            parts[name].append(utterance)
    return parts


def describe(utterances: Sequence[Utterance]) -> str:
    emotions = sorted(Counter(utterance.emotion for utterance in utterances).items())
    return (
        f"{len(utterances)} utterances of {len({u.speaker for u in utterances})} speakers, "
        f"{sum(bool(u.text) for u in utterances)} with text, {sum(u.rated for u in utterances)} "
        f"rated; {', '.join(f'{emotion} {count}' for emotion, count in emotions)}"
    )


def _parts_of_pairs(path: Path, utterances: list[Utterance]) -> tuple[Parts, Trials]:
    """Enroll and test from trials that pair recordings: the first enrols, the second is tested."""
    trials = read_trials(path, utterances, utterances)
    for model in trials.models:
        if model.id != model.utterances[0].id:
            raise EmosvError(
                f"{path} names the speaker '{model.id}', and the corpus does not say what they "
                "enrol on. Give it an enroll part, or list pairs of recordings"
            )
    tested, test = np.unique(trials.test, return_inverse=True)
    trials = replace(trials, tests=[utterances[index] for index in tested], test=test)
    return {
        "enroll": [model.utterances[0] for model in trials.models],
        "test": trials.tests,
    }, trials


def own_trials(data: Path) -> Path | None:
    return data / "trials" if (data / "trials").exists() else None


def read_parts(data: Path, trials: Path | None = None) -> tuple[Parts, Trials]:
    """Read and check train, enroll, test and the trials, which default to the folder's own.

    Without a folder train/, that part is empty. Trials that pair recordings need no enroll/.
    """
    trials = trials or own_trials(data)
    for name in ("test",) if trials else ("test", "enroll"):
        if not (data / name).is_dir():
            raise EmosvError(f"{data} holds no data folder {name}/; docs/corpora.md has the layout")
    parts = {
        name: read_data(data / name, check_audio=True) if (data / name).exists() else []
        for name in PARTS
    }
    require_one_spelling(
        (speaker, f"{data / name}/utt2spk")
        for name, part in parts.items()
        for speaker in sorted({utterance.speaker for utterance in part})
    )
    if not trials:
        return parts, all_trials(parts["enroll"], parts["test"])
    if parts["enroll"]:
        return parts, read_trials(trials, parts["enroll"], parts["test"])
    paired, listed = _parts_of_pairs(trials, parts["test"])
    return parts | paired, listed


def write_parts(data: Path, parts: Parts, about: About, trials: Trials | None = None) -> None:
    """The data folder. Without `trials`, every enrolled speaker meets every test utterance.

    A corpus with nothing to train on gets no train/.
    """
    for name in ("enroll", "test"):
        if not parts[name]:
            raise EmosvError(
                f"{about.name}: nothing falls into '{name}'. Is the corpus whole? "
                "docs/corpora.md has the rule that splits it"
            )
    trials = trials or all_trials(parts["enroll"], parts["test"])
    if trials.is_target.all() or not trials.is_target.any():
        raise EmosvError(
            f"{about.name}: the trials need both targets and nontargets. Enrol two speakers or "
            "more, and name them alike in enroll and test"
        )
    for name, utterances in parts.items():
        if utterances:
            write_data(data / name, utterances)
    if not parts.get("train"):
        remove_data(data / "train")
    write_trials(data / "trials", trials)
    about.write(data)


def write_own_corpus(
    data: Path,
    name: str,
    utterances: list[Utterance],
    split: Mapping[str, str],
    trials: Path | None = None,
) -> None:
    """The data folder of a corpus with no protocol but its `split` (id to part) and its trials.

    What those leave open is drawn by the rules of emosv/protocols.py.
    """
    about, listed = About(name, own_parts=bool(split or trials)), None
    if not about.own_parts:
        can_train = len({utterance.speaker for utterance in utterances}) >= MIN_SPEAKERS
        split = disjoint_split(utterances) if can_train else enrol_and_test(utterances)
    elif not trials and "enroll" not in split.values():
        training = {key: part for key, part in split.items() if part == "train"}
        split = training | enrol_and_test([u for u in utterances if split[u.id] == "test"])
    parts = divide(utterances, lambda u: split[u.id] if split.get(u.id) in PARTS else None)
    if trials and parts["enroll"]:
        listed = read_trials(trials, parts["enroll"], parts["test"])
    elif trials:
        paired, listed = _parts_of_pairs(trials, parts["test" if split else "all"])
        parts |= paired
        if not split:
            tested = {utterance.speaker for utterance in parts["enroll"] + parts["test"]}
            parts["train"] = [u for u in parts["all"] if u.speaker not in tested]
    write_parts(data, parts, about, listed)


def user_path(text: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(text)))


def add_trials_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trials", type=user_path, metavar="FILE", help="a list in Kaldi's or VoxCeleb's form"
    )


def _choose_channel(data: Path, channel: int) -> None:
    """The channel goes into `segments`, where every later step finds it."""
    for folder in (data / name for name in ("all", *PARTS)):
        if (folder / "wav.scp").exists():
            write_data(folder, [utterance.on_channel(channel) for utterance in read_data(folder)])


def run_preparation(
    prepare: Callable[..., None],
    obtain: Callable[[Path], None] | None = None,
    options: Iterable[Callable[[argparse.ArgumentParser], None]] = (),
) -> NoReturn:
    """The command line of a local/prepare_X.py: `CORPUS_DIR DATA_DIR`, or `--obtain CORPUS_DIR`.

    Each of `options` adds options to it, which `prepare` gets by name after the two folders.
    """
    parser = commands.Parser(sys.modules["__main__"].__doc__)
    parser.add_argument("--obtain", action="store_true", help="fetch the corpus into corpus_dir")
    parser.add_argument(
        "--channel",
        type=commands.channel_number,
        metavar="N",
        help="read this channel alone, from 0",
    )
    parser.add_argument("corpus_dir", type=Path)
    parser.add_argument("data_dir", type=Path, nargs="?")
    for add_options in options:
        add_options(parser)
    arguments = vars(parser.parse())
    corpus, data = arguments.pop("corpus_dir").absolute(), arguments.pop("data_dir")
    channel = arguments.pop("channel")
    if arguments.pop("obtain") == bool(data):
        parser.error("give either data_dir or --obtain")

    def main() -> None:
        if data:
            prepare(corpus, data, **arguments)
            if channel is not None:
                _choose_channel(data, channel)
        elif obtain:
            obtain(corpus)
        else:
            raise EmosvError("this corpus cannot be downloaded; say where it is with --corpus-dir")

    commands.run(main)
