#!/usr/bin/env python3
"""The two checks of an enrolment, at several limits: that it is one voice, and that a recording is
no copy of another. With --development, on the speakers by whom the limits are chosen.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from common import path
from conditions import Benchmark, Condition

from emosv import Model, UnusableAudio, commands
from emosv.benchmark.channels import RATE, coded, telephone
from emosv.deploy.extraction import source_of
from emosv.deploy.one_voice import LEAST_LLR, odd_voice, stretches_of
from emosv.evaluation.tables import Cell, Table
from emosv.frontend.features import find_speech
from emosv.frontend.fingerprint import correlations, fingerprint
from emosv.io.audio import load_audio
from emosv.io.data import Utterance, by_speaker
from emosv.types import Array

SPEAKERS, LONGEST_S = 20, 8
LLRS, CORRELATIONS = (-0.5, -1, LEAST_LLR, -2, -3), (0.6, 0.66, 0.72, 0.78, 0.84)


def read(utterance: Utterance) -> Array:
    return load_audio(utterance.audio, RATE).samples[: LONGEST_S * RATE]


def enrolments(condition: Condition) -> Iterator[tuple[str, list[Array]]]:
    """A second voice is the next speaker's, of either gender."""
    tests = by_speaker(condition.tests)
    enrolled = by_speaker(condition.enroll).items()
    speakers = [takes for name, takes in enrolled if len(takes) > 1 and name in tests]
    for takes, following in zip(speakers[:SPEAKERS], [*speakers[1:], speakers[0]], strict=False):
        first, second, stranger = read(takes[0]), read(takes[1]), read(following[1])
        yield "one voice", [read(take) for take in takes[:5]]
        yield "one voice, with a test", [first, second, read(tests[takes[0].speaker][-1])]
        yield "one voice, joined", [np.concatenate([first, second])]
        yield "two voices", [first, second, stranger]
        yield "two voices, joined", [np.concatenate([stranger, first])]


def llr_across(model: Model, signals: Sequence[Array]) -> float:
    parts = []
    for signal in signals:
        whole = model.extractor.one(source_of(signal, RATE))
        parts += [stretch.vectors for stretch in stretches_of(model, signal, "", whole)]
    return odd_voice(model, parts)[1] if len(parts) > 1 else np.inf


def pairs(condition: Condition) -> Iterator[tuple[str, Array, Array]]:
    rng = np.random.default_rng(0)
    for takes in list(by_speaker(condition.enroll).values())[:SPEAKERS]:
        signal = read(takes[0])
        yield from (("another take", signal, read(take)) for take in takes[1:3])
        yield "30 dB quieter", signal, np.round(signal * 1000) / 2**15
        yield "MP3 at 24 kbit/s", signal, coded("libmp3lame", 24000)(signal, rng)
        yield "Opus at 12 kbit/s", signal, coded("libopus", 12000)(signal, rng)
        yield "telephone", signal, telephone(signal, rng)


def print_shares(title: str, values: dict[str, list[float]], limits: Sequence[float]) -> None:
    rows: list[list[Cell]] = [
        [name, len(each), *(100 * np.less.outer(each, limits).mean(0)).tolist()]
        for name, each in values.items()
    ]
    print(Table("", "", [title, "cases", *map(str, limits)], rows, 0).markdown(), end="\n\n")


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("model", type=path, help="a packed model with an encoder")
    parser.add_argument("corpora_dir", type=path)
    parser.add_argument("work_dir", type=path)
    arguments = parser.parse()
    model = Model(arguments.model, cache=True)
    bench = Benchmark(arguments.corpora_dir, arguments.work_dir, arguments.development)
    corpora = {"CREMA-D": bench.cremad(), "BanglaSER": bench.banglaser()}
    corpora |= {
        "EmoDB": bench.other_corpus("emodb"),
        "LibriSpeech": bench.other_corpus("librispeech"),
    }
    llrs, likenesses = dict[str, list[float]](), dict[str, list[float]]()
    features = model.packed.manifest.features
    for corpus, condition in corpora.items():
        for kind, signals in enrolments(condition):
            with suppress(UnusableAudio):
                llrs.setdefault(f"{kind}: {corpus}", []).append(llr_across(model, signals))
        for kind, *signals in pairs(condition):
            first, second = (
                fingerprint(s, RATE, find_speech(s.astype("f4"), features, required=False).is_kept)
                for s in signals
            )
            likenesses.setdefault(kind, []).append(correlations(first, second[None]).item())
    print_shares("refused (%), at an llr under", dict(sorted(llrs.items())), LLRS)
    print_shares("counted as a new take (%), at a correlation under", likenesses, CORRELATIONS)


if __name__ == "__main__":
    commands.run(main)
