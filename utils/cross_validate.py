#!/usr/bin/env python3
"""Judge a config by cross-validation over the speakers of a training folder.

Each fold trains the whole recipe on the other speakers. Its own enrol on half of their calm takes
and are tested on the other texts, then the other way round: once as recorded, and once through
simulated microphones and rooms. Run it again with another --set; only what changed is redone.
The row `final_best80` leaves out each fold's least reliable fifth of the tests.
"""

import operator
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

from emosv import commands
from emosv.errors import EmosvError
from emosv.evaluation.tables import Cell, Table
from emosv.io.data import Utterance, read_data
from emosv.pipeline.conditions import (
    Condition,
    Outcome,
    mismatched,
    run_recipe,
    tests_of,
    without_worst_fifth,
    write_conditions,
)
from emosv.pipeline.step import add_shared_options
from emosv.protocols import enrol_and_test

RECIPE = Path(__file__).absolute().parent.parent


def conditions(held_out: list[Utterance], data: Path, out: Path) -> Iterator[tuple[str, Condition]]:
    for side in (0, 1):
        parts = enrol_and_test(held_out, side)
        enroll, tests = ([u for u in held_out if parts.get(u.id) == p] for p in ("enroll", "test"))
        if not enroll:
            raise EmosvError(f"the speakers of {data} need neutral takes to enrol on, and others")
        yield f"clean{side}", (enroll, tests)
        yield f"mismatch{side}", (enroll, mismatched(tests, data, out / "audio"))


def main() -> None:
    parser = commands.Parser(__doc__)
    add_shared_options(parser)
    parser.add_argument("--folds", type=commands.at_least_one, default=4)
    parser.add_argument("train_dir", type=Path)
    parser.add_argument("out_dir", type=lambda text: Path(text).absolute())
    arguments = parser.parse()
    options = [
        f"--{name}={value}" for name in ("config", "nj", "cmd") if (value := vars(arguments)[name])
    ]
    options += [f"--set={assignment}" for assignment in arguments.set]
    utterances, folds = read_data(arguments.train_dir, check_audio=True), arguments.folds
    if not 2 <= folds <= len(speakers := sorted({u.speaker for u in utterances})) // 2:
        raise EmosvError(f"{len(speakers)} speakers cannot make {folds} folds of two or more each")

    outcomes: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for fold in range(folds):
        print(f"fold {fold + 1} of {folds}", file=sys.stderr)
        # Neighbours by name often share a recording session, so they are held out together.
        own = set(speakers[len(speakers) * fold // folds : len(speakers) * (fold + 1) // folds])
        folder = arguments.out_dir / f"fold{fold + 1}"
        held_out = [u for u in utterances if u.speaker in own]
        tested = dict(conditions(held_out, arguments.train_dir, arguments.out_dir))
        write_conditions(folder / "corpus", [u for u in utterances if u.speaker not in own], tested)
        experiment = run_recipe(RECIPE, folder / "corpus", folder / "exp", options)
        for system in experiment.systems:
            trials, scores = experiment.trials, experiment.scores(system)
            for condition in ("clean", "mismatch"):
                tests = tests_of(trials, condition)
                outcomes[system][condition].append(Outcome.of(trials, scores, tests))
                if system == "final":
                    kept = without_worst_fifth(tests, experiment.reliability)
                    outcomes["final_best80"][condition].append(Outcome.of(trials, scores, kept))

    rows: list[list[Cell]] = []
    for system, by_condition in outcomes.items():
        pooled = (reduce(operator.add, each) for each in by_condition.values())
        rows.append([system, *(x for o in pooled for x in (o.eer, o.identification, o.cllr))])
    header = ["system", "EER", "identified", "Cllr", "mismatch: EER", "identified", "Cllr"]
    print(
        Table(
            "folds", f"Pooled over {folds} folds of training speakers (%)", header, rows, 2
        ).text()
    )


if __name__ == "__main__":
    commands.run(main)
