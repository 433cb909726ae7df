"""Make the report from any toolkit's score files.

A line of scores is `enrolment test score` or `score enrolment test`. docs/evaluation.md has more.
"""

import argparse
from dataclasses import replace

import msgspec

from emosv.cli.arguments import COSTS, path
from emosv.cli.output_folder import output_folder
from emosv.errors import EmosvError
from emosv.evaluation.presentation import (
    Presentation,
    add_presentation_options,
    comma_list,
    require_among,
)
from emosv.evaluation.report import write_evaluation
from emosv.evaluation.score_files import read_evaluation, system_names
from emosv.options import DecisionOptions

DECISION = {"target_prior": 0.05, "miss_cost": 1.0, "false_alarm_cost": 1.0}  # as the recipe's
BOOTSTRAP = 1000
RESULTS = "results.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--trials", type=path, required=True, metavar="FILE", help="`a b target` or `1 a b`")
    add("--data", type=path, metavar="DIR", help="labels: a data folder, or enroll/ and test/")
    add("--out", type=path, required=True, metavar="DIR", help="gets results.json and report/")
    add("--headline", metavar="NAME", help="the system that the figures follow")
    add_presentation_options(parser, "the system that the others are compared with")
    add(
        "--llrs",
        type=comma_list,
        metavar="A,B",
        help="the systems that get actDCF and Cllr, or '' for none (default: those whose scores "
        "take both signs and leave [-1, 1])",
    )
    for name, default in DECISION.items():
        meaning = f"{COSTS[name]}, for the DCFs (default: {default:g})"
        add(f"--{name.replace('_', '-')}", type=float, default=default, metavar="X", help=meaning)
    add("scores", type=path, nargs="+", help="a file for each system, which is named after it")


def run(arguments: argparse.Namespace) -> None:
    try:
        decision = msgspec.convert({n: getattr(arguments, n) for n in DECISION}, DecisionOptions)
    except msgspec.ValidationError:
        raise EmosvError("--target-prior must lie between 0 and 1, and a cost above 0") from None
    out = arguments.out
    systems, headline, llrs = system_names(arguments.scores), arguments.headline, arguments.llrs
    if headline:
        require_among(systems, headline, "system", "--headline")
    for name in llrs or ():
        require_among(systems, name, "system", "--llrs")
    presentation = Presentation.parse(
        arguments.columns, arguments.digits, arguments.names, arguments.baseline, systems
    )
    with output_folder(out, "evaluate", [RESULTS]) as new:
        evaluation = read_evaluation(arguments.trials, arguments.scores, arguments.data)
        evaluation = replace(evaluation, chosen_headline=headline, llr_systems=llrs)
        files = new / RESULTS, new / "report"
        summary = write_evaluation(
            evaluation, *files, decision, BOOTSTRAP, presentation=presentation
        )
    print(f"The report is {out / 'report/index.html'}\n\n{summary}")
