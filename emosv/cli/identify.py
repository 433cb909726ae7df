"""Say which enrolled speaker, if any, each recording is of, and who comes closest."""

from argparse import ArgumentParser, Namespace

from emosv.cli.answers import open_recognizer, show
from emosv.cli.arguments import add_channel, add_decision, add_json, add_model, add_speakers, path
from emosv.commands import at_least_one


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_channel(parser)
    add_speakers(parser)
    add = parser.add_argument
    add("audio", type=path, nargs="+")
    add("--closed-set", action="store_true", help="it is one of the enrolled: name the closest")
    add("--top", type=at_least_one, default=3, metavar="N", help="candidates shown (default: 3)")
    add_json(parser)
    add_decision(parser)


def run(arguments: Namespace) -> int:
    answers = open_recognizer(arguments).identify_each(
        arguments.audio,
        channel=arguments.channel,
        closed_set=arguments.closed_set,
        top=arguments.top,
    )
    return show(arguments.audio, answers, arguments.json)
