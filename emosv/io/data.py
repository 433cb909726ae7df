"""Kaldi data folders, plus utt2emo and utt2avd."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from emosv.errors import EmosvError
from emosv.io.labels import UNKNOWN, UNRATED, emotion_name, number, ratings
from emosv.io.tables import Table, composed, read_table, write_table

PARTS = ("train", "enroll", "test")
UTTERANCE_TABLES = ("utt2spk", "segments", "utt2emo", "utt2avd", "text")


@dataclass(frozen=True, slots=True)
class Segment:
    recording: str
    start: float
    end: float  # -1 is the end of the recording


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    speaker: str
    audio: str  # a path, or a command that ends in |
    emotion: str = UNKNOWN
    text: str = ""
    attributes: tuple[float, ...] = UNRATED  # arousal, valence, dominance
    segment: Segment | None = None

    @property
    def recording(self) -> str:
        return self.segment.recording if self.segment else self.id

    @property
    def span(self) -> tuple[float, float]:
        return (self.segment.start, self.segment.end) if self.segment else (0, -1)

    @property
    def rated(self) -> bool:
        return not all(map(math.isnan, self.attributes))


def by_speaker(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker].append(utterance)
    return dict(sorted(groups.items()))


def _segment(segments: Table, key: str, recordings: Table) -> Segment:
    recording, *times = segments.fields(key, "recording start end")
    start, end = (number(time, segments.where(key)) for time in times)
    if composed(recording) not in recordings:
        raise EmosvError(f"{segments.where(key)}: '{recording}' is not in {recordings.path}")
    if not (0 <= start < math.inf and (start <= end < math.inf or end == -1)):
        raise EmosvError(f"{segments.where(key)}: '{key}' cannot run from {start} s to {end} s")
    return Segment(composed(recording), start, end)


def locate(recordings: Table, key: str) -> str | None:
    """A command as it is. A path made absolute, from here as in Kaldi or from the data folder."""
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


def read_data(folder: Path, check_audio: bool = False) -> list[Utterance]:
    """The utterances in order of id, once every table agrees with utt2spk."""
    recordings, speakers = read_table(folder / "wav.scp"), read_table(folder / "utt2spk")
    optional = {
        name: read_table(folder / name) for name in UTTERANCE_TABLES[1:] if (folder / name).exists()
    }
    segments, emotions, attributes, texts = map(optional.get, UTTERANCE_TABLES[1:])
    for table in [*optional.values(), *([recordings] if segments is None else [])]:
        table.require_keys_in(speakers)
        speakers.require_keys_in(table)
    if not speakers:
        raise EmosvError(f"{speakers.path} lists no utterance")
    audio = {key: _located(recordings, key) for key in recordings} if check_audio else recordings

    utterances = []
    for key in sorted(speakers):
        segment = _segment(segments, key, recordings) if segments else None
        utterances.append(
            Utterance(
                id=key,
                speaker=composed(speakers.fields(key, "speaker")[0]),
                audio=audio[segment.recording if segment else key],
                emotion=emotion_name(emotions[key]) if emotions else UNKNOWN,
                text=" ".join(texts[key].split()) if texts else "",
                attributes=_attributes(attributes, key) if attributes else UNRATED,
                segment=segment,
            )
        )
    return utterances


def _attributes(table: Table, key: str) -> tuple[float, ...]:
    return ratings(table.fields(key, "arousal valence dominance"), table.where(key))


def _require_distinct_ids(utterances: Sequence[Utterance]) -> None:
    ids: dict[str, Utterance] = {}
    recordings: dict[str, Utterance] = {}
    for utterance in utterances:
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
    spoken = {speaker: sorted(u.id for u in own) for speaker, own in by_speaker(utterances).items()}
    write_table(folder / "spk2utt", {speaker: " ".join(ids) for speaker, ids in spoken.items()})


def write_data(folder: Path, utterances: Sequence[Utterance]) -> None:
    """Write each table that has something to say, and remove those that no longer do."""
    _require_distinct_ids(utterances)
    write_table(folder / "wav.scp", {u.recording: u.audio for u in utterances})
    write_table(folder / "utt2spk", {u.id: u.speaker for u in utterances})
    write_speaker_lists(folder, utterances)

    def span(u: Utterance) -> str:
        return f"{u.recording} {u.span[0]} {u.span[1]}"

    for name, wanted, value in (
        ("segments", any(u.segment for u in utterances), span),
        ("utt2emo", any(u.emotion != UNKNOWN for u in utterances), lambda u: u.emotion),
        ("text", any(u.text for u in utterances), lambda u: u.text),
        ("utt2avd", any(u.rated for u in utterances), lambda u: " ".join(map(str, u.attributes))),
    ):
        if wanted:
            write_table(folder / name, {u.id: value(u) for u in utterances})
        else:
            (folder / name).unlink(missing_ok=True)


def write_new_data(folder: Path, utterances: Sequence[Utterance]) -> None:
    """For a folder that the user names, whose tables may be their only copy."""
    if any((folder / name).exists() for name in ("wav.scp", *UTTERANCE_TABLES)):
        raise EmosvError(f"{folder} already holds data; name a new folder")
    if not utterances:
        raise EmosvError("no utterance is left")
    write_data(folder, utterances)
