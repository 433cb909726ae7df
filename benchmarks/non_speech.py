#!/usr/bin/env python3
"""What each model accepts when both sides of a trial hold the same sound that is not speech.

The EER hides this fault, as all scores rise together. So the table gives the false-alarm and miss
rates at the model's own threshold. A refused recording's trials count as rejections.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from common import path
from conditions import Benchmark, Condition

from emosv import Model, commands
from emosv.deploy.extraction import Take, source_of
from emosv.evaluation.tables import Cell, Table
from emosv.io.audio import load_audio
from emosv.io.data import Utterance, by_speaker
from emosv.systems import Recordings
from emosv.types import Array

RATE = 16000
ENROLMENT_CLIPS, TEST_CLIPS, CLIP_S = 3, 6, 3

Rng = np.random.Generator
Kind = Callable[[Array, Rng], Array]


def _time(seconds: float) -> Array:
    return np.arange(int(seconds * RATE)) / RATE


def _room_tone(speech: Array, seconds: float, rng: Rng) -> Array:
    """Pink noise, 40 dB under the speech."""
    spectrum = np.fft.rfft(rng.standard_normal(int(seconds * RATE)))
    noise = np.fft.irfft(spectrum / np.sqrt(np.arange(len(spectrum)) + 20 * seconds))
    return noise * speech.std() / noise.std() / 100


def in_room_tone(speech: Array, rng: Rng) -> Array:
    tone = _room_tone(speech, 30, rng)
    tone[10 * RATE :][: len(speech)] += speech
    return tone


def with_pause(speech: Array, rng: Rng) -> Array:
    first, second = np.array_split(speech, 2)
    return np.concatenate([first, _room_tone(speech, 15, rng), second])


def _chime() -> Array:
    time = _time(0.5)
    return np.sin(2 * np.pi * np.outer(time, [880, 1320, 1760])).sum(1) * np.exp(-6 * time)


def _clock() -> Array:
    since = _time(5) % 0.5
    return np.sin(2 * np.pi * 2500 * since) * np.exp(-since / 0.004)


def _ring_tone() -> Array:
    time = _time(3)
    return np.sin(2 * np.pi * np.outer(time, [440, 480])).sum(1) * (time < 2)


def _at_peak_of(speech: Array, sound: Array) -> Array:
    return sound * np.abs(speech).max() / np.abs(sound).max()


def before(sound: Array) -> Kind:
    return lambda speech, _rng: np.concatenate([_at_peak_of(speech, sound), speech])


def after(sound: Array) -> Kind:
    return lambda speech, _rng: np.concatenate([speech, _at_peak_of(speech, sound)])


def kinds(sounds: Sequence[Path]) -> dict[str, Kind]:
    made: dict[str, Kind] = {
        "clean": lambda speech, _rng: speech,
        "in 30 s of room tone": in_room_tone,
        "7 s of zeros after": lambda speech, _rng: np.pad(speech, (0, 7 * RATE)),
        "a pause of 15 s within": with_pause,
        "a chime before": before(_chime()),
        "a ticking clock after": after(_clock()),
        "a DC offset": lambda speech, _rng: speech + np.abs(speech).max(),
        "a ring tone before": before(_ring_tone()),
        "a 50 Hz buzz after": after(_time(4) * 50 % 1 - 0.5),
    }
    for number, file in enumerate(sounds):
        place, sound = (
            (before, after)[number % 2],
            load_audio(file, RATE, channel=0).samples[: 5 * RATE],
        )
        made[f"{file.stem} {place.__name__}"] = place(sound)
    return made


def some_trials(condition: Condition) -> Condition:
    enrolled, tested = by_speaker(condition.enroll), by_speaker(condition.tests)
    speakers = [name for name in enrolled if name in tested]
    spread = {name: max(1, len(tested[name]) // TEST_CLIPS) for name in speakers}
    return Condition(
        [u for name in speakers for u in enrolled[name][:ENROLMENT_CLIPS]],
        [u for name in speakers for u in tested[name][:: spread[name]][:TEST_CLIPS]],
    )


def error_rates(model: Model, condition: Condition, kind: Kind) -> tuple[float, float]:
    """Return the false-alarm and miss rates, in percent."""

    def altered(utterance: Utterance) -> Array:
        speech = load_audio(utterance.audio, RATE).samples[: CLIP_S * RATE]
        return kind(speech, np.random.default_rng([*utterance.id.encode()]))

    utterances = condition.enroll + condition.tests
    extracted = model.extract(source_of(altered(utterance), RATE) for utterance in utterances)
    pairs = zip(utterances, extracted, strict=True)
    usable = {utterance: made for utterance, made in pairs if isinstance(made, Take)}
    enrolments = by_speaker(u for u in condition.enroll if u in usable and not usable[u].refusal)
    tests = [utterance for utterance in condition.tests if utterance in usable]
    llrs = model.score_matrix(
        [Recordings.joined([usable[u] for u in takes]) for takes in enrolments.values()],
        Recordings.joined([usable[test] for test in tests]),
    )
    accepted = llrs > model.packed.manifest.decision.threshold
    is_target = np.equal.outer(list(enrolments), [test.speaker for test in tests])
    hits = accepted[is_target].sum() / len(condition.tests)
    return 100 * float(accepted[~is_target].mean()), 100 * float(1 - hits)


def main() -> None:
    parser = commands.Parser(__doc__)
    add = parser.add_argument
    add("--development", action="store_true", help="on the speakers that guide choices")
    add("--model", type=path, action="append", required=True, metavar="DIR")
    add("--sound", type=path, action="append", default=[], metavar="FILE", help="a further kind")
    add("corpora_dir", type=path, help="holds cremad/ and librispeech/")
    add("work_dir", type=path)
    arguments = parser.parse()
    bench = Benchmark(arguments.corpora_dir, arguments.work_dir, arguments.development)
    corpora = {"CREMA-D": bench.cremad(), "LibriSpeech": bench.other_corpus("librispeech")}
    for folder in arguments.model:
        model, rows = Model(folder, cache=True), list[list[Cell]]()
        for name, kind in kinds(arguments.sound).items():
            rates = (error_rates(model, some_trials(each), kind) for each in corpora.values())
            rows.append([name, *(rate for pair in rates for rate in pair)])
        titles = [
            f"{corpus}: {rate} (%)" for corpus in corpora for rate in ("false alarms", "misses")
        ]
        print(Table("", "", [str(folder), *titles], rows).markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    commands.run(main)
