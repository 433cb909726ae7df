#!/usr/bin/env python3
"""What `emosv calibrate` does to a model's figures on other speakers, over many draws.

It calibrates on some of a corpus's development speakers (benchmarks/conditions.py), and tests on
its report speakers. EmoDB has four development actors, so a fifth is drawn and not tested. A second
table has BanglaSER's tested speakers through a shared channel. Prints Markdown tables.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import channels
import numpy as np
from accuracy import Extracted, Figures, measure, print_table
from common import path
from conditions import Benchmark, Condition

from emosv import Model, commands
from emosv.corpus_input import SESSION
from emosv.extraction import source_of
from emosv.io.data import Utterance
from emosv.systems import Recordings
from emosv.systems.adaptation import adapt, corpus_of
from emosv.systems.final import Final

# The corpus, and how many speakers calibrate. 11 are a third of BanglaSER's.
CASES = ("banglaser", 11), ("banglaser", 5), ("emodb", 5), ("librispeech", 5)
CLEARLY_WORSE = {"EER": 1.0, "Cllr": 0.05}

Vectors = Mapping[str, Recordings]  # by file


def speakers_of(bench: Benchmark, corpus: str) -> tuple[list[Utterance], set[str], Condition]:
    """All of the utterances, the development speakers, and the trials to test on."""
    parts = bench.parts(corpus)
    if corpus == "banglaser":
        development = {u.speaker for u in parts["all"] if (int(u.speaker) - 1) // 2 % 2 == 0}
        tested = Condition(parts["enroll"], parts["test"]).of_speakers(
            lambda actor: (f"{actor:02}" in development) == bench.development
        )
        return parts["all"], development, tested
    utterances = parts["all"]
    if corpus == "librispeech":
        utterances = [replace(u, labels={SESSION: Path(u.audio).parent.name}) for u in utterances]
    return utterances, {u.speaker for u in parts["train"]}, bench.other_corpus(corpus)


def vectors_of(model: Model, utterances: list[Utterance]) -> dict[str, Recordings]:
    files = list({u.audio: 0 for u in utterances})
    made = zip(files, model.extract(map(source_of, files), len(files)), strict=True)
    return {file: own for file, own in made if isinstance(own, Recordings)}


def through_channels(bench: Benchmark, clean: Condition) -> dict[str, Condition]:
    chosen = channels.shared_channels(bench.corpora / "noises", int(not bench.development))
    sides = clean.enroll, clean.tests[::3]
    return {
        name: Condition(*(bench.through(f"BanglaSER {name}", channel, side) for side in sides))
        for name, channel in chosen.items()
    }


def calibrated(
    model: Model,
    utterances: list[Utterance],
    first: set[str],
    size: int,
    vectors: Vectors,
    draws: int,
) -> Iterator[tuple[Model, set[int]]]:
    """Each draw's model, and its speakers. They are drawn from `first` while those last."""
    rng, packed = np.random.default_rng(0), model.packed
    old = packed.parameters.final
    assert isinstance(old, Final)
    for _ in range(draws):
        order = rng.permutation(sorted({u.speaker for u in utterances}))
        drawn = sorted(order, key=lambda speaker: speaker not in first)[:size]
        own = [u for u in utterances if u.speaker in drawn and u.audio in vectors]
        corpus = corpus_of(own, Recordings.joined([vectors[u.audio] for u in own]))
        final = adapt(old, corpus, packed.manifest.decision.threshold).final
        yield model.with_final(final), set(map(int, drawn))


def compared(
    old: Model, new: Model, drawn: set[int], tested: Condition, vectors: Vectors
) -> Figures:
    data = Extracted.of(tested.of_speakers(lambda speaker: speaker not in drawn), vectors)
    before, after = measure(old, data), measure(new, data)
    return after | {f"{name} before": value for name, value in before.items()}


def summary(draws: list[Figures]) -> Figures:
    each = {name: np.array([draw[name] for draw in draws]) for name in draws[0]}
    names = "EER before", "EER", "Cllr before", "Cllr", "minCllr", "right", "reliability"
    changes = {name: each[name] - each[f"{name} before"] for name in CLEARLY_WORSE}
    figures = {name: each[name].mean() for name in names} | {
        "worst Cllr minus minCllr": (each["Cllr"] - each["minCllr"]).max(),
        **{f"worst change of {name}": change.max() for name, change in changes.items()},
        "draws clearly worse": np.any([changes[n] > CLEARLY_WORSE[n] for n in changes], 0).sum(),
    }
    return {name: float(value) for name, value in figures.items()}


def safety(draws: list[Figures]) -> Figures:
    accepted = [draw["impostors accepted"] for draw in draws]
    names = "Cllr before", "Cllr", "impostors accepted before", "impostors accepted"
    means = {name: float(np.mean([draw[name] for draw in draws])) for name in names}
    return means | {"in the worst draw": max(accepted)}


def report(model: Model, bench: Benchmark, draws: int) -> None:
    rows, in_channels, vectors = {}, dict[str, list[Figures]](), dict[str, Recordings]()
    for corpus, size in CASES:
        if bench.development and corpus == "emodb":
            continue
        utterances, development, tested = speakers_of(bench, corpus)
        shared = through_channels(bench, tested) if (corpus, size) == CASES[0] else {}
        needed = utterances + [u for own in shared.values() for u in own.enroll + own.tests]
        vectors |= vectors_of(model, [u for u in needed if u.audio not in vectors])
        figures = []
        for new, drawn in calibrated(model, utterances, development, size, vectors, draws):
            figures.append(compared(model, new, drawn, tested, vectors))
            for name, own in shared.items():
                in_channels.setdefault(name, []).append(compared(model, new, drawn, own, vectors))
        rows[f"{corpus}, {size} speakers"] = summary(figures)
    for corner, table in {
        f"mean of {draws} draws": rows,
        "both sides": {name: safety(figures) for name, figures in in_channels.items()},
    }.items():
        print_table(corner, table, lambda _, value: f"{value:.3g}")


def main() -> None:
    parser = commands.Parser(__doc__)
    add = parser.add_argument
    add("--development", action="store_true", help="test on the other development speakers")
    add("--draws", type=commands.at_least_one, default=20, metavar="N")
    add("model_dir", type=path)
    add("corpora_dir", type=path, help="holds banglaser, emodb, librispeech and noises")
    add("work_dir", type=path)
    arguments = parser.parse()
    bench = Benchmark(arguments.corpora_dir, arguments.work_dir, arguments.development)
    report(Model(arguments.model_dir), bench, arguments.draws)


if __name__ == "__main__":
    commands.run(main)
