"""Enrol, verify and identify speakers with a packed model, or lay out a recipe to train one."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from emosv import __version__, commands
from emosv.errors import EmosvError

if TYPE_CHECKING:
    from emosv.recognizer import Answer, Recognizer

COSTS = {
    "target_prior": "that a claim is true",
    "miss_cost": "of rejecting a true claim",
    "false_alarm_cost": "of accepting a false one",
}


def _recognizer(arguments: argparse.Namespace) -> "Recognizer":
    from emosv.recognizer import Recognizer  # the other commands need not wait for scipy

    costs = {name: getattr(arguments, name, None) for name in COSTS}
    return Recognizer(arguments.model, arguments.speakers, **costs)


def _show(answer: "Answer", audio: Path, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"audio": str(audio)} | asdict(answer)))
    else:
        print(
            f"{audio}: {answer.decision} {answer.speaker or '(nobody enrolled)'}, "
            f"llr {answer.llr:.2f} (threshold {answer.threshold:.2f}), emotion {answer.emotion}, "
            f"reliability {answer.reliability:.2f}"
        )


def enroll(arguments: argparse.Namespace) -> None:
    """Add calm recordings to a speaker, new or known."""
    count = _recognizer(arguments).enroll(arguments.name, *arguments.audio)
    print(f"{arguments.name} is enrolled with {count} recording(s)")


def verify(arguments: argparse.Namespace) -> None:
    """Say whether a recording is of the named speaker."""
    answer = _recognizer(arguments).verify(arguments.name, arguments.audio)
    _show(answer, arguments.audio, arguments.json)


def identify(arguments: argparse.Namespace) -> int:
    """Say which enrolled speaker, if any, each recording is of."""
    recognizer, status = _recognizer(arguments), 0
    if not recognizer.speakers():
        raise EmosvError(f"nobody is enrolled in {arguments.speakers}")
    for audio in arguments.audio:
        try:
            _show(recognizer.identify(audio), audio, arguments.json)
        except EmosvError as error:  # one bad file need not cost the answers for the others
            print(f"error: {error}", file=sys.stderr)
            status = 1
    return status


def list_speakers(arguments: argparse.Namespace) -> None:
    """List the enrolled speakers, with their numbers of recordings."""
    from emosv.io.speakers import SpeakerFile

    counts = SpeakerFile(arguments.speakers, None).counts()
    for line in (
        [json.dumps(counts)] if arguments.json else map("{}\t{}".format, counts, counts.values())
    ):
        print(line)


def remove(arguments: argparse.Namespace) -> None:
    """Forget a speaker."""
    from emosv.io.speakers import SpeakerFile, speaker_name

    SpeakerFile(arguments.speakers, None).remove(speaker_name(arguments.name))
    print(f"{arguments.name} is removed")


def new(arguments: argparse.Namespace) -> None:
    """Lay out a working recipe in a new folder."""
    from emosv.pipeline.layout import lay_out

    lay_out(arguments.dir)
    print(f"{arguments.dir / 'run.sh'} runs the demo, and its --help lists the options")


def _parser() -> commands.Parser:
    parser = commands.Parser(__doc__, prog="emosv")
    parser.add_argument("--version", action="version", version=__version__)
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for action in (enroll, verify, identify, list_speakers, remove, new):
        name = action.__name__.removesuffix("_speakers")
        command = subcommands.add_parser(name, help=action.__doc__, description=action.__doc__)
        command.set_defaults(action=action, subparser=command)
        add, needs_model = command.add_argument, action in (enroll, verify, identify)
        if action is new:
            add("dir", type=Path)
            continue
        model_help = "a packed model's folder" if needs_model else "not needed here"
        add("--model", type=Path, required=needs_model, metavar="DIR", help=model_help)
        add(
            "--speakers",
            type=Path,
            required=True,
            metavar="FILE",
            help="made by the first enrolment",
        )
        if action in (enroll, verify, remove):
            add("name")
        if needs_model:
            add("audio", type=Path, nargs=None if action is verify else "+")
        if action in (verify, identify, list_speakers):
            add("--json", action="store_true", help="one JSON object to a line")
        for cost, meaning in COSTS.items() if action in (verify, identify) else ():
            add(
                f"--{cost.replace('_', '-')}",
                type=float,
                metavar="X",
                help=f"{meaning} (default: the model's)",
            )
    return parser


def main() -> None:
    arguments = _parser().parse()
    commands.run(lambda: arguments.action(arguments))
