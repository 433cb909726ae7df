#!/usr/bin/env python3
"""Leave each corpus out in turn: train on the others, test on it, and tabulate the EERs.

A CORPUS is a folder of speakers, a CSV file or a data folder. Every one of its speakers is tested,
unless it names its own enrolment and tests. OUT gets `eer` and `differences` as CSV and LaTeX, and
an experiment for each corpus in exp/. A rerun redoes only what changed.

The baseline is --set report.baseline=SYSTEM, or else the first system.
"""

import argparse
import itertools
import json
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from emosv import commands
from emosv.benchmark.protocol import enrolment_of, read_protocol
from emosv.cli.output_folder import output_folder
from emosv.config.loading import load_config
from emosv.corpus.finding import make_id
from emosv.corpus.joining import corpus_about, keep_apart
from emosv.corpus.named import NamedCorpus, read_corpus
from emosv.corpus.parts import own_trials, write_parts
from emosv.corpus.preparation import user_path
from emosv.corpus.splits import every_utterance
from emosv.errors import EmosvError
from emosv.evaluation.bootstrap import Bootstrap, Measure
from emosv.evaluation.partitions import ALL, whole
from emosv.evaluation.presentation import Presentation
from emosv.evaluation.significance import paired_test
from emosv.evaluation.tables import Cell, PValue, Table
from emosv.io.files import digest, file_digest, read_text, write_text
from emosv.options import Config
from emosv.pipeline.experiment import Experiment, report_presentation
from emosv.pipeline.step import add_shared_options
from emosv.runner.runs import handed_on, run_recipe

RECIPE = Path(__file__).absolute().parent.parent
MARK = ".leave_one_out"  # shows that a folder is this script's to overwrite
TABLES = [f"{name}.{suffix}" for name in ("eer", "differences") for suffix in ("csv", "tex")]

Eers = Mapping[str, Mapping[str, Measure]]  # by corpus, then by system


def read_corpora(paths: Sequence[Path]) -> list[NamedCorpus]:
    corpora = [replace(read_corpus(path), name=make_id(corpus_about(path).name)) for path in paths]
    apart = keep_apart((corpus.path, corpus.utterances) for corpus in corpora)
    speakers = [{utterance.speaker for utterance in utterances} for utterances in apart]
    for (a, of_a), (b, of_b) in itertools.combinations(zip(corpora, speakers, strict=True), 2):
        if shared := of_a & of_b:
            raise EmosvError(f"{a.path} and {b.path} share speakers, such as {min(shared)}")
        if a.name.lower() == b.name.lower():
            raise EmosvError(f"{a.path} and {b.path} are both called {a.name}; rename one")
    return corpora


def write_corpus(corpus: NamedCorpus, data: Path, arguments: argparse.Namespace) -> None:
    """Write the lists to test on, and as train/ the speech that the other corpora's runs get."""
    training = every_utterance(corpus.path) if corpus.has_part_folders else corpus.utterances
    if arguments.train_parts and corpus.split and not (training := corpus.for_training):
        raise EmosvError(f"--train-parts: {corpus.path} has no part `train`")
    listed = own_trials(corpus.path)
    all_speakers = arguments.all_speakers or not (listed or "enroll" in corpus.split.values())
    # A folder that is written again alike would look new to the stamps.
    content = digest(corpus, training, all_speakers, listed and file_digest(listed))
    if (mark := data / MARK).exists() and read_text(mark).strip() == content:
        return
    mark.unlink(missing_ok=True)
    trials = (protocol := read_protocol(corpus, all_speakers, channel=None)).trials
    for part, key, remark in protocol.duplicates:
        print(f"{corpus.name}: {part} {key} is left out; it has the {remark}", file=sys.stderr)
    parts = {"train": training, "enroll": enrolment_of(trials), "test": trials.tests}
    write_parts(data, parts, replace(corpus_about(corpus.path), name=corpus.name), trials)
    write_text(mark, content)


def eers_of(exp: Path, config: Config) -> dict[str, Measure]:
    experiment = Experiment.at(exp)
    bootstrap = Bootstrap(experiment.trials, config.decision, config.report.bootstrap)
    partition = whole(experiment.trials)
    return {
        system: bootstrap.summarise(experiment.scores(system), partition)[ALL].measures["eer"]
        for system in experiment.systems
    }


