"""Make the report from any toolkit's score files.

A line of scores is `enrolment test score` or `score enrolment test`. docs/evaluation.md has more.
"""

import argparse
import os
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import msgspec

from emosv.cli.arguments import COSTS, path
from emosv.errors import EmosvError
from emosv.evaluation.presentation import (
    Presentation,
    add_presentation_options,
    comma_list,
    require_among,
)
from emosv.evaluation.report import write_evaluation
from emosv.evaluation.score_files import read_evaluation, system_names
from emosv.io.files import file_digest, read_text, replacing, write_lines
from emosv.options import DecisionOptions

DECISION = {"target_prior": 0.05, "miss_cost": 1.0, "false_alarm_cost": 1.0}  # as the recipe's
BOOTSTRAP = 1000
RESULTS = "results.json"
WRITTEN = ".emosv-evaluate"  # the name and SHA-256 of each file that the last run wrote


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


def _earlier_output(out: Path) -> list[Path]:
    """Return the files that the last run wrote, but for those that were changed since."""
    lines = read_text(out / WRITTEN).splitlines() if (out / WRITTEN).exists() else []
    digests = {out / name: sha256 for name, _, sha256 in (line.partition("\t") for line in lines)}
    present = (file for file in (out / RESULTS, *out.glob("report/**/*")) if file.is_file())
    # A list that 0.5.0 wrote has no digests.
    return [file for file in present if digests.get(file) in ("", file_digest(file))]


def _require_free(out: Path, names: Iterable[str], earlier: Collection[Path]) -> None:
    if taken := [
        name for name in names if os.path.lexists(out / name) and out / name not in earlier
    ]:
        raise EmosvError(
            f"{out} holds what `emosv evaluate` did not write or was changed since: "
            f"{', '.join(taken)}. Move that away, or name another folder"
        )


def run(arguments: argparse.Namespace) -> None:
    try:
        decision = msgspec.convert({n: getattr(arguments, n) for n in DECISION}, DecisionOptions)
    except msgspec.ValidationError:
        raise EmosvError("--target-prior must lie between 0 and 1, and a cost above 0") from None
    out = arguments.out
    _require_free(out, [RESULTS], _earlier_output(out))
    systems, headline, llrs = system_names(arguments.scores), arguments.headline, arguments.llrs
    if headline:
        require_among(systems, headline, "system", "--headline")
    for name in llrs or ():
        require_among(systems, name, "system", "--llrs")
    presentation = Presentation.parse(
        arguments.columns, arguments.digits, arguments.names, arguments.baseline, systems
    )
    evaluation = read_evaluation(arguments.trials, arguments.scores, arguments.data)
    evaluation = replace(evaluation, chosen_headline=headline, llr_systems=llrs)

    # The earlier report stays until the new one is whole.
    with tempfile.TemporaryDirectory() as scratch:
        new = Path(scratch)
        summary = write_evaluation(
            evaluation,
            new / RESULTS,
            new / "report",
            decision,
            BOOTSTRAP,
            presentation=presentation,
        )
        files = {f.relative_to(new).as_posix(): f for f in sorted(new.rglob("*")) if f.is_file()}
        _require_free(out, files, earlier := _earlier_output(out))
        for file in earlier:
            file.unlink()
        write_lines(out / WRITTEN, (f"{name}\t{file_digest(file)}" for name, file in files.items()))
        for name, file in files.items():
            with replacing(out / name) as copy:
                copy.write(file.read_bytes())
    print(f"The report is {out / 'report/index.html'}\n\n{summary}")
