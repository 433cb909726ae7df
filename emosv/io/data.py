"""Kaldi data folders, plus utt2emo, utt2avd and a table utt2NAME for any other label."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from emosv.errors import EmosvError
from emosv.io.labels import (
    FEMALE,
    MALE,
    UNKNOWN,
    UNRATED,
    emotion_name,
    gender_name,
    number,
    ratings,
)
from emosv.io.tables import Table, composed, numbered_lines, read_table, write_table

PARTS = ("train", "enroll", "test")
UTTERANCE_TABLES = ("utt2spk", "segments", "utt2emo", "utt2avd", "text")
SEGMENT_FORM = "recording start end [channel]"
# The tables utt2NAME that are ours or Kaldi's own. Any other holds a label.
_NOT_LABELS = ("spk", "emo", "avd", "dur", "num_frames", "num_samples", "uniq")
_KALDI_GENDERS = {FEMALE: "f", MALE: "m"}


@dataclass(frozen=True, slots=True)
class Segment:
    recording: str
    start: float
    end: float  # -1 is the end of the recording
    channel: int | None = None  # from 0; None is the mix of all


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    speaker: str
    audio: str  # a path, or a command that ends in |
    emotion: str = UNKNOWN
    text: str = ""
    attributes: tuple[float, ...] = UNRATED  # arousal, valence, dominance
    segment: Segment | None = None
    gender: str = UNKNOWN  # the speaker's
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)  # any others, by name

    @property
    def recording(self) -> str:
        return self.segment.recording if self.segment else self.id

    @property
    def span(self) -> tuple[float, float]:
        return (self.segment.start, self.segment.end) if self.segment else (0, -1)

    @property
    def channel(self) -> int | None:
        return self.segment.channel if self.segment else None

    def on_channel(self, channel: int | None) -> Utterance:
        """Return the same stretch of that channel, unless its segment names one already."""
        if channel is None or self.channel is not None:
            return self
        return replace(self, segment=Segment(self.recording, *self.span, channel))

    @property
    def rated(self) -> bool:
        return not all(map(math.isnan, self.attributes))


def by_speaker(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker].append(utterance)
    return dict(sorted(groups.items()))


def label_name(title: str) -> str:
    """Return a column's title as the NAME of a table utt2NAME."""
    name = re.sub(r"[\s./\\\0]+", "_", title.lower()).strip("_~")[:50]
    return f"{name}_label" if name in _NOT_LABELS else name


def label_tables(folder: Path) -> dict[str, Path]:
    """Return a folder's label tables by name. Backups such as utt2spk.old or utt2spk~ are none."""
    paths = {path.name.removeprefix("utt2"): path for path in sorted(folder.glob("utt2?*"))}
    return {
        name: path
        for name, path in paths.items()
        if name not in _NOT_LABELS and "." not in name and not name.endswith("~")
    }


def require_one_spelling(names: Iterable[tuple[str, str]]) -> None:
    """Refuse two speakers who may be one, as `Ada` and `ada`. Each name comes with its place."""
    spellings: dict[str, str] = {}
    for name, where in names:
        if (
            other := spellings.setdefault("_".join(name.lower().split()).rstrip("."), name)
        ) != name:
            raise EmosvError(f"{where}: is speaker '{name}' also '{other}'? Spell it one way")


def _segment(segments: Table, key: str, recordings: Table) -> Segment:
    recording, *numbers = segments.fields(key, SEGMENT_FORM)
    start, end = (number(time, segments.where(key)) for time in numbers[:2])
    if numbers[2:] and not numbers[2].isdecimal():
        raise EmosvError(f"{segments.where(key)}: channel '{numbers[2]}' is not a number from 0 up")
    if composed(recording) not in recordings:
        raise EmosvError(f"{segments.where(key)}: '{recording}' is not in {recordings.path}")
    if not (0 <= start < math.inf and (start <= end < math.inf or end == -1)):
        raise EmosvError(f"{segments.where(key)}: '{key}' cannot run from {start} s to {end} s")
    return Segment(composed(recording), start, end, *map(int, numbers[2:]))


