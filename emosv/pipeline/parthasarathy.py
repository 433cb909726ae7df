"""Parthasarathy et al.'s split (section 5), on whole utterances or on segments of one length.

It trains on the enrolment speech of the very speakers that it tests.
"""

import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from emosv.corpus.fixed_length import fixed_segments
from emosv.corpus.parts import Parts
from emosv.corpus.signals import by_recording, opened
from emosv.errors import EmosvError
from emosv.io.data import Utterance, by_speaker, read_data
from emosv.io.files import replacing, write_text
from emosv.io.tables import write_table
from emosv.io.trials import Trials, all_trials
from emosv.pipeline.step import Step, log
from emosv.protocols import draw_enrolment
from emosv.shards import shards

Source = tuple[Path, Sequence[list[Utterance]]]  # a data folder, and some of its recordings


def _durations(_job: int, source: Source) -> dict[str, float]:
    spans = {u.id: recording.span(*u.span) for u, recording in opened(source[1], source[0])}
    return {key: end - start for key, (start, end) in spans.items()}


def _cut(
    folder: Path, rate: int, seconds: float, job: int, sources: list[Source]
) -> list[Utterance]:
    """Return one speaker's segments, written as audio, since a merged one has two sources."""
    read = [
        (utterance, recording.read(rate, *utterance.span))
        for data, groups in sources
        for utterance, recording in opened(groups, data)
    ]
    attributes, segments = np.array([u.attributes for u, _ in read]), []
    lengths = [len(signal) for _, signal in read]
    for number, pieces in enumerate(fixed_segments(lengths, attributes, round(seconds * rate))):
        path, speaker = folder / f"{job}.{number}.wav", read[0][0].speaker
        samples = np.concatenate([read[index][1][start:end] for index, start, end in pieces])
        with replacing(path) as file:
            soundfile.write(file, samples, rate, "FLOAT", format="WAV")
        rated = attributes[[piece.utterance for piece in pieces]].mean(0).round(4).tolist()
        key = f"{speaker}-{number:05}"
        segments.append(
            Utterance(key, speaker, str(path), attributes=tuple(rated), gender=read[0][0].gender)
        )
    return segments


def derive_split(step: Step, parts: Parts, data: Path, out: Path) -> tuple[Parts, Trials]:
    options = step.config.protocol
    if (data / "all").is_dir():
        parts = {"all": read_data(data / "all", check_audio=True)}
    home = {u.id: (data / name, u) for name, part in parts.items() for u in part}

    def sources(utterances: Sequence[Utterance], size: int) -> list[Source]:
        folders = sorted({home[u.id][0] for u in utterances})
        groups = {f: by_recording([u for u in utterances if home[u.id][0] == f]) for f in folders}
        return [(folder, shard) for folder in folders for shard in shards(groups[folder], size)]

    utterances, seconds = [utterance for _, utterance in home.values()], dict[str, float]()
    for durations in step.jobs.map("durations", _durations, sources(utterances, 5000)):
        seconds |= durations
    speakers = by_speaker(utterances)
    totals = {speaker: sum(seconds[u.id] for u in spoken) for speaker, spoken in speakers.items()}
    kept = [speaker for speaker, total in totals.items() if total > options.speaker_seconds]
    if len(kept) < 2:
        raise EmosvError(
            f"{len(kept)} speaker(s) have over {options.speaker_seconds:g} s (the most is "
            f"{max(totals.values()):.0f} s). Lower protocol.speaker_seconds and enrolment_seconds"
        )
    write_table(out / "spk2dur", {speaker: f"{totals[speaker]:.2f}" for speaker in kept})
    utterances, criteria = [u for speaker in kept for u in speakers[speaker]], [1, 2, 3, 4]

    if length := options.segment_seconds:
        cut = partial(_cut, out / "audio", step.config.features.sample_rate, length)
        cuts = step.jobs.map("cut", cut, [sources(speakers[speaker], 5000) for speaker in kept])
        utterances = [segment for segments in cuts for segment in segments]
        seconds, criteria = {u.id: length for u in utterances}, [2, 4]  # merging loses the labels

    counts: Counter[int]
    enrolled, counts = draw_enrolment(
        utterances, seconds, options.enrolment_seconds, criteria, step.config.seed
    )
    write_text(out / "criteria.json", json.dumps(counts))
    log.warning("enrolment by criterion: %s", ", ".join(f"{c}: {n}" for c, n in counts.items()))
    utterances.sort(key=lambda utterance: utterance.id)
    enroll = [u for u in utterances if u.id in enrolled]
    test = [u for u in utterances if u.id not in enrolled]
    if not (enroll and test):
        raise EmosvError(
            "enrolment takes all of the speech, or none; see protocol.enrolment_seconds"
        )
    return {"train": enroll, "enroll": enroll, "test": test}, all_trials(enroll, test)
