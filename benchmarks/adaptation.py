#!/usr/bin/env python3
"""What `emosv calibrate` does to a model's figures on other speakers, over many draws.

It calibrates on some of a corpus's development speakers (benchmarks/conditions.py), and tests on
its report speakers. EmoDB has four development actors, so a fifth is drawn and not tested. A second
table has BanglaSER's tested speakers through a shared channel. Prints Markdown tables.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import path
from conditions import Benchmark, Condition

from emosv import Model, commands
from emosv.augment.sound_folder import open_sounds
from emosv.benchmark import conditions
from emosv.benchmark.channels import RATE
from emosv.corpus.named import SESSION
from emosv.deploy.extraction import source_of
from emosv.evaluation import metrics
from emosv.evaluation.tables import Cell, Table
from emosv.io.audio import load_audio
from emosv.io.data import Utterance, by_speaker
from emosv.systems import Recordings
from emosv.systems.adaptation import adapt, corpus_of
from emosv.systems.final import Final, FinalScores

# The corpus, and how many speakers calibrate. 11 are a third of BanglaSER's.
CASES = ("banglaser", 11), ("banglaser", 5), ("emodb", 5), ("librispeech", 5)
CLEARLY_WORSE = {"EER": 1.0, "Cllr": 0.05}

CHANNELS = "mulaw", "11khz", "gsm", "opus", "mp3", "engine", "rain", "room"

Figures = dict[str, float]
Vectors = Mapping[str, Recordings]  # by utterance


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


def vectors_of(
    model: Model, utterances: list[Utterance], channel: conditions.Condition | None = None
) -> Vectors:
    signals = ((u.id, load_audio(u.audio, RATE).samples) for u in utterances)
    heard = (channel.degrade(signal, key) if channel else signal for key, signal in signals)
    made = model.extract((source_of(signal, RATE) for signal in heard), len(utterances))
    pairs = zip(utterances, made, strict=True)
    return {u.id: take for u, take in pairs if isinstance(take, Recordings)}


def through_channels(model: Model, bench: Benchmark, tested: Condition) -> dict[str, Vectors]:
    every = conditions.all_conditions(open_sounds(bench.corpora / "noises"))
    _clean, *chosen = conditions.choose(every, [f"both-{name}" for name in CHANNELS])
    return {c.name: vectors_of(model, tested.enroll + tested.tests[::3], c) for c in chosen}


def measure(model: Model, tested: Condition, vectors: Vectors) -> Figures:
    """On the clips that have vectors."""
    enrolled = by_speaker(u for u in tested.enroll if u.id in vectors)
    speakers = [Recordings.joined([vectors[u.id] for u in takes]) for takes in enrolled.values()]
    tests = [u for u in tested.tests if u.id in vectors]
    scores = model.compare(
        model.enroll(speakers), Recordings.joined([vectors[u.id] for u in tests])
    )
    assert isinstance(scores, FinalScores)
    llrs = scores.values.ravel()
    is_target = np.equal.outer(list(enrolled), [test.speaker for test in tests]).ravel()
    wrong = (llrs > model.packed.manifest.decision.threshold) != is_target
    reliability = np.array(
        [scores.trial_reliability(*at) for at in np.ndindex(scores.values.shape)]
    )
    return {
        "EER": 100 * metrics.eer(llrs, is_target),
        "Cllr": metrics.cllr(llrs, is_target),
        "minCllr": metrics.min_cllr(*metrics.bin_counts(llrs, is_target)),
        "false alarms": 100 * wrong[~is_target].mean(),
        "right": 1 - (wrong[is_target].mean() + wrong[~is_target].mean()) / 2,
        "reliability": (reliability[is_target].mean() + reliability[~is_target].mean()) / 2,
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
        usable = [u for u in utterances if u.speaker in drawn and u.id in vectors]
        corpus = corpus_of(usable, Recordings.joined([vectors[u.id] for u in usable]))
        final = adapt(old, corpus, packed.manifest.decision.threshold).final
        yield model.with_final(final), set(map(int, drawn))


def compared(
    old: Model, new: Model, drawn: set[int], tested: Condition, vectors: Vectors
) -> Figures:
    others = tested.of_speakers(lambda speaker: speaker not in drawn)
    before, after = measure(old, others, vectors), measure(new, others, vectors)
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
    accepted = [draw["false alarms"] for draw in draws]
    names = "Cllr before", "Cllr", "false alarms before", "false alarms"
    means = {name: float(np.mean([draw[name] for draw in draws])) for name in names}
    return means | {"in the worst draw": max(accepted)}


def report(model: Model, bench: Benchmark, draws: int) -> None:
    rows, in_channels, by_corpus = {}, dict[str, list[Figures]](), dict[str, Vectors]()
    for corpus, size in CASES:
        if bench.development and corpus == "emodb":
            continue
        utterances, development, tested = speakers_of(bench, corpus)
        shared = through_channels(model, bench, tested) if (corpus, size) == CASES[0] else {}
        vectors = by_corpus[corpus] = by_corpus.get(corpus) or vectors_of(model, utterances)
        figures = []
        for new, drawn in calibrated(model, utterances, development, size, vectors, draws):
            figures.append(compared(model, new, drawn, tested, vectors))
            for name, degraded in shared.items():
                in_channels.setdefault(name, []).append(
                    compared(model, new, drawn, tested, degraded)
                )
        rows[f"{corpus}, {size} speakers"] = summary(figures)
    for corner, table in {
        f"mean of {draws} draws": rows,
        "both sides": {name: safety(figures) for name, figures in in_channels.items()},
    }.items():
        lines: list[list[Cell]] = [[name, *row.values()] for name, row in table.items()]
        header = [corner, *next(iter(table.values()))]
        print(Table("", "", header, lines, digits=2).markdown(), end="\n\n")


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