def locate(recordings: Table, key: str) -> str | None:
    """Make a path absolute, from here as in Kaldi or from the data folder.

    A command stays as it is.
    """
    audio = recordings[key]
    if audio.endswith("|"):
        return audio
    audio = os.path.expanduser(audio.strip('"'))
    bases = [""] if os.path.isabs(audio) else [Path.cwd(), *recordings.path.absolute().parents]
    return next(filter(os.path.isfile, (os.path.join(base, audio) for base in bases)), None)


def _located(recordings: Table, key: str) -> str:
    if not (audio := locate(recordings, key)):
        raise EmosvError(
            f"{recordings.where(key)}: '{key}' names '{recordings[key]}', and there is no such "
            "file. Correct the path, or drop such lines with utils/fix_data.py"
        )
    return audio


def read_genders(folder: Path, speakers: Container[str]) -> dict[str, str]:
    """Read the genders in a folder's spk2gender, if it has one.

    A name may have spaces where the speaker's id has `_`.
    """
    path, genders, lines = folder / "spk2gender", {}, dict[str, int]()
    for line_number, line in numbered_lines(path) if path.exists() else ():
        words = composed(line).split()
        # The longest name wins, since a gender may have several words too.
        for length in range(len(words) - 1, 0, -1):
            if (name := "_".join(words[:length])) in speakers:
                if (first := lines.setdefault(name, line_number)) != line_number:
                    raise EmosvError(f"{path}:{line_number}: '{name}' is already on line {first}")
                genders[name] = gender_name(" ".join(words[length:]))
                break
    return genders


def read_data(folder: Path, check_audio: bool = False) -> list[Utterance]:
    """Return the utterances in order of id, once every table agrees with utt2spk.

    Unless its audio is checked, a folder may hold labels alone, with no wav.scp.
    """
    has_audio = check_audio or (folder / "wav.scp").exists()
    recordings = read_table(folder / "wav.scp") if has_audio else Table(folder / "wav.scp")
    speakers = read_table(folder / "utt2spk")
    optional = {
        name: read_table(folder / name) for name in UTTERANCE_TABLES[1:] if (folder / name).exists()
    }
    segments, emotions, attributes, texts = map(optional.get, UTTERANCE_TABLES[1:])
    for table in [*optional.values(), *([recordings] if has_audio and segments is None else [])]:
        table.require_keys_in(speakers)
        speakers.require_keys_in(table)
    if not speakers:
        raise EmosvError(f"{speakers.path} lists no utterance")
    audio = {key: _located(recordings, key) for key in recordings} if check_audio else recordings
    genders = read_genders(folder, set(map(composed, speakers.values())))
    labels = {name: read_table(path) for name, path in label_tables(folder).items()}
    if check_audio:
        require_one_spelling((composed(speakers[key]), speakers.where(key)) for key in speakers)

    utterances = []
    for key in sorted(speakers):
        speaker = composed(speakers.fields(key, "speaker")[0])
        segment = _segment(segments, key, recordings) if segments and has_audio else None
        utterances.append(
            Utterance(
                id=key,
                speaker=speaker,
                audio=audio.get(segment.recording if segment else key, ""),
                emotion=emotion_name(emotions[key]) if emotions else UNKNOWN,
                text=" ".join(texts[key].split()) if texts else "",
                attributes=_attributes(attributes, key) if attributes else UNRATED,
                segment=segment,
                gender=genders.get(speaker, UNKNOWN),
                labels={name: table[key] for name, table in labels.items() if table.get(key)},
            )
        )
    return utterances


def _attributes(table: Table, key: str) -> tuple[float, ...]:
    return ratings(table.fields(key, "arousal valence dominance"), table.where(key))


