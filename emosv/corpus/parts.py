"""A corpus's data folder: its parts train, enroll and test, its trials, and about.json."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from emosv.errors import EmosvError
from emosv.io.data import (
    PARTS,
    Utterance,
    read_data,
    remove_data,
    require_one_spelling,
    write_data,
)
from emosv.io.files import write_text
from emosv.io.trials import Trials, all_trials, read_trials, write_trials
from emosv.protocols import MIN_SPEAKERS, disjoint_split, enrol_and_test

Parts = dict[str, list[Utterance]]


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
    """Make enroll and test from trials that pair recordings.

    The first enrols, and the second is tested.
    """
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
    """Write the data folder. Without `trials`, every enrolled speaker meets every test utterance.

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
    """Write the data folder of a corpus that has only a `split` (id to part) and trials.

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