def eer_table(eers: Eers, systems: Sequence[str], shown: Presentation) -> Table:
    """A system that some run left out has no mean."""
    rows: list[list[Cell]] = []
    for system in systems:
        values = [each[system].value if system in each else math.nan for each in eers.values()]
        rows.append([shown.name(system), *values, sum(values) / len(values)])
    caption = "EER (%) on each corpus, after training on the others"
    table = Table("eer", caption, ["system", *eers, "mean"], rows, shown.decimals("eer"))
    return table.with_best(min)


def difference_table(eers: Eers, systems: Sequence[str], shown: Presentation) -> Table:
    baseline, rows = shown.baseline or systems[0], list[list[Cell]]()
    groups = [*((name, [scored]) for name, scored in eers.items()), ("mean", [*eers.values()])]
    for system, (title, corpora) in itertools.product(systems, groups):
        if system != baseline and all({system, baseline} <= scored.keys() for scored in corpora):
            test = paired_test(*(scored[system] - scored[baseline] for scored in corpora))
            rows.append([shown.name(system), title, test.estimate, PValue(test.p)])
    caption = f"EER minus that of {shown.shown(baseline)}, in points"
    header = ["system", "corpus", "difference", "p"]
    return Table("differences", caption, header, rows, shown.decimals("eer"))


def parse_arguments() -> argparse.Namespace:
    parser = commands.Parser(__doc__)
    add_shared_options(parser)
    parser.add_argument("--out", type=user_path, required=True, help="a folder for this script")
    parser.add_argument(
        "--train-parts", action="store_true", help="of a corpus with parts, train on `train` alone"
    )
    parser.add_argument(
        "--all-speakers", action="store_true", help="set a corpus's own enrolment and tests aside"
    )
    parser.add_argument("corpus", type=user_path, nargs="+", metavar="CORPUS")
    arguments = parser.parse(intermixed=True)
    if len(arguments.corpus) < 2:
        parser.error("give two corpora or more")
    if any(each.partition("=")[0].strip() == "train_data" for each in arguments.set):
        parser.error("train_data is set here, to the corpora that are not left out")
    return arguments


def run_all(arguments: argparse.Namespace) -> list[Table]:
    out, corpora, options = arguments.out, read_corpora(arguments.corpus), {}
    write_text(out / MARK, "")
    for corpus in corpora:
        write_corpus(corpus, data := out / "data" / corpus.name, arguments)
        others = [f"{out}/data/{each.name}/train" for each in corpora if each is not corpus]
        training = f"--set=train_data={json.dumps(others, ensure_ascii=False)}"
        folders = f"--data={data}", "--keep-data"
        options[out / "exp" / corpus.name] = [*handed_on(arguments), training, *folders]

    for exp, words in options.items():  # Stage 1 finds most mistakes, before the long work.
        run_recipe(RECIPE, exp, 1, words)
    config, eers = load_config(exp / "config.yaml"), {}
    for exp, words in options.items():
        print(f"{exp.name} is left out:", file=sys.stderr, flush=True)
        run_recipe(RECIPE, exp, 9, words, shown=True)
        eers[exp.name] = eers_of(exp, config)

    systems = list(dict.fromkeys(itertools.chain(*sorted(eers.values(), key=len, reverse=True))))
    shown = report_presentation(config, systems)
    return [eer_table(eers, systems, shown), difference_table(eers, systems, shown)]


def main() -> None:
    out = (arguments := parse_arguments()).out
    if out.is_dir() and any(out.iterdir()) and not (out / MARK).exists():
        raise EmosvError(f"{out} holds files that this script did not write; name another")
    with output_folder(out, "leave_one_out", TABLES) as new:
        for table in run_all(arguments):
            write_text(new / f"{table.name}.csv", table.csv())
            write_text(new / f"{table.name}.tex", table.latex())
            print(f"\n{table.text(intervals=True)}")
    print(f"\nThese tables are in {out}, as CSV and LaTeX.")


if __name__ == "__main__":
    commands.run(main)