def _require_writable(utterances: Sequence[Utterance]) -> None:
    ids: dict[str, Utterance] = {}
    recordings: dict[str, Utterance] = {}
    for utterance in utterances:
        if "\n" in utterance.audio or "\r" in utterance.audio:  # it would start a line of wav.scp
            raise EmosvError(f"{utterance.audio!r} has a line break in its name; rename it")
        namesake = ids.setdefault(utterance.id, utterance)
        if namesake is not utterance:
            raise EmosvError(
                f"{namesake.audio} and {utterance.audio} would share the id '{utterance.id}'; "
                "rename or drop one"
            )
        if (
            other := recordings.setdefault(utterance.recording, utterance).audio
        ) != utterance.audio:
            raise EmosvError(f"recording '{utterance.recording}' is {other} and {utterance.audio}")


def write_speaker_lists(folder: Path, utterances: Sequence[Utterance]) -> None:
    spoken = {
        speaker: sorted(u.id for u in takes) for speaker, takes in by_speaker(utterances).items()
    }
    write_table(folder / "spk2utt", {speaker: " ".join(ids) for speaker, ids in spoken.items()})


def _genders(utterances: Sequence[Utterance]) -> dict[str, str]:
    """Return the gender of each speaker for whom it is known, as Kaldi spells it."""
    genders: dict[str, str] = {}
    for u in utterances:
        if u.gender != UNKNOWN and genders.setdefault(u.speaker, u.gender) != u.gender:
            raise EmosvError(
                f"speaker '{u.speaker}' is {genders[u.speaker]} and, in {u.id}, {u.gender}. "
                "Correct the gender, or give two speakers two names"
            )
    return {speaker: _KALDI_GENDERS.get(gender, gender) for speaker, gender in genders.items()}


def _segment_line(utterance: Utterance) -> str:
    fields = (utterance.recording, *utterance.span, utterance.channel)
    return " ".join(str(value) for value in fields if value is not None)


def _optional_tables(utterances: Sequence[Utterance]) -> dict[str, dict[str, str]]:
    """Return, by file name, the tables that have entries for these utterances."""
    tables = defaultdict[str, dict[str, str]](dict)
    if any(u.segment for u in utterances):
        tables["segments"] = {u.id: _segment_line(u) for u in utterances}
    if any(u.emotion != UNKNOWN for u in utterances):
        tables["utt2emo"] = {u.id: u.emotion for u in utterances}
    if any(u.text for u in utterances):
        tables["text"] = {u.id: u.text for u in utterances}
    if any(u.rated for u in utterances):
        tables["utt2avd"] = {u.id: " ".join(map(str, u.attributes)) for u in utterances}
    if genders := _genders(utterances):
        tables["spk2gender"] = genders
    for utterance in utterances:
        for name, value in utterance.labels.items():
            tables[f"utt2{name}"][utterance.id] = value
    return tables


def _remove_tables(folder: Path, keep: Sequence[str]) -> None:
    names = {"wav.scp", "spk2utt", "spk2gender", *UTTERANCE_TABLES}
    for name in names.union(path.name for path in label_tables(folder).values()).difference(keep):
        (folder / name).unlink(missing_ok=True)


def remove_data(folder: Path) -> None:
    """Delete a folder's tables, and the folder too if it holds nothing else."""
    _remove_tables(folder, keep=[])
    with suppress(OSError):
        folder.rmdir()


def write_data(folder: Path, utterances: Sequence[Utterance]) -> None:
    """Write each table that has something to say, and remove those that no longer do."""
    _require_writable(utterances)
    tables = _optional_tables(utterances)
    tables["wav.scp"] = {u.recording: u.audio for u in utterances}
    tables["utt2spk"] = {u.id: u.speaker for u in utterances}
    for name, table in tables.items():
        write_table(folder / name, table)
    write_speaker_lists(folder, utterances)
    _remove_tables(folder, keep=[*tables, "spk2utt"])


def write_new_data(folder: Path, utterances: Sequence[Utterance]) -> None:
    """Write a folder that the user names, where existing tables may be their only copy."""
    if any((folder / name).exists() for name in ("wav.scp", *UTTERANCE_TABLES)):
        raise EmosvError(f"{folder} already holds data; name a new folder")
    if not utterances:
        raise EmosvError("no utterance is left")
    write_data(folder, utterances)
