#!/usr/bin/env python3
"""Measure models in every condition: clean, through channels, and on other corpora.

Each --model is a packed one, and each --train is trained first, with its settings. A model with an
encoder also gives that encoder's own figures. --peer is a command that is given a data folder and
an output folder, and leaves `scores` there. Prints Markdown tables.
"""

import shlex
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import path, timed_recipe
from conditions import FURTHER, SHARED, Benchmark, Condition

from emosv import Model, commands
from emosv.evaluation import metrics
from emosv.evaluation.breakdowns import most_reliable
from emosv.evaluation.tables import Cell, Table
from emosv.extraction import source_of
from emosv.io.files import digest
from emosv.io.labels import UNKNOWN
from emosv.io.pairs import read_scores
from emosv.io.trials import REJECTED
from emosv.systems import Recordings
from emosv.systems.cosine import PlainCosine
from emosv.systems.final import FinalScores

Figures = dict[str, float]
Results = dict[str, Figures]  # by condition


@dataclass(frozen=True)
class Extracted:
    """A condition's usable recordings. A refused test's trials count as rejections."""

    condition: Condition
    speakers: list[Recordings]
    tests: Recordings
    is_target: np.ndarray
    usable: np.ndarray  # of the tests
    refused: float  # the share of all files

    @classmethod
    def of(cls, condition: Condition, vectors: Mapping[str, Recordings]) -> Extracted:
        enrolments = {
            model.speaker: [vectors[u.audio] for u in model.utterances if u.audio in vectors]
            for model in condition.trials.models
        }
        names = [name for name, takes in enrolments.items() if takes]
        speakers = [Recordings.joined(enrolments[name]) for name in names]
        usable = np.array([u.audio in vectors for u in condition.tests])
        tests = Recordings.joined([vectors[u.audio] for u in condition.tests if u.audio in vectors])
        is_target = np.equal.outer(names, [test.speaker for test in condition.tests])
        refused = np.mean([*~usable, *(u.audio not in vectors for u in condition.enroll)])
        return cls(condition, speakers, tests, is_target, usable, float(refused))

    def with_rejections(self, scores: np.ndarray) -> np.ndarray:
        whole = np.full(self.is_target.shape, REJECTED)
        whole[:, self.usable] = scores
        return whole


def extract(model: Model, conditions: Mapping[str, Condition]) -> dict[str, Extracted]:
    files = list({u.audio: 0 for own in conditions.values() for u in own.enroll + own.tests})
    made = zip(files, model.extract(map(source_of, files), len(files)), strict=True)
    vectors = {file: take for file, take in made if isinstance(take, Recordings)}
    return {name: Extracted.of(condition, vectors) for name, condition in conditions.items()}


def eer(scores: np.ndarray, is_target: np.ndarray) -> float:
    return 100 * metrics.eer(scores.ravel(), is_target.ravel())


def measure(model: Model, data: Extracted) -> Figures:
    scores = model.compare(model.enroll(data.speakers), data.tests)
    assert isinstance(scores, FinalScores)
    llrs, is_target = data.with_rejections(scores.values), data.is_target
    decision = model.packed.manifest.decision
    miss, false_alarm = (
        np.mean((llrs[is_target == kind] > decision.threshold) != kind) for kind in (True, False)
    )
    kept = is_target[:, data.usable]
    reliability = np.array([scores.trial_reliability(*cell) for cell in np.ndindex(kept.shape)])
    best = most_reliable(scores.reliability, 80)
    labels = np.array([test.emotion for test in data.condition.tests])[data.usable]
    named, counts = scores.emotions != UNKNOWN, metrics.bin_counts(llrs.ravel(), is_target.ravel())
    return {
        "EER": eer(llrs, is_target),
        "refused": 100 * data.refused,
        "impostors accepted": 100 * float(false_alarm),
        "true claims rejected": 100 * float(miss),
        "Cllr": metrics.cllr(llrs.ravel(), is_target.ravel()),
        "minCllr": metrics.min_cllr(*counts),
        "actual DCF": float(metrics.dcf(miss, false_alarm, decision)),
        "minDCF": float(metrics.min_dcf(*metrics.error_rates(*counts), decision)),
        "right": 1 - float(miss + false_alarm) / 2,
        "reliability": float(np.mean([reliability[kept.ravel() == k].mean() for k in (0, 1)])),
        "EER, best 80%": eer(scores.values[:, best], kept[:, best]),
        "emotion named": 100 * float(named.mean()),
        "of those right": 100
        * float((scores.emotions == labels)[named].sum() / max(1, named.sum())),
    }


