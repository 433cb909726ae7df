"""The arguments that several commands share."""

import os
from argparse import ArgumentParser
from pathlib import Path

from emosv.commands import channel_number

COSTS = {
    "target_prior": "of a target trial",
    "miss_cost": "of a miss",
    "false_alarm_cost": "of a false alarm",
}


def path(text: str) -> Path:
    """The shell leaves `~` as it is in --model=~/model and within quotes."""
    return Path(os.path.expanduser(text))


def add_model(parser: ArgumentParser) -> None:
    add = parser.add_argument
    meaning = "a packed model's folder, or an encoder: an ONNX file, a hub name or campplus"
    add("--model", required=True, help=meaning)
    meaning = "the Python file of a stream or back end of your own that the model uses"
    add("--plugin", type=path, action="append", default=[], metavar="FILE", help=meaning)


def add_unused_model(parser: ArgumentParser) -> None:
    """Accept --model, so that one string of options serves every command on a speakers file."""
    parser.add_argument("--model", metavar="DIR", help="not needed here")
    parser.add_argument("--plugin", action="append", metavar="FILE", help="not needed here")


def add_speakers(parser: ArgumentParser) -> None:
    meaning = "made by the first enrolment"
    parser.add_argument("--speakers", type=path, required=True, metavar="FILE", help=meaning)


def add_channel(parser: ArgumentParser) -> None:
    meaning = "the one channel to read, from 0 (default: their mix, if they are alike)"
    parser.add_argument("--channel", type=channel_number, metavar="N", help=meaning)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="one JSON object to a line")


def add_decision(parser: ArgumentParser) -> None:
    meaning = "accept a score above this; a bare encoder makes no decision without it"
    parser.add_argument("--threshold", type=float, metavar="X", help=meaning)
    for name, meaning in COSTS.items():
        option = f"--{name.replace('_', '-')}"
        parser.add_argument(
            option, type=float, metavar="X", help=f"{meaning} (default: the model's)"
        )
