#!/usr/bin/env python3
"""Judge a config by cross-validation over the speakers of a training folder.

Each fold trains the whole recipe on the other speakers. Its own enrol on half of their neutral
takes and are tested on the other texts, then the other way round: once as recorded, and once
through simulated microphones and rooms. Run it again with another --set; only what changed is
redone. The row `final_best80` leaves out each fold's least reliable fifth of the tests.

utils/compare.py reads OUT_DIR for the tests as recorded, and OUT_DIR/mismatch for the others.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from emosv import commands
from emosv.config.loading import load_config
from emosv.corpus.parts import About
from emosv.corpus.splits import deal_folds, enrol_in
from emosv.corpus.trial_lists import subset
from emosv.errors import EmosvError
from emosv.evaluation import metrics
from emosv.evaluation.breakdowns import most_reliable
from emosv.evaluation.evaluation import Evaluation, pool
from emosv.evaluation.results import Results, write_results
from emosv.evaluation.tables import Cell, Table
from emosv.io.data import Utterance, read_data
from emosv.io.labels import NEUTRAL
from emosv.pipeline.conditions import Condition, under, write_conditions
from emosv.pipeline.experiment import Experiment
from emosv.pipeline.mismatched import mismatched
from emosv.pipeline.step import add_shared_options
from emosv.runner.runs import handed_on, run_recipe

RECIPE = Path(__file__).absolute().parent.parent
RESULTS = {"clean": "results.json", "mismatch": "mismatch/results.json"}


def conditions(held_out: list[Utterance], data: Path, out: Path) -> Iterator[tuple[str, Condition]]:
    for side in (0, 1):
        enroll, tests = enrol_in(held_out, NEUTRAL, side).values()
        yield f"clean{side}", (enroll, tests)
        yield f"mismatch{side}", (enroll, mismatched(tests, data, out / "audio"))


def run_fold(corpus: Path, exp: Path, options: Sequence[str]) -> Evaluation:
    """Run a fold through stage 8.

    Stages that are current are skipped, so a back end is quick to try.
    """
    folders = ["--corpus-dir", str(corpus), "--data", f"{corpus}.data"]
    run_recipe(RECIPE, exp, 8, [*folders, *options])
    return Experiment.at(exp).evaluation()


def without_worst_fifth(fold: Evaluation) -> Evaluation:
    reliability = np.array([fold.reliability.get(key, 0) for key in fold.trials.test_ids])
    kept = most_reliable(reliability, 80)[fold.trials.test]
    scores = {"final_best80": fold.scores["final"][kept]}
    return replace(fold, trials=subset(fold.trials, kept), scores=scores)


def figures(evaluation: Evaluation) -> dict[str, list[Cell]]:
    trials = evaluation.trials
    return {
        system: [
            100 * metrics.eer(scores, trials.is_target),
            100 * float(np.nanmean(metrics.per_test(trials, scores)[0])),
            metrics.cllr(scores, trials.is_target),
        ]
        for system, scores in evaluation.scores.items()
    }


def main() -> None:
    parser = commands.Parser(__doc__)
    add_shared_options(parser)
    parser.add_argument("--folds", type=commands.at_least_one, default=4)
    parser.add_argument("train_dir", type=lambda text: Path(text).absolute())
    parser.add_argument("out_dir", type=lambda text: Path(text).absolute())
    arguments = parser.parse()
    data, out = arguments.train_dir, arguments.out_dir
    if any((out / name).exists() for name in RESULTS.values()) and not (out / "fold1/exp").exists():
        raise EmosvError(f"{out} holds results that this script did not write; name another")
    options = [*handed_on(arguments), "--set=enrolment.matrix=false"]
    utterances, about = read_data(data, check_audio=True), About.read(data.parent)
    about = About(f"{about.name}/{data.name}", about.synthetic, about.derived_attributes)

    evaluations = []
    for number, held_out in enumerate(deal_folds(utterances, arguments.folds, NEUTRAL), 1):
        print(f"fold {number} of {arguments.folds}", file=sys.stderr)
        for name in RESULTS.values():  # An earlier config's results must not outlive a failed run.
            (out / name).unlink(missing_ok=True)
        folder, training = (
            out / f"fold{number}",
            [u for u in utterances if u.speaker not in held_out],
        )
        tested = dict(conditions([u for u in utterances if u.speaker in held_out], data, out))
        write_conditions(folder / "corpus", training, tested, about)
        evaluations.append(run_fold(folder / "corpus", folder / "exp", options))

    config, rows = load_config(out / "fold1/exp/config.yaml"), dict[str, list[Cell]]()
    for condition, name in RESULTS.items():
        folds = [under(evaluation, condition) for evaluation in evaluations]
        pooled = replace(pool(folds), about=replace(about, name=f"{about.name}, {condition}"))
        write_results(Results.measure(pooled, config.decision, config.report.bootstrap), out / name)
        measured = figures(pooled)
        if "final" in pooled.scores:
            measured |= figures(pool([without_worst_fifth(fold) for fold in folds]))
        for system, cells in measured.items():
            rows.setdefault(system, [system]).extend(cells)
    title = f"Pooled over {arguments.folds} folds of training speakers (%)"
    header = ["system", "EER", "identified", "Cllr", "mismatch: EER", "identified", "Cllr"]
    print(Table("folds", title, header, list(rows.values()), 2).text())


if __name__ == "__main__":
    commands.run(main)