def encoder_alone(stream: str, data: Extracted) -> Figures:
    cosine = PlainCosine()
    models = cosine.enroll([own.vectors[stream] for own in data.speakers])
    scores = data.with_rejections(cosine.score(models, data.tests.vectors[stream]))
    return {"EER": eer(scores, data.is_target)}


def measure_model(folder: Path, bench: Benchmark, title: str) -> Iterator[tuple[str, Results]]:
    extracted = extract(model := Model(folder), dict(bench.conditions()))
    yield title, {name: measure(model, data) for name, data in extracted.items()}
    for stream, kind in model.packed.parameters.streams.items():
        if kind.pretrained:
            yield f"{stream} alone", {n: encoder_alone(stream, d) for n, d in extracted.items()}


def measure_peer(command: str, bench: Benchmark) -> Results:
    trials, out = bench.write_all(), bench.folder / f"peer_{digest(command)}"
    if not (out / "scores").exists():
        words = [*shlex.split(command), str(bench.folder / "all"), str(out)]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    scores = read_scores(out / "scores", trials)
    number = np.array([int(test[1:3]) for test in trials.test_ids])[trials.test]
    return {
        name: {"EER": eer(scores[number == own], trials.is_target[number == own])}
        for own, (name, _) in enumerate(bench.conditions())
    }


def train(settings: str, bench: Benchmark) -> Path:
    """All settings share a folder, so only the stages that one changes are run again."""
    exp, corpus = bench.folder / "exp", bench.write_clean()
    options = [f"--set={setting}" for setting in ("systems=final", *settings.split())]
    folders = "--corpus-dir", corpus, "--data", bench.folder / "data", "--exp", exp
    timed_recipe("--corpus", "kaldi", *folders, *options)
    return exp / "model"


def with_means(results: Results) -> Results:
    """Each group of shared channels also gets a row of its means."""
    for group in (SHARED, FURTHER):
        if rows := [figures for name, figures in results.items() if name.startswith(group)]:
            means = {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
            results = results | {f"{group}mean of {len(rows)}": means}
    return results


def _cell(name: str, value: float) -> str:
    is_percent = name not in ("Cllr", "minCllr", "actual DCF", "minDCF", "right", "reliability")
    return f"{value:.1f}" if is_percent else f"{value:.2f}"


def print_table(
    corner: str, rows: Mapping[str, Figures], show: Callable[[str, float], str]
) -> None:
    lines: list[list[Cell]] = [
        [name, *(show(*figure) for figure in row.items())] for name, row in rows.items()
    ]
    print(Table("", "", [corner, *next(iter(rows.values()))], lines).markdown(), end="\n\n")


def main() -> None:
    parser = commands.Parser(__doc__)
    add = parser.add_argument
    add("--development", action="store_true", help="on the speakers that guide choices")
    add("--model", type=path, action="append", default=[], metavar="DIR")
    add("--train", action="append", default=[], metavar="'KEY=VALUE ...'", help="'' is the default")
    add("--peer", action="append", default=[], metavar="COMMAND")
    add("corpora_dir", type=path, help="holds cremad, banglaser, emodb, librispeech and noises")
    add("work_dir", type=path)
    arguments = parser.parse()
    bench = Benchmark(arguments.corpora_dir, arguments.work_dir, arguments.development)
    measured = {command: measure_peer(command, bench) for command in arguments.peer}
    for folder in arguments.model:
        measured |= measure_model(folder, bench, str(folder))
    for settings in arguments.train:
        measured |= measure_model(train(settings, bench), bench, settings or "default")
    if not measured:
        parser.error("name a --model, a --train or a --peer")

    measured = {title: with_means(results) for title, results in measured.items()}
    for title, results in measured.items():
        if "Cllr" in next(iter(results.values())):
            print_table(title, results, _cell)
    conditions = next(iter(measured.values()))
    eers = {name: {t: own[name]["EER"] for t, own in measured.items()} for name in conditions}
    print_table("EER (%)", eers, _cell)


if __name__ == "__main__":
    commands.run(main)
